# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The agents of an adapter and of the switch, with the test as their manager."""
import struct

import pyverbs.enums as e
from pyverbs.addr import AH, AHAttr

from fabric.case import IMPATIENT, SELF, SWITCH, FabricCase, through
from lib import mad
from lib.adapter import PORT
from lib.endpoint import QKEY, UD, Endpoint
from lib.env import wait_for
from lib.mad import port_field, smp
from lib.work import Send

PEER = through(2)
DOWN, INIT, ARMED, ACTIVE = range(1, 5)
A_LID, B_LID, SWITCH_LID = 1, 2, 3

# Seconds that a test gives an answer that must not come.
SILENCE = 0.3


class AgentCase(FabricCase):
    def setUp(self):
        self.a, self.b = self.make()
        self.port = self.umad(self.a)

    def status(self, *arguments, **options):
        return self.port.ask(smp(*arguments, **options)).status

    def set_port(self, *arguments, **fields):
        self.assertEqual(self.port.set_port(*arguments, **fields).status, 0)

    def give_lids(self):
        for path, lid in ((SELF, A_LID), (PEER, B_LID), (SWITCH, SWITCH_LID)):
            self.set_port(path, lid=lid, sm_lid=A_LID)
        self.port.value(mad.UNICAST, 0, bytes([255, 1, 2, 0]), SWITCH)
        self.port.value(mad.SWITCH_INFO, 0, struct.pack('!6xH', SWITCH_LID), SWITCH)

    def move_links_to(self, state):
        for path, number in ((SELF, 0), (PEER, 0), (SWITCH, 1), (SWITCH, 2)):
            self.set_port(path, number, state=state)

    def bring_up(self):
        self.give_lids()
        self.move_links_to(ARMED)
        self.move_links_to(ACTIVE)


class Statuses(AgentCase):
    def test_what_no_agent_knows(self):
        for path in (SELF, PEER, SWITCH):
            for status, attribute, options in (
                    (mad.BAD_VERSION, mad.NODE_INFO, dict(version=2)),
                    (mad.BAD_ATTRIBUTE, mad.NODE_INFO, dict(data=b'')),
                    (mad.BAD_ATTRIBUTE, mad.NODE_DESCRIPTION, dict(data=b'')),
                    (mad.BAD_ATTRIBUTE, mad.RANDOM, {}), (mad.BAD_ATTRIBUTE, mad.SM_INFO, {}),
                    (mad.BAD_ATTRIBUTE, 0xff90, {}),
                    (mad.BAD_METHOD, mad.NODE_INFO, dict(method=9))):
                self.assertEqual(self.status(attribute, path=path, **options), status,
                                 (path, attribute, options))
        for attribute in (mad.SWITCH_INFO, mad.UNICAST, mad.MULTICAST):
            self.assertEqual(self.status(attribute, path=PEER), mad.BAD_ATTRIBUTE)

    def test_each_table_ends_where_it_says(self):
        for path, attribute, last, step in (
                (PEER, mad.PORT_INFO, 1, 1), (SWITCH, mad.PORT_INFO, 128, 1),
                (PEER, mad.GUID_INFO, 0, 1), (PEER, mad.PKEYS, 1, 1),
                (SWITCH, mad.PKEYS, 128 << 16, 1 << 16), (SWITCH, mad.LANE_MAP, 128, 1),
                (SWITCH, mad.LANE_MAP, 128 << 8, 1 << 8), (PEER, mad.ARBITER, 3 << 16, 1 << 16),
                (SWITCH, mad.ARBITER, 1 << 16 | 128, 1), (SWITCH, mad.UNICAST, 767, 1),
                (SWITCH, mad.MULTICAST, 31, 1), (SWITCH, mad.MULTICAST, 8 << 28, 1 << 28)):
            self.assertEqual([self.status(attribute, modifier, data, path) for modifier, data in (
                (last, None), (last + step, None), (last + step, b'\xff' * 64))],
                [0, mad.BAD_VALUE, mad.BAD_VALUE], (path, attribute, last))
        self.assertEqual(self.port.value(mad.MULTICAST, 8 << 28, b'\xff' * 64, SWITCH),
                         b'\0\1' * 32)
        self.assertEqual(self.status(mad.SWITCH_INFO, 0, struct.pack('!6xH', 0xc000), SWITCH),
                         mad.BAD_VALUE)

    def test_a_bad_port_info_changes_nothing(self):
        self.give_lids()
        before = self.port.value(mad.PORT_INFO, path=PEER)
        for wrong in (dict(lid=0), dict(lid=0xc000), dict(sm_lid=0xffff), dict(state=INIT),
                      dict(state=ACTIVE), dict(state=5), dict(phys_state=5), dict(mtu=0),
                      dict(mtu=6), dict(lanes=5), dict(width_enabled=1),
                      dict(state=ARMED, phys_state=2)):
            answer = self.port.set_port(PEER, lmc=1, **wrong)
            self.assertEqual((answer.status, answer.data), (mad.BAD_VALUE, before), wrong)

    def test_the_switch_refuses_other_classes(self):
        self.bring_up()
        for status, request in (
                (0, mad.gmp(mad.PERFORMANCE, 0x12, b'\0\x80')),
                (mad.BAD_VALUE, mad.gmp(mad.PERFORMANCE, 0x12, b'\0\x81')),
                (mad.BAD_ATTRIBUTE, mad.gmp(mad.PERFORMANCE, 0x01, method=mad.SET)),
                (mad.BAD_VERSION, mad.gmp(mad.PERFORMANCE, 0x12, version=2)),
                (mad.BAD_ATTRIBUTE, mad.gmp(0x09, 0x01))):
            self.assertEqual(self.port.ask(request, SWITCH_LID).status, status)


