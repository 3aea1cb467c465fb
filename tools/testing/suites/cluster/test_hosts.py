# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What a program on a host finds, and what the options of `rivet cluster up` do."""
import json
import os
import pathlib
import subprocess
import unittest

import pyverbs.enums as e

from lib.case import Case
from lib.cluster import Cluster, rping
from lib.endpoint import Endpoint, connect
from lib.env import DEBUG_KERNEL, wait_for
from lib.net import CommandError, Device, gid_of, rdma, run
from lib.process import NOBODY
from lib.work import Send
from manage.observe import rivet, rivet_json, rivet_only


def listed_devices(text):
    """The names in the output of ibv_devices."""
    return [line.split()[0] for line in text.splitlines()[2:]]


class Views:
    """The machine has a device of its own too, and a second cluster."""

    options = ()

    def setUp(self):
        self.own = self.enter(Device())
        self.other = self.enter(Cluster(1, *self.options))
        self.cluster = self.enter(Cluster(3, *self.options))
        self.a, self.b, self.c = self.cluster.members

    def test_a_host_finds_its_device_and_no_other_and_reaches_the_rest_by_name(self):
        mode = rdma('system')
        found = self.b.run('sh', '-c', """
            ibv_devices | awk 'NR > 2 { print $1 }'
            ls /sys/class/infiniband
            rivet show | awk 'NR > 1 { print $1 }'
            echo $RIVET_DEVICE
            cat /sys/class/infiniband_*/u*/ibdev""").split()
        self.assertEqual(set(found), {self.b.name})
        self.assertGreaterEqual(len(found), 5)
        self.assertEqual(
            self.b.run('sh', '-c', 'uname -n; getent ahostsv4 host3 | cut -d " " -f 1 | uniq; '
                       'echo $RIVET_ADDRESS $RIVET_GID_INDEX').split(),
            ['host2', self.c.address, self.b.address, str(self.b.gid_index)])
        self.b.run('rivet', 'doctor')
        rping(self.a, self.c)

        self.assertEqual(listed_devices(run('ibv_devices')), [self.own.name])
        run('rivet', 'doctor')
        self.assertEqual([row['host'] for row in self.cluster.json('list')],
                         ['host1', 'host2', 'host3'])
        self.assertEqual(rdma('system'), mode)


@rivet_only
class Shared(Views, Case):
    def test_the_namespace_alone_hides_the_devices_of_other_hosts(self):
        found = run('ip', 'netns', 'exec', f'{self.cluster.name}_host2', 'ibv_devices')
        self.assertCountEqual(listed_devices(found), [self.own.name, self.b.name])


@rivet_only
class SharedOnInfiniBand(Views, Case):
    options = ('--infiniband',)


@rivet_only
class Exclusive(Views, Case):
    @classmethod
    def setUpClass(cls):
        cls.addClassCleanup(cls.set_mode, 'shared')
        cls.set_mode('exclusive')

    @staticmethod
    def set_mode(mode):
        """The kernel refuses while there is a namespace, and frees those some time late."""
        wait_for(lambda: not subprocess.run(['rdma', 'system', 'set', 'netns', mode],
                                            capture_output=True).returncode, f'{mode} mode')


class ExclusiveOnInfiniBand(Exclusive):
    options = ('--infiniband',)


