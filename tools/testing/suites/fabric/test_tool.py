# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`rivet fabric`, and what the other commands say of an adapter."""
import errno
import json

from fabric.case import FabricCase
from lib import family
from lib.env import wait_for
from lib.fabric import Fabric
from lib.family import Family, Refused, put
from lib.net import SYS_RDMA, Device, rdma, run
from lib.process import NOBODY
from manage.observe import rivet, rivet_json

LIST, ADD, NAME = 0, 1, 1


class Commands(FabricCase):
    def assert_fails(self, status, words, *argv, **options):
        done = rivet(*argv, **options)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertIn(words, done.stderr)

    def port_check(self, adapter):
        found, = [row for row in json.loads(rivet('doctor', adapter.name, '--json').stdout)
                  if row['check'] == 'port']
        return found

    def test_an_adapter_is_infiniband_and_has_no_netdev(self):
        a, b = self.make()
        self.assertEqual((a.read('ports/1/link_layer'), a.state, a.read('ports/1/rate')),
                         ('InfiniBand', 'INIT', '100 Gb/sec (4X EDR)'))
        rows = rivet_json('fabric', 'list', '--fabric', self.fabric.name)
        self.assertEqual([(it['device'], it['guid'], it['switch_port'], it['link'], it['lid'])
                          for it in rows],
                         [(a.name, a.guid, 1, 'up', None), (b.name, b.guid, 2, 'up', None)])
        self.assertEqual([(it['state'], it['netdev']) for it in rivet_json('show', a.name)],
                         [('INIT', None)])

        self.assertIn('subnet_prefix fe80:0000:0000:0000', rdma(f'link show {a.name}/1'))

        a.delete()
        self.assertFalse(a.exists())
        self.assertEqual(rivet_json('fabric', 'list', self.fabric.add().name)[0]['switch_port'], 1)

    def test_without_a_name_for_the_fabric_it_is_the_default_one(self):
        row, = rivet_json('fabric', 'add', 'plain0')
        rdma('link delete plain0')
        self.assertEqual((row['device'], row['fabric']), ('plain0', 'default'))

    def test_the_doctor_says_why_a_port_is_not_active(self):
        a, b = self.make()
        found = self.port_check(b)
        self.assertEqual((found['status'], b.state), ('fail', 'INIT'))
        self.assertIn('no subnet manager runs', found['detail'])
        self.assertIn(f'opensm --daemon --guid {b.guid}', found['fix'])

        self.fabric.manage(a)
        self.assertEqual(self.port_check(b)['detail'], f'the port is active, with LID {b.lid}')
        self.fabric.dismiss()
        self.assertEqual(self.port_check(b)['status'], 'warn')
        b.link('down')
        self.assertEqual((b.state, b.read('ports/1/phys_state')), ('DOWN', '2: Polling'))
        self.assertIn(f'rivet fabric link {b.name} up', self.port_check(b)['fix'])
        b.link('up')
        self.assertEqual(b.state, 'INIT')

    def test_mistakes_are_named(self):
        (a,), roce = self.make(1), self.enter(Device())
        for name in ('a%d', 'a/b', '..', 'a b', '\x1b[2J', 'é'):
            self.assert_fails(1, 'letters, digits', 'fabric', 'add', name)
            self.assert_fails(1, 'letters, digits', 'fabric', 'add', 'x', '--fabric', name)
        for status, words, *argv in (
                (1, 'has that name', 'add', roce.name), (2, '1 to 63', 'add', 'x' * 64),
                (2, '1 to 31', 'add', 'x', '--fabric', 'f' * 32), (2, 'needs an adapter', 'del'),
                (1, 'RoCE device', 'del', roce.name), (1, 'no rivet device', 'del', 'absent'),
                (1, 'no node', 'link', 'absent', 'down'),
                (1, 'not on the fabric', 'del', a.name, '--fabric', 'other'),
                (1, 'no fabric', 'del', '--fabric', 'other'), (2, 'down or up', 'link', a.name),
                (1, 'RoCE device', 'link', roce.name, 'down')):
            self.assert_fails(status, words, 'fabric', *argv)
        for argv in (('add', 'x'), ('del', a.name), ('link', a.name, 'down')):
            self.assert_fails(1, 'root', 'fabric', *argv, user=NOBODY)
        self.assert_fails(1, 'only the direct path', 'set', a.name, 'direct', 'off')
        self.assert_fails(1, 'ibsrpdm', 'ioc', 'query', a.name, a.ip)
        self.assert_fails(1, 'never recover', 'event', a.name, 'qp-error', '--qpn', 0)
        self.assertEqual([it['device'] for it in rivet_json('fabric', 'list')], [a.name])


class Sizes(FabricCase):
    time_limit = 900

    def test_a_fabric_takes_128_adapters_and_opensm_brings_them_up(self):
        (first,), netlink = self.make(1), self.enter(Family())

        def add(number):
            netlink.change(family.FABRICS, ADD, f'more{number}', put(NAME, self.fabric.name))

        for number in range(127):
            add(number)
        with self.assertRaises(Refused) as caught:
            add(127)
        self.assertEqual(caught.exception.errno, errno.ENOSPC)
        self.assertFalse((SYS_RDMA / 'more127').exists())

        self.fabric.manage(first).wait_for(*(f'more{number}' for number in range(127)))
        rows = rivet_json('fabric', 'list', '--fabric', self.fabric.name)
        self.assertEqual(len({it['lid'] for it in rows}), 128)
        self.assertIn('rivet more126', first.diag('smpquery', 'nodedesc', rows[-1]['lid']))

    def test_fabrics_stay_apart(self):
        (a, b), other = self.make(), self.enter(Fabric())
        c, d = other.add(), other.add()
        self.fabric.manage(a)
        self.assertEqual((c.state, d.state), ('INIT', 'INIT'))
        other.manage(c)
        self.assertEqual(a.lid, c.lid)
        self.assertNotIn(d.name, a.diag('ibnetdiscover'))
        self.assert_delivers(*self.by_lid(self.open(c), self.open(d)))

        other.dismiss()
        run('rivet', 'fabric', 'del', '--fabric', other.name)
        other.adapters.clear()
        wait_for(lambda: not c.exists() and not d.exists(), 'the adapters to go')
        self.assert_delivers(*self.by_lid(self.open(a), self.open(b)))