class Drops(AgentCase):
    def switch_counter(self, offset):
        answer = self.port.ask(mad.gmp(mad.PERFORMANCE, 0x12, b'\0\1'), SWITCH_LID)
        return struct.unpack_from('!H', answer.data, offset)[0]

    def test_a_directed_route_into_nothing_is_counted(self):
        self.bring_up()
        for port in (0, 3, 129, 255):
            self.assertIsNone(self.port.ask(smp(mad.NODE_INFO, path=through(port)),
                                            seconds=SILENCE))
        self.assertEqual(self.switch_counter(22), 4, 'VL15Dropped')

    def test_what_is_no_mad_for_its_qp_is_counted(self):
        self.bring_up()
        adapter = self.open(self.a)
        program = Endpoint(adapter, UD, qkey=mad.GSI_QKEY)
        program.bring_up()
        good = mad.gmp(mad.PERFORMANCE, 0x12)
        for lid in (B_LID, SWITCH_LID):
            ah = adapter.keep(AH(adapter.pd, attr=AHAttr(dlid=lid, port_num=PORT)))
            for qpn, data in ((0, smp(mad.NODE_INFO)), (1, smp(mad.NODE_INFO)), (1, good[:255]),
                              (1, good + b'\0'), (1, b'\2' + good[1:])):
                source = adapter.blank(len(data))
                source.data = data
                program.route = (ah, qpn, mad.GSI_QKEY)
                self.assert_done(program.post(Send(source)))
            self.assertIsNone(self.port.ask(good, lid, SILENCE, via=mad.LID_ROUTED))
            self.assertIsNone(self.port.ask(smp(mad.NODE_INFO), lid, SILENCE, qpn=1))
        self.assertEqual(self.b.counter('drop_malformed'), 7)
        self.assertEqual(self.switch_counter(8), 7, 'PortRcvErrors')