@rivet_only
class Exec(Case):
    @classmethod
    def setUpClass(cls):
        cls.cluster = cls.enterClassContext(Cluster(2, name='default'))
        cls.a, cls.b = cls.cluster.members

    def test_the_names_are_plain_without_a_name_for_the_cluster(self):
        self.assertEqual([(row['netns'], row['device'], row['address'])
                          for row in rivet_json('cluster', 'list')],
                         [('host1', 'host1_0', '198.18.1.1'), ('host2', 'host2_0', '198.18.1.2')])
        self.assertEqual(run('rivet', 'cluster', 'hostfile', '--slots', '2'),
                         'host1 slots=2\nhost2 slots=2\n')

    def test_the_status_is_the_commands(self):
        for status, *argv in ((7, 'sh', '-c', 'exit 7'), (-9, 'sh', '-c', 'kill -9 $$'),
                              (127, 'absent'), (126, '/etc/hosts')):
            self.assertEqual(subprocess.run(self.a.command(*argv)).returncode, status)

    def test_words_stay_words_unless_a_shell_is_asked_for(self):
        for argv, printed in ((('host1', '--', 'echo', '$HOME;', '-v'), '$HOME; -v'),
                              (('2', 'echo', '--name', '*'), '--name *'),
                              (('--shell', 'HOST2', 'A=1;', 'echo $A', '$RIVET_DEVICE'),
                               '1 host2_0'),
                              (('host1', '--name', 'default', '--shell', '--', 'uname -n'),
                               'host1')):
            self.assertEqual(run('rivet', 'cluster', 'exec', *argv), f'{printed}\n')

    def test_a_host_can_start_a_command_on_another_and_on_itself(self):
        for member in (self.b, self.a):
            self.assertEqual(listed_devices(self.a.run(*member.command('ibv_devices'))),
                             [member.name])

    def test_hosts_have_their_own_boot_ids_and_keep_the_other_mounts(self):
        path = '/proc/sys/kernel/random/boot_id'
        ids = [it.run('cat', path) for it in (self.a, self.a, self.b)]
        self.assertEqual(ids[0], ids[1])
        self.assertEqual(len({*ids, pathlib.Path(path).read_text()}), 3)
        self.a.run('test', '-e', '/sys/fs/cgroup/cgroup.procs')
        self.assertEqual(self.a.run('pwd').strip(), os.getcwd())

    def test_rivet_run_works_inside_and_around(self):
        program = ['rping', '-c', '-a', 'host2', '-C', '1']
        for argv in (self.a.command('rivet', 'run', '--', *program),
                     ['rivet', 'run', '--', *self.a.command(*program)]):
            done = subprocess.run(argv, capture_output=True, text=True)
            self.assertRegex(done.stderr, r'(?s)connect.*host1_0|host1_0.*connect')
            self.assertIn('listens', done.stderr)

    def test_top_and_why_show_all_hosts_even_to_other_users(self):
        a, b = connect(Endpoint(self.open(self.a), rnr_retry=0), Endpoint(self.open(self.b)))
        self.assert_status(a.post(Send(a.filled(8))), e.IBV_WC_RNR_RETRY_EXC_ERR)
        done = rivet('cluster', 'top', '--count', 1, '--interval', 0.01, '--json', user=NOBODY)
        processes = json.loads(done.stdout)['processes']
        self.assertLessEqual({('host1', os.getpid()), ('host2', os.getpid())},
                             {(it['host'], it['pid']) for it in processes})
        self.assertRegex(self.cluster.tell('top', '--count', 1), r'(?m)^host2 +\d+ +python')
        found, = self.cluster.json('why', '--pid', os.getpid())
        self.assertEqual((found['host'], found['qp_num']), ('host1', a.qpn))

    def test_mistakes_are_named(self):
        for status, words, *argv in (
                (2, 'needs the number of hosts', 'up'), (2, '1 to 64', 'up', 65),
                (2, '1 to 64', 'up', 0), (2, '1 to 8', 'up', 1, '--devices', 9),
                (2, '256 devices', 'up', 64, '--devices', 5), (1, 'already', 'up', 1),
                (2, 'needs --infiniband', 'up', 1, '--topology', 'fat-tree:2,2'),
                (2, 'for Ethernet', 'up', 1, '--infiniband', '--wire'),
                (2, '2048 or 4096', 'up', 1, '--infiniband', '--mtu', 1500),
                (2, '1280', 'up', 1, '--mtu', 1024), (2, 'excludes', 'up', 1, '--wire', '--kernel'),
                (1, 'needs 5 adapters', 'up', 5, '--infiniband', '--topology', 'fat-tree:2,1,2'),
                *((2, '1 to 10 letters', 'down', '--name', name)
                  for name in ('', '..', 'a/b', 'a-b', 'x' * 11, '\x1b[2J')),
                (1, "no 'host3'", 'exec', 'host3', 'true'), (2, 'then a command', 'exec', 'host1'),
                (1, "no cluster 'x'", 'why', '--name', 'x'), (2, 'needs a host', 'partition'),
                (1, 'all of the hosts', 'partition', 'host1,host2'),
                (2, 'down, up', 'link', 'host1'), (2, 'down, up', 'link', 'host1', 'sideways'),
                (2, 'to 1s', 'link', 'host1', '--delay', '2s'),
                (2, 'like', 'link', 'host1', '--delay', '5'),
                (2, '0 to 0', 'link', 'host1', 'down', '--device', 1)):
            done = rivet('cluster', *argv)
            self.assertEqual(done.returncode, status, (argv, done.stderr))
            self.assertIn(words, done.stderr)
        for argv in (('up', 1, '--name', 'x'), ('down',), ('exec', 'host1', 'true'),
                     ('partition', 'host1'), ('link', 'host1', 'down')):
            self.assertIn('root', rivet('cluster', *argv, user=NOBODY).stderr)
        self.assertEqual([row['link'] for row in self.cluster.json('list')], ['up', 'up'])


