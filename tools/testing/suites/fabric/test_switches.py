# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Delivery across several switches."""
import ipaddress
import re
import struct

import pyverbs.enums as e
from pyverbs.addr import AH, GID, AHAttr, GlobalRoute

from fabric.case import IMPATIENT, FabricCase, fields_of
from fabric.topologies import IBSIM_NET, saved
from lib import mad, native
from lib.adapter import PORT
from lib.case import poll
from lib.endpoint import QKEY, UD, Endpoint
from lib.env import wait_for
from lib.fabric import Fabric
from lib.net import gid_text, run
from lib.work import Read, Send, Write
from manage.observe import rivet_json


class SwitchesCase(FabricCase):
    def lids(self):
        return {row['description']: row['lid'] for row in
                rivet_json('fabric', 'list', '--nodes', '--fabric', self.fabric.name)}

    def cable(self, *words):
        run('rivet', 'fabric', 'link', *words, '--fabric', self.fabric.name)

    def counters(self, lid, port, *options):
        return {name: int(value, 0) for name, value in
                fields_of(self.a.diag('perfquery', *options, lid, port)).items()}


class FatTree(SwitchesCase):
    """`a` and `c` are on leaf1, and `b` is on leaf2. OpenSM runs on `c`."""

    def start(self, *options):
        self.fabric = self.enter(Fabric())
        self.a = self.fabric.add('--topology', 'fat-tree:2,2')
        self.b, self.c = self.fabric.add(), self.fabric.add()
        self.manager = self.fabric.manage(self.c, *options)
        self.near, self.far = self.open(self.a), self.open(self.b)

    def trace(self, source, destination):
        """The switches on the way, each with the port through which it is left."""
        hops = re.findall(r'(?m)^\[(\d+)\] -> .*"(.*)"$',
                          source.diag('ibtracert', source.lid, destination.lid))
        return [(name, int(port)) for (_, name), (port, _) in zip(hops, hops[1:])]

    def test_each_routing_engine_carries_data_along_its_tables(self):
        for engine in ('minhop', 'updn', 'ftree'):
            self.start('--routing_engine', engine)
            self.assertIn(f'{engine} tables configured on all switches', self.manager.log())
            self.assert_traffic(self.near, self.far)
            hops = self.trace(self.a, self.b)
            self.assertRegex(' '.join(name for name, _ in hops), '^leaf1 spine. leaf2$')
            for name, port in hops:
                self.assertRegex(self.a.diag('ibroute', self.lids()[name]),
                                 f'(?m)^{self.b.lid:#06x} {port:03} ')
            self.doCleanups()

    def test_switch_ports_count_what_crosses_them(self):
        self.start()
        self.fabric.dismiss()
        lids, size = self.lids(), 1 << 20
        there, back = self.trace(self.a, self.b), self.trace(self.b, self.a)
        ports = [(name, port) for name, count in (('leaf1', 4), ('leaf2', 4), ('spine1', 2),
                                                  ('spine2', 2)) for port in range(1, count + 1)]
        a, b = self.by_lid(self.near, self.far)
        self.assert_done(a.post(Write(a.filled(size), b.blank(size))),
                         a.post(Read(a.blank(2 * size), b.filled(2 * size))))

        # The MADs that read the counters add far less than a MiB.
        counts = {it: self.counters(lids[it[0]], it[1], '-x') for it in ports}
        self.assertEqual({it: count['PortXmitData'] * 4 // size for it, count in counts.items()},
                         {it: (it in there) + 2 * (it in back) for it in ports})
        self.assertEqual([counts[it, 1]['PortRcvData'] * 4 // size for it in ('leaf1', 'leaf2')],
                         [1, 2])
        self.assertGreaterEqual(counts[there[1]]['PortXmitPkts'], size // 4096)

    def test_a_stream_goes_on_when_a_spines_cable_is_pulled(self):
        self.start()
        a, b = self.by_lid(self.near, self.far, timeout=19)
        size, pulled = 100000, []

        def burst():
            receives = [b.expect(size) for _ in range(4)]
            return zip(a.post_all(Send(a.filled(size)) for _ in receives), receives)

        # First the way there breaks, and then the way back.
        for ends in ((self.a, self.b), (self.b, self.a)):
            spine = self.trace(*ends)[1][0]
            sends = list(burst())
            self.cable(spine, 'leaf2', 'down')
            for send, recv in (*sends, *burst()):
                self.assert_done(send)
                self.assert_received(recv, send)
            self.assert_empty(b.recv_cq)

            pulled.append(spine)
            wait_for(lambda: self.manager.log().count('SUBNET UP') > 2 * len(pulled) - 1, 'a sweep')
            self.assertNotIn(spine, [name for name, _ in self.trace(*ends)])
            self.assertRegex(self.manager.log(),
                             rf'num:128 .*Producer:2 \(Switch\) from LID:{self.lids()[spine]} ')
            self.assertEqual(run('rivet', 'fabric', 'list', '--dot').count('dashed'), 1)
            self.cable(spine, 'up')
            wait_for(lambda: self.manager.log().count('SUBNET UP') > 2 * len(pulled), 'a sweep')

    def test_without_a_manager_the_broken_link_is_named(self):
        self.start()
        self.fabric.dismiss()
        spine, port = self.trace(self.a, self.b)[1]
        self.cable(spine, 'down', '--port', str(port))
        found = self.assert_lost(*self.by_lid(self.near, self.far, **IMPATIENT), 'link_down')
        self.assertIn(f'port {port} of the switch with LID {self.lids()[spine]} ',
                      found['explanation'])

    def test_an_adapter_gives_its_place_back(self):
        self.start()
        guid = self.b.guid
        self.far.close()
        self.b.delete()
        self.assertIn('"adapter2"', self.a.diag('ibnetdiscover'))
        self.b = self.fabric.add()
        self.manager.wait_for(self.b.name)
        self.assertEqual(self.b.guid, guid)
        self.assert_traffic(self.near, self.open(self.b))

    def test_the_drawing_has_every_node_and_cable(self):
        self.start()
        plain = run('dot', '-Tplain', stdin=run('rivet', 'fabric', 'list', '--dot'))
        self.assertEqual([len(re.findall(f'(?m)^{it} ', plain)) for it in ('node', 'edge')], [8, 8])
        self.assertIn(self.b.name, plain)


class Ring(SwitchesCase):
    """`a` is on east, `b` on west and `c` on north. These are directed routes from `a`."""

    EAST, WEST, NORTH = (1,), (1, 5), (1, 7)

    def setUp(self):
        self.fabric = self.enter(Fabric())
        with saved(IBSIM_NET) as path:
            self.a = self.fabric.add('--topology', path)
        self.b, self.c = self.fabric.add(), self.fabric.add()
        self.fabric.manage(self.a)
        self.fabric.dismiss()
        self.port, self.near, self.far = self.umad(self.a), self.open(self.a), self.open(self.b)

    def route(self, path, lid, port):
        """Returns the port that the switch had for the LID."""
        table = bytearray(self.port.value(mad.UNICAST, lid // 64, path=path))
        table[lid % 64], before = port, table[lid % 64]
        self.port.value(mad.UNICAST, lid // 64, bytes(table), path)
        return before

    def test_a_packet_takes_the_long_way_if_the_tables_say_so(self):
        self.route(self.EAST, self.b.lid, 7)
        self.assert_delivers(*self.by_lid(self.near, self.far), 40000)
        self.assertGreaterEqual(self.counters(self.lids()['north'], 1)['PortXmitData'], 10000)

        self.route(self.NORTH, self.b.lid, 255)
        found = self.assert_lost(*self.by_lid(self.near, self.far, **IMPATIENT), 'not_forwarded')
        self.assertEqual((found['failure']['switch_lid'], found['failure']['detail']),
                         (self.lids()['north'], self.b.lid))

    def test_a_forwarding_loop_drops_the_packet(self):
        def discards():
            return sum(self.counters(self.lids()[name], port)['PortXmitDiscards']
                       for name, port in (('east', 5), ('west', 18), ('north', 2)))

        before = discards() - self.a.counter('drop_no_route')
        self.route(self.EAST, self.b.lid, 5)
        self.route(self.NORTH, self.b.lid, 2)
        way_out = self.route(self.WEST, self.b.lid, 18)
        found = self.assert_lost(*self.by_lid(self.near, self.far, **IMPATIENT), 'forwarding_loop')
        self.assertEqual(found['counters']['lost'], 2)

        b, a = self.by_lid(self.far, self.near, **IMPATIENT)
        a.expect(8)
        self.assert_status(b.post(Send(b.filled(8))), e.IBV_WC_RETRY_EXC_ERR)

        # The loop also takes any MAD with which `a` answers the kernel on `b`.
        self.route(self.WEST, self.b.lid, way_out)
        self.assertGreaterEqual(self.a.counter('drop_no_route'), 2)
        self.assertEqual(discards() - before, self.a.counter('drop_no_route'))

    def test_a_route_can_be_directed_first_and_go_by_lid_then(self):
        request = bytearray(mad.smp(mad.NODE_DESCRIPTION, path=self.EAST))
        struct.pack_into('!H', request, 34, self.lids()['north'])
        self.assertEqual(self.port.ask(bytes(request)).data.rstrip(b'\0'), b'north')

    def test_a_link_between_switches_has_its_own_mtu(self):
        self.route(self.EAST, self.b.lid, 6)
        self.port.set_port(self.EAST, 6, mtu=e.IBV_MTU_512)
        self.assert_lost(*self.by_lid(self.near, self.far, **IMPATIENT), 'over_link_mtu', 513)

    def test_multicast_follows_each_table_and_a_loop_makes_no_copies(self):
        group, lid = ipaddress.ip_address('ff12:401b:ffff::77'), 0xc020
        sender, *members = (Endpoint(it, UD) for it in (self.near, self.far, self.open(self.c)))
        for end in (sender, *members):
            end.bring_up()
        for end in members:
            native.attach_mcast(end.qp, group, lid)
            self.addCleanup(native.attach_mcast, end.qp, group, lid, attach=False)
            for _ in range(4):
                end.expect(8)
        sender.route = (self.near.keep(AH(self.near.pd, attr=AHAttr(
            dlid=lid, port_num=PORT, is_global=1, gr=GlobalRoute(dgid=GID(gid_text(group)))))),
            0xffffff, QKEY)

        def copies(*tables):
            for path, ports in tables:
                for position in {port // 16 for port in ports}:
                    mask = sum(1 << port % 16 for port in ports if port // 16 == position)
                    self.port.value(mad.MULTICAST, position << 28 | 1, struct.pack('!H', mask),
                                    path)
            self.assert_done(sender.post(Send(sender.filled(8))))
            return [len(poll(end.recv_cq, 4)) for end in members]

        self.assertEqual(copies((self.EAST, (1, 5)), (self.WEST, (1, 5))), [1, 0])
        self.assertEqual(copies((self.WEST, (1, 5, 18)), (self.NORTH, (1, 4))), [1, 1])
        self.assertEqual(copies((self.EAST, (1, 5, 6, 7)), (self.NORTH, (1, 2, 4))), [1, 1])