class States(AgentCase):
    def test_data_waits_for_active_and_management_does_not(self):
        near, far = self.open(self.a), self.open(self.b)
        self.give_lids()
        self.assertEqual(self.port.ask(smp(mad.NODE_INFO), B_LID).status, 0)
        for state in (ARMED, ACTIVE):
            self.assert_lost(*self.by_lid(near, far, **IMPATIENT), 'port_down')
            self.move_links_to(state)
        self.assert_delivers(*self.by_lid(near, far))

        self.set_port(SWITCH, 2, state=DOWN)
        self.assert_event(far, e.IBV_EVENT_PORT_ERR)
        self.assertEqual(self.b.state, 'INIT')
        self.assert_lost(*self.by_lid(near, far, **IMPATIENT), 'link_down')

    def test_the_switch_remembers_a_change_until_it_is_cleared(self):
        def changed(*data):
            return self.port.value(mad.SWITCH_INFO, 0, *data, path=SWITCH)[11] & 4

        self.assertEqual((changed(), changed(b''), changed(bytes(11) + b'\4')), (4, 4, 0))
        self.b.link('down')
        self.assertEqual(changed(), 4)


class Keys(AgentCase):
    KEY = 0x1122334455667788

    def get(self, **options):
        return self.port.ask(smp(mad.PORT_INFO, path=PEER, **options), seconds=SILENCE * 10)

    def test_each_level_of_protection(self):
        self.set_port(PEER, mkey=self.KEY)
        self.assertEqual(port_field(self.get().data, 'mkey'), self.KEY)
        self.assertIsNone(self.get(data=mad.with_port_fields(self.get().data, mkey=0)))
        self.set_port(PEER, mkey_now=self.KEY, mkey_level=1)
        self.assertEqual(port_field(self.get().data, 'mkey'), 0)
        self.set_port(PEER, mkey_now=self.KEY, mkey_level=2)
        self.assertIsNone(self.get())
        self.assertEqual(port_field(self.get(mkey=self.KEY).data, 'mkey_violations'), 2)

    def test_the_lease_runs_out(self):
        self.set_port(PEER, mkey=self.KEY, mkey_level=2, lease=2)
        self.assertIsNone(self.get())
        self.assertEqual(port_field(wait_for(self.get, 'the lease').data, 'mkey'), self.KEY)


class Traps(AgentCase):
    def setUp(self):
        super().setUp()
        self.bring_up()
        self.listener = self.umad(self.a, methods=[mad.TRAP])

    def assert_trap(self, number, lid):
        """Returns the MAD, and its details."""
        trap = self.listener.receive()
        self.assertEqual((trap[3], *struct.unpack_from('!HH', trap, 68)), (mad.TRAP, number, lid))
        return trap, trap[74:128]

    def test_it_comes_again_until_it_is_repressed(self):
        self.b.link('down')
        first, details = self.assert_trap(128, SWITCH_LID)
        self.assertEqual(details[:2], struct.pack('!H', SWITCH_LID))
        self.assertEqual(self.assert_trap(128, SWITCH_LID)[0], first)
        self.listener.send(first[:3] + bytes([mad.REPRESS]) + first[4:], SWITCH_LID)
        # The switch takes its letters in order.
        self.port.value(mad.NODE_INFO, path=SWITCH)
        while self.listener.receive(0):
            pass
        self.assertIsNone(self.listener.receive(2.5))

    def test_a_wrong_q_key_does_not_hide_a_wrong_m_key(self):
        a, b = self.by_lid(self.open(self.a), self.open(self.b), UD)
        self.set_port(PEER, mkey=Keys.KEY)
        self.port.send(smp(mad.PORT_INFO, 0, b'', PEER))
        wait_for(lambda: port_field(self.port.value(mad.PORT_INFO, path=PEER), 'mkey_violations'),
                 'the violation')
        self.assert_done(a.post(Send(a.filled(8), qkey=QKEY + 1)))

        traps = {}
        while len(traps) < 2:
            trap = self.listener.receive()
            traps[struct.unpack_from('!H', trap, 68)[0]] = trap
            self.assertEqual(trap[24:32], bytes(8), 'a trap gives the M_Key away')
        self.assertEqual(sorted(traps), [256, 258])
        self.assertEqual(struct.unpack_from('!HHIII', traps[258], 76),
                         (A_LID, B_LID, QKEY + 1, a.qpn, b.qpn))