@rivet_only
class Options(Case):
    def test_every_device_has_the_model_and_the_mtu(self):
        for link, mtu, netdev_mtu in (((), 1500, 1500), (('--infiniband',), 1024, 1020)):
            with Cluster(2, '--like', 'e810', '--limit', 'ud=1', '--mtu', mtu, *link) as cluster:
                for member in cluster.members:
                    row, = rivet_json('show', member.name)
                    self.assertEqual((row['model'], row['mtu']), ('e810', 1024))
                self.assertEqual(member.run('cat', f'/sys/class/net/{member.netdev}/mtu'),
                                 f'{netdev_mtu}\n')

    def test_each_of_several_devices_reaches_each_of_another_host(self):
        for options in ((), ('--wire',), ('--infiniband',)):
            with Cluster(2, '--devices', 2, *options) as cluster, self.subTest(options):
                a0, a1, b0, b1 = cluster.members
                self.assertCountEqual(listed_devices(a0.run('ibv_devices')), [a0.name, a1.name])
                self.assertIn(b1.address, a0.run('getent', 'hosts', 'host2-1'))
                for near, far in ((a0, b0), (a1, b1), (a0, b1)):
                    self.assert_traffic(self.open(near), self.open(far))
                cluster.tell('link', 'host1', 'down', '--device', 1)
                self.assertEqual([row['state'] for row in cluster.json('list')],
                                 ['ACTIVE', 'DOWN', 'ACTIVE', 'ACTIVE'])
                self.doCleanups()

    def test_data_takes_the_direct_path_unless_the_wire_is_asked_for(self):
        for options, path in (((), 'direct'), (('--wire',), 'wire')):
            a, b = self.enter(Cluster(2, *options)).members
            self.assert_traffic(self.open(a), self.open(b))
            self.assertEqual({it: a.counter(f'tx_{it}_requests') for it in ('direct', 'wire')},
                             {'direct': 0, 'wire': 0, path: 2})

    def test_clusters_have_the_same_addresses_and_never_meet(self):
        small, large = self.enter(Cluster(2)), self.enter(Cluster(3))
        for cluster in (small, large):
            self.assert_traffic(*map(self.open, cluster.members[:2]))
            self.assertEqual(cluster.members[1].counter('rx_direct_requests'), 2)

        near, far = self.open(small.members[0]), self.open(large.members[2])
        self.assertEqual(far.gid, gid_of('198.18.1.3'))
        with self.assertRaisesRegex(Exception, 'timed out|No route|unreachable'):
            connect(Endpoint(near), Endpoint(far))
        self.assertEqual(large.members[2].counter('rx_direct_requests'), 0)


@rivet_only
class Largest(Case):
    time_limit = 900

    @unittest.skipIf(DEBUG_KERNEL, 'the debug kernel has no BPF, which a partition needs')
    def test_64_hosts(self):
        for options in ((), ('--infiniband', '--topology', 'fat-tree:8,4', '--routing', 'ftree')):
            with Cluster(64, *options) as cluster:
                first, *_, last = cluster.members
                self.assertEqual(listed_devices(last.run('ibv_devices')), [last.name])
                cluster.tell('partition', 'host64', '--one-way')
                self.assertEqual([row['cut_from'] for row in cluster.json('list')],
                                 [['host64']] * 63 + [[]])
                cluster.tell('heal')
                rping(first, last)

    @unittest.skipIf(DEBUG_KERNEL, '256 adapters do not fit in memory beside KASAN')
    def test_more_adapters_than_a_switch_has_ports(self):
        """With IPoIB's default queues they need more memory than the guest has."""
        self.addCleanup(run, 'modprobe', '-r', 'ib_ipoib')
        with self.assertRaisesRegex(CommandError, 'needs about 5140 MiB for 257 adapters'):
            self.enter(Cluster(32, '--infiniband', '--devices', 8))
        run('rmmod', 'ib_ipoib')
        run('modprobe', 'ib_ipoib', 'recv_queue_size=32')
        with Cluster(32, '--infiniband', '--devices', 8) as cluster:
            self.assertEqual([row['state'] for row in cluster.json('list')], ['ACTIVE'] * 256)
            rping(cluster.members[0], cluster.members[-8])
