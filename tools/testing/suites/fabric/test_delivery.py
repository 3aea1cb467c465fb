# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The tables decide where a packet goes."""
import errno
import ipaddress
import itertools
import os
import struct

import pyverbs.enums as e
from pyverbs.addr import AH, GID, AHAttr, GlobalRoute

from fabric.case import IMPATIENT, SWITCH, ManagedCase, through
from lib import mad, native, reasons
from lib.adapter import PORT
from lib.endpoint import GRH_SIZE, INIT, QKEY, UC, UD, Endpoint, connect, introduce
from lib.env import wait_for
from lib.fabric import VACANT_LID
from lib.net import Device, gid_of, gid_text, rdma, run
from lib.work import Read, Send, Write
from manage.observe import link_counters, nonzero, rdma_json, rivet_json


class TableCase(ManagedCase):
    """From `b`, on the switch's port 2, to `c` on port 3. OpenSM has gone."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.fabric.dismiss()

    def setUp(self):
        self.near, self.far = self.open(self.b), self.open(self.c)
        self.port = self.umad(self.a)

    def pair(self, *arguments, **options):
        return self.by_lid(self.near, self.far, *arguments, **IMPATIENT | options)

    def patch(self, path, attribute, modifier, offset, new):
        """Changes bytes of a table until the test ends."""
        old = self.port.value(attribute, modifier, path=path)
        self.addCleanup(self.port.value, attribute, modifier, old, path)
        self.port.value(attribute, modifier, old[:offset] + new + old[offset + len(new):], path)

    def patch_port(self, path, number=0, **fields):
        old = mad.with_port_fields(self.port.value(mad.PORT_INFO, number, path=path))
        self.addCleanup(self.port.value, mad.PORT_INFO, number, old, path)
        self.assertEqual(self.port.set_port(path, number, **fields).status, 0)

    def route(self, lid, switch_port):
        self.patch(SWITCH, mad.UNICAST, lid // 64, lid % 64, bytes([switch_port]))


class Routes(TableCase):
    options = ('--lmc', '2')

    def test_a_datagram_tells_where_it_came_from(self):
        wc = self.assert_datagram(*self.pair(UD, sl=5, bits=(1, 3)))
        self.assertEqual((wc.slid, wc.sl, wc.dlid_path_bits), (self.b.lid + 1, 5, 3))

    def test_a_qp_reports_its_path(self):
        a, b = self.pair(sl=2, bits=(1, 3))
        self.assert_delivers(a, b, 200000)
        path = a.query().ah_attr
        self.assertEqual((path.dlid, path.src_path_bits, path.sl, path.is_global),
                         (self.c.lid + 3, 1, 2, 0))

    def test_a_missing_entry_loses_the_packets(self):
        before = self.switch_counters(2)['PortRcvSwitchRelayErrors']
        self.route(self.c.lid, 255)
        a, b = self.pair()
        found = self.assert_lost(a, b, 'not_forwarded')
        self.assertEqual(found['dst_lid'], self.c.lid)
        row, = rdma_json(f'-dd resource show qp link {self.b.name}/1 lqpn {a.qpn}')
        self.assertEqual((row['drv_error'], row['drv_error_detail']), ('not_forwarded', self.c.lid))
        self.assertEqual(self.switch_counters(2)['PortRcvSwitchRelayErrors'], before + 2)
        self.assertIn(f'at LID {self.c.lid}', run('rivet', 'why', self.b.name))
        self.assert_delivers(*self.pair(bits=(0, 1)))

    def test_an_entry_above_the_top_does_not_count(self):
        self.route(self.c.lid, 3)
        self.patch(SWITCH, mad.SWITCH_INFO, 0, 6, struct.pack('!H', self.c.lid))
        self.assert_lost(*self.pair(bits=(0, 1)), 'not_forwarded')

    def test_a_wrong_entry_loses_them_too(self):
        for port, reason in ((1, 'misaddressed'), (0, 'misaddressed'), (2, 'not_forwarded'),
                             (100, 'link_down'), (129, 'not_forwarded')):
            self.route(self.c.lid, port)
            self.assert_lost(*self.pair(), reason)

    def test_only_reliable_traffic_needs_a_way_back(self):
        self.route(self.b.lid, 255)
        a, b = self.pair()
        recv, send = b.expect(8), a.post(Send(a.filled(8)))
        self.assertEqual(self.assert_status(send, e.IBV_WC_RETRY_EXC_ERR).vendor_err,
                         reasons.NO_WAY_BACK)
        self.assert_received(recv, send)
        self.assert_delivers(*self.pair(UC))
        self.assert_datagram(*self.pair(UD))

    def test_an_adapter_reaches_itself_without_the_switch(self):
        self.route(self.b.lid, 255)
        self.assert_delivers(*self.by_lid(self.near, self.near))

    def test_a_qp_takes_nothing_from_another_lid(self):
        a, b = introduce(Endpoint(self.near, **IMPATIENT), Endpoint(self.far))
        b.attrs['ah_attr'] = AHAttr(dlid=self.a.lid, port_num=PORT)
        a.bring_up()
        b.bring_up()
        self.assert_lost(a, b, 'other_peer')

    def test_the_switch_has_no_qp_for_a_program(self):
        a, b = introduce(Endpoint(self.near, **IMPATIENT), Endpoint(self.far))
        a.attrs.update(ah_attr=AHAttr(dlid=self.switch_lid, port_num=PORT), dest_qp_num=1)
        a.bring_up()
        b.bring_up()
        self.assert_lost(a, b, 'no_qp')

    def test_a_service_level_needs_a_lane_at_each_hop(self):
        self.patch(through(2), mad.LANE_MAP, 0, 0, b'\x0f')
        self.patch(SWITCH, mad.LANE_MAP, 2 << 8 | 3, 1, b'\xf4')
        self.assert_delivers(*self.pair(sl=3))
        self.patch_port(SWITCH, 3, lanes=3)
        for level in (1, 2, 3):
            self.assert_lost(*self.pair(sl=level), 'no_lane')
        self.assert_delivers(*self.pair(sl=4))

    def test_a_packet_must_fit_each_link(self):
        self.patch_port(SWITCH, 3, mtu=e.IBV_MTU_1024)
        self.assert_delivers(*self.pair(), 1024)
        self.assert_delivers(*self.pair(path_mtu=e.IBV_MTU_1024), 5000)
        self.assert_lost(*self.pair(), 'over_link_mtu', 1025)

    def test_and_it_must_fit_the_senders_port(self):
        self.patch_port((*SWITCH, 2), mtu=e.IBV_MTU_1024)
        self.assert_delivers(*self.pair(), 1024)
        self.assert_lost(*self.pair(), 'over_port_mtu', 1025)


class Gids(TableCase):
    def test_a_grh_arrives_as_it_was_sent(self):
        a, b = connect(Endpoint(self.near, UD), Endpoint(self.far, UD))
        ah = self.near.ah(self.far.gid, traffic_class=0x68, flow_label=0x12345, hop_limit=9)
        recv = b.expect(101)
        self.assert_received(recv, a.post(Send(a.filled(101), ah=ah)))
        # BTH, DETH, the padded payload, and the ICRC.
        self.assertEqual(struct.unpack('!IHBB16s16s', recv.spans[0].data[:GRH_SIZE]),
                         (0x66812345, 12 + 8 + 104 + 4, 0x1b, 9, self.near.gid.packed,
                          self.far.gid.packed))

    def test_a_gid_is_reached_once_the_manager_has_added_its_guid(self):
        alias = ipaddress.ip_address('fe80::200:0:0:77')

        def pair():
            a, b = introduce(Endpoint(self.near, **IMPATIENT), Endpoint(self.far))
            a.attrs['ah_attr'] = self.near.path_to(alias)
            a.attrs['ah_attr'].dlid = self.c.lid
            a.bring_up()
            b.bring_up()
            return a, b

        self.assert_lost(*pair(), 'misaddressed')
        self.patch(through(3), mad.GUID_INFO, 0, 0, bytes(8) + alias.packed[8:])
        # The core takes the event for its cache, and does not pass it on.
        self.assertEqual([self.c.wait_for_gid(it) for it in (alias, self.c.ip)], [1, 0])
        self.assert_delivers(*pair())


class Partitions(TableCase):
    """OpenSM has the switch filter by P_Key too."""

    partitions = '''
        Default=0x7fff : ALL=full;
        both=0x0001 : {b}=full, {c}=limited;
        neither=0x0002 : {b}=limited, {c}=limited;
        alone=0x0003 : {b}=full;
    '''

    def index(self, adapter, pkey):
        return next(index for index in range(8)
                    if int(adapter.read(f'ports/1/pkeys/{index}'), 16) == pkey)

    def between(self, near, far, *arguments):
        return self.pair(*arguments, attrs=[dict(pkey_index=self.index(adapter, pkey))
                                            for adapter, pkey in ((self.b, near), (self.c, far))])

    def test_a_full_and_a_limited_member_talk(self):
        a, b = self.between(0x8001, 0x0001)
        self.assert_delivers(a, b)
        self.assert_delivers(b, a)
        self.assertEqual(b.query().pkey_index, self.index(self.c, 0x0001))

    def test_the_switch_keeps_the_rest_out(self):
        before = self.switch_counters(3)['PortXmitConstraintErrors']
        self.assert_lost(*self.between(0x0002, 0x0002), 'partition_filter')
        self.assert_lost(*self.between(0x8003, 0xffff), 'partition_filter')
        self.assertEqual(self.switch_counters(3)['PortXmitConstraintErrors'], before + 4)

    def test_the_switch_does_not_believe_an_adapter_that_promotes_itself(self):
        self.patch(through(2), mad.PKEYS, 0, 2 * self.index(self.b, 0x0002), b'\x80\x02')
        wait_for(lambda: '0x8002' in [self.b.read(f'ports/1/pkeys/{i}') for i in range(8)], 'it')
        self.assertEqual(self.assert_lost(*self.between(0x8002, 0x0002),
                                          'partition_filter')['failure']['detail'], 2)

    def test_the_adapter_checks_and_counts_what_the_switch_lets_through(self):
        before = self.far.port().bad_pkey_cntr
        self.assert_lost(*self.between(0x8001, 0xffff), 'bad_pkey')
        self.patch_port(SWITCH, 3, filters=0)
        self.assert_lost(*self.between(0x0002, 0x0002), 'bad_pkey')
        self.assertEqual(self.far.port().bad_pkey_cntr, before + 4)

    def test_a_live_connection_follows_the_table(self):
        a, b = self.between(0x8001, 0x0001)
        self.assert_delivers(a, b)
        self.far.events().clear()
        self.patch(through(3), mad.PKEYS, 0, 2 * self.index(self.c, 0x0001), bytes(2))
        self.assert_event(self.far, e.IBV_EVENT_PKEY_CHANGE)
        self.assert_lost(a, b, 'bad_pkey')

    def test_a_partition_does_not_rub_off_on_roce_traffic_of_the_same_cpu(self):
        group, adapter = gid_of('239.1.1.1'), self.open(self.enter(Device()))
        sender, member = connect(Endpoint(adapter, UD), Endpoint(adapter, UD))
        native.attach_mcast(member.qp, group)
        self.addCleanup(native.attach_mcast, member.qp, group, attach=False)
        ah, ends = adapter.ah(group), self.between(0x8001, 0x0001)

        self.addCleanup(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, {0})
        self.assert_delivers(*ends)
        self.assert_delivers(sender, member, ah=ah, qpn=0xffffff)

    def test_an_index_past_the_table_is_refused(self):
        self.assertEqual((self.near.port().pkey_tbl_len, self.near.limits().max_pkeys), (64, 64))
        Endpoint(self.near, pkey_index=63).bring_up(INIT)
        with self.assert_errno(errno.EINVAL):
            Endpoint(self.near, pkey_index=64).bring_up(INIT)


class Multicast(TableCase):
    GROUP, LID = ipaddress.ip_address('ff12:401b:ffff::77'), 0xc021

    def member(self, adapter):
        end = Endpoint(adapter, UD)
        end.bring_up()
        native.attach_mcast(end.qp, self.GROUP, self.LID)
        self.addCleanup(native.attach_mcast, end.qp, self.GROUP, self.LID, attach=False)
        return end

    def test_copies_go_to_attached_qps_behind_the_ports_of_the_table(self):
        sender, first, second, beyond = map(
            self.member, (self.near, self.far, self.far, self.open(self.a)))
        sender.route = (self.near.keep(AH(self.near.pd, attr=AHAttr(
            dlid=self.LID, port_num=PORT, is_global=1,
            gr=GlobalRoute(dgid=GID(gid_text(self.GROUP)))))), 0xffffff, QKEY)
        waiting = {end: end.expect(64) for end in (sender, first, second, beyond)}

        def reaches(*ends):
            send = sender.post(Send(sender.filled(64)))
            self.assert_done(send)
            for end in ends:
                self.assertEqual(self.assert_received(waiting[end], send).slid, self.b.lid)
                waiting[end] = end.expect(64)
            self.assert_empty(*(end.recv_cq for end in waiting))

        reaches(sender)
        self.patch(SWITCH, mad.MULTICAST, 1, 2, struct.pack('!H', 1 << 2 | 1 << 3))
        reaches(sender, first, second)
        self.assertEqual((self.b.read('ports/1/counters/multicast_xmit_packets'),
                          self.c.read('ports/1/counters/multicast_rcv_packets')), ('2', '2'))

        self.patch(SWITCH, mad.LANE_MAP, 2 << 8 | 3, 0, b'\xf0')
        reaches(sender)
        self.assertEqual(self.switch_counters(3)['PortXmitDiscards'], 1)


class Statistics(TableCase):
    def test_traffic_counts_as_direct(self):
        def counted(adapter):
            """Less the sends: the kernel asks the subnet manager things when it likes."""
            counters = link_counters(adapter)
            for side, unit in itertools.product(('tx', 'rx'), ('requests', 'bytes')):
                counters[f'{side}_direct_{unit}'] -= counters.pop(f'{side}_send_{unit}')
            return counters

        a, b = self.pair()
        before = [counted(it) for it in (self.b, self.c)]
        self.assert_done(*a.post_all([Write(a.filled(70000), b.blank(70000)),
                                      Read(a.blank(30), b.filled(30))]))
        for adapter, old, side in zip((self.b, self.c), before, ('tx', 'rx')):
            self.assertEqual(
                nonzero({name: value - old[name] for name, value in counted(adapter).items()
                         if name != 'doorbells'}),
                {f'{side}_write_requests': 1, f'{side}_write_bytes': 70000,
                 f'{side}_read_requests': 1, f'{side}_read_bytes': 30,
                 f'{side}_direct_requests': 2, f'{side}_direct_bytes': 70030})

    def test_a_bound_counter_has_its_qps_losses(self):
        a, b = self.pair()
        rdma(f'statistic qp bind link {self.b.name}/1 lqpn {a.qpn}')
        self.route(self.c.lid, 255)
        self.assert_lost(a, b, 'not_forwarded')
        counter, = rdma_json(f'statistic qp show link {self.b.name}/1')
        self.assertEqual(counter['drop_no_route'], 2)

    def test_the_management_qps_are_listed(self):
        self.assertLessEqual({('SMI', 0), ('GSI', 1)}, {
            (qp['type'], qp['lqpn']) for qp in rdma_json(f'resource show qp link {self.b.name}/1')})

    def test_a_rule_for_a_peer_hits_traffic_that_goes_by_lid(self):
        run('rivet', 'fault', 'add', self.b.name, 'drop', '--peer', self.c.ip)
        self.addCleanup(run, 'rivet', 'fault', 'clear', self.b.name)
        self.assert_lost(*self.pair(), 'injected_drop')
        self.assert_delivers(*self.by_lid(self.near, self.open(self.a)))
        self.assertEqual(rivet_json('fault', 'list', self.b.name)[0]['hits'], 2)

    def test_a_datagram_for_a_lid_that_nobody_has_is_counted(self):
        a, _ = self.pair(UD)
        before = self.b.counter('drop_no_route')
        for lid in (0, VACANT_LID, 0xbfff):
            ah = self.near.keep(AH(self.near.pd, attr=AHAttr(dlid=lid, port_num=PORT)))
            self.assert_done(a.post(Send(a.filled(8), ah=ah)))
        self.assertEqual(self.b.counter('drop_no_route'), before + 3)
