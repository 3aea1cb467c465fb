# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A packet that is not right is counted by reason, and changes nothing."""
import ipaddress

import pyverbs.enums as e

from lib.endpoint import ERR, RTS, UC, UD
from lib.net import Netdev, neighbour, unique_ipv4
from manage.observe import rivet_json
from wire import roce
from wire.puppet import RQ_PSN, PuppetCase

RESERVED = 0x1f


class Drops:
    def setUp(self):
        super().setUp()
        self.victim = self.qp()
        self.target = self.victim.blank(8)
        self.body = roce.reth(self.target) + b'intruder'

    def write(self, opcode=roce.WRITE_ONLY, body=None, **fields):
        return roce.transport(opcode, self.victim.qpn, RQ_PSN, self.body if body is None else body,
                              ack=True, **fields)

    def assert_dropped(self, counter, *packets):
        with self.assert_counts(**{counter: len(packets)}):
            for packet in packets:
                self.inject(packet)
        self.assert_silence()
        self.assert_blank(self.target)
        self.assertEqual(self.victim.state, RTS)
        self.inject(self.packet(self.write()))
        self.assert_answer(RQ_PSN)
        self.assertEqual(self.target.data, b'intruder')

    def test_truncated(self):
        self.assert_dropped('drop_truncated', *(
            roce.datagram(self.puppet_address, self.address, self.write()[:size])
            for size in range(12 + 16 + 4)))

    def test_malformed(self):
        self.assert_dropped('drop_malformed', *map(self.packet, (
            self.write(version=1), self.write(0x40 | roce.WRITE_ONLY),
            self.write(roce.UC_BIT | RESERVED), self.write(0x60 | RESERVED),
            self.write(roce.UC_BIT | roce.READ), self.write(0x60 | roce.SEND_FIRST),
            self.write(roce.READ), self.write() + b'x',
            self.write(roce.SEND_ONLY, bytes(4100)), self.write(roce.ACK, roce.aeth(0x40)),
            self.write(roce.ACK, roce.aeth(0x7f)),
            self.write(roce.RESPONSE_ONLY, roce.aeth(roce.NAK_ACCESS)))))

    def test_any_flipped_bit_of_the_body_fails_the_icrc(self):
        good = self.packet(self.write())
        self.assert_dropped('drop_bad_icrc', *(
            good[:-at] + bytes([good[-at] ^ 1 << at % 8]) + good[len(good) + 1 - at:]
            for at in range(1, len(self.body) + 5)))

    def test_unknown_opcode_with_a_bad_icrc(self):
        good = self.packet(self.write(RESERVED))
        self.assert_dropped('drop_bad_icrc', good[:-1] + bytes([good[-1] ^ 1]))

    def test_unknown_opcode_behind_the_expected_psn(self):
        self.assert_dropped('duplicate_request', self.packet(
            roce.transport(RESERVED, self.victim.qpn, RQ_PSN - 1, ack=True)))

    def test_other_partition(self):
        self.assert_dropped('drop_bad_pkey', self.packet(self.write(pkey=0x8001)),
                            self.packet(self.write(RESERVED, pkey=0x8001)))

    def test_qp_that_is_absent_or_of_another_type(self):
        self.assert_dropped('drop_no_qp', self.packet(self.write(roce.UC_BIT | roce.WRITE_ONLY)),
                            self.packet(roce.transport(roce.WRITE_ONLY, 0xfffffe, 0, self.body)))

    def test_stranger_can_neither_ask_nor_answer(self):
        stranger = neighbour(self.puppet_address)
        self.assert_dropped('drop_other_peer', *(
            roce.packet(stranger, self.address, payload) for payload in (
                self.write(), self.write(roce.ACK, roce.aeth(roce.NAK_ACCESS)),
                self.write(roce.CNP, bytes(16)), self.write(RESERVED))))


class Ipv4Drops(Drops, PuppetCase):
    def test_address_of_this_host_that_is_no_gid(self):
        other = self.enter(Netdev('type dummy', unique_ipv4()))
        self.assert_dropped('drop_misaddressed',
                            roce.packet(self.puppet_address, other.ip, self.write()))

    def test_ip_options(self):
        self.assert_dropped('drop_malformed', self.packet(self.write(), options=b'\1\1\1\0'))

    def test_ipv4_addresses_in_an_ipv6_packet_reach_nothing(self):
        self.inject(roce.packet(ipaddress.IPv6Address(f'::ffff:{self.puppet_address}'),
                                self.rig.ipv6, self.write()))
        self.assert_dropped('drop_no_qp')


class Ipv6Drops(Drops, PuppetCase):
    family = 'ipv6'


class UnknownOpcodes(PuppetCase):
    def assert_invalid_request(self, qp, psn):
        self.assert_answer(psn, roce.NAK_INVALID)
        self.assert_event(self.adapter, e.IBV_EVENT_QP_REQ_ERR, qp.qp)
        self.assertEqual(qp.state, ERR)

    def test_each_reserved_opcode_of_rc_is_an_invalid_request(self):
        for opcode, size in ((0x15, 0), (0x18, 1), (0x19, 16), (0x1a, 300), (0x1b, 4096),
                             (0x1e, 4096 + 16), (0x1f, 8)):
            qp = self.qp()
            recv = qp.expect(8)
            with self.assert_counts(resp_invalid_request=1, drop_malformed=0):
                self.say(qp, opcode, RQ_PSN, bytes(size))
            self.assert_invalid_request(qp, RQ_PSN)
            self.assert_flushed(recv)

    def test_why_names_the_opcode_though_a_message_is_under_way(self):
        qp = self.qp()
        qp.expect(1000)
        self.say(qp, roce.SEND_FIRST, RQ_PSN, bytes(256))
        self.say(qp, 0x15, RQ_PSN + 1)
        self.assert_invalid_request(qp, RQ_PSN + 1)
        found, = (it for it in rivet_json('why', self.device.name) if it['qp_num'] == qp.qpn)
        self.assertIn('the opcode 0x15, which is reserved', found['explanation'])

    def test_the_psn_is_checked_first(self):
        qp = self.qp()
        self.say(qp, RESERVED, RQ_PSN + 1)
        self.assert_answer(RQ_PSN, roce.NAK_SEQUENCE)
        self.assertEqual(qp.state, RTS)

    def test_unreliable_qps_drop_them(self):
        for qp, service in ((self.qp(UC), roce.UC_BIT), (self.qp(UD), 0x60)):
            with self.assert_counts(drop_malformed=1, drop_no_qp=1):
                self.say(qp, service | RESERVED, RQ_PSN, bytes(8))
                self.say(qp, RESERVED, RQ_PSN, bytes(8))
            self.assert_silence()
            self.assertEqual(qp.state, RTS)
