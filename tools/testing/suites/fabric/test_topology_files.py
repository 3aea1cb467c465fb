# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What `--topology` reads, and what ibnetdiscover then gives back."""
import errno

from fabric.case import FabricCase
from fabric.topologies import IBSIM_NET, discovered_by_ibsim, essence, saved, site_dump
from lib import family
from lib.cluster import Cluster, rping
from lib.fabric import Fabric
from lib.family import Family, Refused, put, u64
from lib.net import Device, run
from manage.observe import rivet, rivet_json

DUMP = site_dump(2, 2, 2)


class TopologyCase(FabricCase):
    maxDiff = None

    def load(self, text):
        self.fabric = self.enter(Fabric())
        with saved(text) as path:
            return self.fabric.add('--topology', path)

    def nodes(self, text):
        with Fabric() as fabric, saved(text) as path:
            fabric.add('--topology', path)
            return [{**row, 'fabric': None, 'device': bool(row['device'])} for row in
                    rivet_json('fabric', 'list', '--nodes', '--fabric', fabric.name)]


class Files(TopologyCase):
    def test_a_dump_comes_back_and_agrees_with_ibsim(self):
        adapter = self.load(DUMP)
        self.assertEqual(essence(adapter.diag('ibnetdiscover')), essence(DUMP))
        with saved(DUMP) as path:
            self.assertEqual(essence(discovered_by_ibsim(path, 'H-b8599f0300100000')),
                             essence(DUMP))
        self.fabric.manage(adapter)
        self.assertEqual((adapter.read('node_desc'), adapter.lid), ('node0 HCA-1', 600))
        self.assertIn('node3 HCA-1', adapter.diag('smpquery', 'nodedesc', 603))
        self.assertIn('PortXmitPkts', adapter.diag('perfquery', 603, 1))

    def test_an_ibsim_net_agrees_with_ibsim_and_carries_data(self):
        one = self.load(IBSIM_NET)
        with saved(IBSIM_NET) as path:
            self.assertEqual(essence(one.diag('ibnetdiscover'), ids=False),
                             essence(discovered_by_ibsim(path, 'one'), ids=False))
        three, two = self.fabric.add('--at', 'three'), self.fabric.add()
        self.assertEqual(two.read('node_desc'), 'two')
        self.fabric.manage(three)
        self.assert_traffic(self.open(one), self.open(two))
        self.assertRegex(one.diag('smpquery', 'portinfo', two.lid, 2), r'LinkState:\.+Active')

    def test_what_ibnetdiscover_prints_loads_again(self):
        adapter = self.load(IBSIM_NET)
        printed = [adapter.diag('ibnetdiscover', *options)
                   for options in ((), ('-g',), ('--full',), ('--show',))]
        for text in printed:
            self.doCleanups()
            self.assertEqual(essence(self.load(text).diag('ibnetdiscover')), essence(printed[0]))

    def test_files_as_people_keep_them_give_the_same_nodes(self):
        clean = self.nodes(DUMP)
        for text in (
                DUMP.replace('\n', '\r\n'), DUMP.replace('\n', '\r'), '\ufeff' + DUMP,
                DUMP.rstrip(), DUMP.expandtabs(), DUMP.replace('\n', ' \t\n    '),
                DUMP.replace('\t', '\u00a0'), DUMP.replace('\n\n', '\n'),
                '[root@head ~]# ibnetdiscover | tee site.txt\n'
                'ibwarn: [77] mad_rpc: _do_madrpc failed; dport (DR path slid 0; dlid 0; 0,1)\n'
                'src/query_smp.c:196; umad (DR path slid 0; dlid 0; 0,1,5 Attr 0x11:0) bad status\n'
                f'{DUMP}[root@head ~]# \n',
                ''.join(line for line in DUMP.splitlines(True)
                        if not line.startswith(('caguid', 'switchguid')))):
            self.assertEqual(self.nodes(text), clean, repr(text[:200]))

    def test_a_router_and_two_adapters_back_to_back(self):
        for peer, kind in (('Rt', 'Rt'), ('Hca', 'Ca')):
            self.doCleanups()
            adapter = self.load(f'Hca 1 "a"\n[1] "b"[1]\n{peer} 1 "b"\n')
            nodes = essence(adapter.diag('ibnetdiscover')).values()
            self.assertEqual(sorted(it[0] for it in nodes), ['Ca', kind])
        other = self.fabric.add()
        self.fabric.manage(adapter)
        self.assert_traffic(self.open(adapter), self.open(other))

    def test_a_description_stays_text(self):
        self.load('Hca 1 "a" # "say "hi" \\ &lt; \x1b[2J"\n[1] "b"[1]\nSwitch 2 "b"\n')
        self.assertEqual(rivet_json('fabric', 'list', '--nodes')[0]['description'],
                         'say "hi" \\ &lt; \x1b[2J')
        self.assertNotIn('\x1b', run('rivet', 'fabric', 'list', '--nodes'))
        drawing = run('dot', '-Tsvg', stdin=run('rivet', 'fabric', 'list', '--dot'))
        self.assertIn('say &quot;hi&quot; \\', drawing)
        self.assertIn('&amp;lt;', drawing)

    def assert_refused_file(self, words, text):
        with saved(text) as path:
            done = rivet('fabric', 'add', 'never0', '--fabric', 'never', '--topology', path)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertRegex(done.stderr, words)
        self.assertEqual(rivet_json('fabric', 'list', '--fabric', 'never'), [])

    def test_a_line_that_cannot_be_read_is_named(self):
        start = 'Switch 4 "s"\n[1] "a"[1]\nHca 1 "a"\n'
        for words, line in (
                ("'Swich 4 \"t\"' is no line", 'Swich 4 "t"'), ('number of ports', 'Switch "t"'),
                ('in quotes', 'Hca 1 b'), ('line 1 has a node "s"', 'Hca 1 "s"'),
                ('must be like', '[1 "s"[1]'), ('must be like', '[1] "s"[x]'),
                ('no port 2', '[2] "s"[2]'), ('no port 5', '[1] "s"[5]'),
                ('no node "t"', '[1] "t"[1]'), ('line 2 has another cable', '[1] "s"[2]'),
                ('to itself', '[1] "a"[1]'), ('only options', '[1] "s"[1] [2] "s"[2]'),
                ('a number', 'caguid=0xfffffffffffffffff'), ('a number', 'vendid=-1'),
                ('includes', 'include "/etc/passwd"'), ('254 ports', 'Switch 255 "t"')):
            self.assert_refused_file(f'line 4: .*{words}', f'{start}{line}\n')
        self.assert_refused_file('line 5: .*line 3 has the node GUID',
                                 f'{start}caguid=0x100000\nHca 1 "b"\n')
        self.assert_refused_file('line 1: no node', '[1] "s"[1]\n')
        self.assert_refused_file('Is its end missing', DUMP[:DUMP.rindex('vendid')])
        self.assert_refused_file('has no node', '')
        self.assert_refused_file('UTF-16', DUMP.encode('utf-16'))
        self.assert_refused_file('no adapter', 'Switch 4 "s"\n')

    def test_a_file_past_the_limits_is_refused(self):
        for words, line, count in (('513: .*512 switches', 'Switch 1', 600),
                                   ('79: .*20000 ports', 'Switch 254', 80),
                                   ('2049: .*4096 ports', 'Hca 2', 3000)):
            self.assert_refused_file(words, ''.join(f'{line} "{it}"\n' for it in range(count)))
        self.assertIn('16 MiB', rivet('fabric', 'add', 'never0', '--topology', '/dev/zero').stderr)

    def test_mistakes_on_the_command_line_are_named(self):
        adapter = self.load(IBSIM_NET)
        for words, *argv in (
                ('neither a file', '--topology', 'fattree:2,2'),
                ('LEAVES', '--topology', 'fat-tree:'), ('SPINES', '--topology', 'fat-tree:2,0'),
                ('a fat tree', '--topology', 'fat-tree:2'),
                ('4096 ports', '--topology', 'fat-tree:100,50'),
                ('another topology', '--topology', 'fat-tree:2,2'),
                ('not the vacant', '--at', adapter.guid), ('not the vacant', '--at', 'east'),
                ("no node 'south'", '--at', 'south')):
            self.assertIn(words, rivet('fabric', 'add', 'never0', '--fabric', self.fabric.name,
                                       *argv).stderr)
        self.fabric.add(), self.fabric.add()
        self.assertIn('is full', rivet('fabric', 'add', 'x', '--fabric', self.fabric.name).stderr)
        self.assertIn('no such cable', rivet('fabric', 'link', 'east', 'down', '--port', 3).stderr)
        piped = ('fabric', 'add', 'piped0', '--topology', '-')
        self.assertIn(f'the GUID of {adapter.name}', rivet(*piped, input=IBSIM_NET).stderr)
        run('rivet', *piped, stdin=f'hcaguids=0x700 # not ibnetdiscover\n{IBSIM_NET}')
        self.addCleanup(run, 'rivet', 'fabric', 'del', 'piped0')
        self.assertIn('several fabrics', rivet('fabric', 'link', 'east', 'down').stderr)


class Netlink(TopologyCase):
    EXTEND, PLUG, NODES, CABLES = 3, 4, 14, 15

    def test_the_kernel_checks_nodes_and_cables_itself(self):
        adapter, netlink = self.load(IBSIM_NET), self.enter(Family())

        def nodes(*attributes, count=1):
            return put(self.NODES, [put(1, list(attributes))] * count)

        def cable(*ends):
            return put(self.CABLES, [put(1, [put(kind, it) for kind, it in enumerate(ends, 1)])])

        def refusal(device, op, *data):
            with self.assertRaises(Refused) as caught:
                netlink.change(family.FABRICS, op, device, *data)
            self.assertTrue(caught.exception.strerror)
            return caught.exception.errno

        switch, guid = (put(1, 2), put(2, 254)), put(4, u64(7))
        for data in (nodes(*switch), nodes(put(1, 1), put(2, 1), guid), nodes(guid),
                     nodes(*switch, put(3, 1), guid), nodes(*switch, guid, put(8, 0xc000)),
                     nodes(*switch, guid, put(9, 1 << 24)), put(self.NODES, [b'abc\0'] * 3),
                     cable(1, 3), cable(1, 3, 1, 3), cable(1, 0, 2, 3), cable(1, 9, 2, 3),
                     cable(1, 3, 99, 1), cable(1, 3, 2, 1)):
            self.assertEqual(refusal(adapter.name, self.EXTEND, data), errno.EINVAL)
        self.assertEqual(refusal(adapter.name, self.PLUG, put(1, 1), put(2, 3), put(5, 1)),
                         errno.EINVAL)
        self.assertEqual(refusal(self.enter(Device()).name, self.EXTEND), errno.EOPNOTSUPP)
        self.assertEqual(refusal(self.enter(Fabric()).add().name, self.EXTEND), errno.EINVAL)
        self.assertEqual(refusal(adapter.name, self.EXTEND,
                                 nodes(put(1, 2), put(2, 1), guid, count=600)), errno.ENOSPC)
        self.assertEqual(sum(row['type'] == 'switch' for row in rivet_json(
            'fabric', 'list', '--nodes', '--fabric', self.fabric.name)), 512)


class Site(TopologyCase):
    time_limit = 900

    def test_a_dump_of_a_thousand_nodes_serves_a_cluster(self):
        dump = site_dump(50, 10, 20)
        with saved(dump) as path:
            cluster = self.enter(Cluster(4, '--infiniband', '--topology', path))
            self.assertEqual(essence(discovered_by_ibsim(path, 'H-b8599f0300100000')),
                             essence(dump))
        self.assertEqual(essence(cluster.members[0].run('ibnetdiscover')), essence(dump))
        rping(*cluster.members[2:])
