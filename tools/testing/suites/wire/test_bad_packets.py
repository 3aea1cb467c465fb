# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A packet that is not right is counted by reason, and changes nothing."""
import ipaddress
import random

import pyverbs.enums as e

from lib.endpoint import RTS, UC, UD
from lib.env import scaled
from lib.memory import KIB
from lib.net import Netdev, neighbour, unique_ipv4
from lib.work import FetchAdd, Read, Write
from wire import roce
from wire.puppet import RQ_PSN, SQ_PSN, PuppetCase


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
            self.write(version=1), self.write(0x1f), self.write(0x40 | roce.WRITE_ONLY),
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

    def test_other_partition(self):
        self.assert_dropped('drop_bad_pkey', self.packet(self.write(pkey=0x8001)))

    def test_qp_that_is_absent_or_of_another_type(self):
        self.assert_dropped('drop_no_qp', self.packet(self.write(roce.UC_BIT | roce.WRITE_ONLY)),
                            self.packet(roce.transport(roce.WRITE_ONLY, 0xfffffe, 0, self.body)))

    def test_stranger_can_neither_ask_nor_answer(self):
        stranger = neighbour(self.puppet_address)
        self.assert_dropped('drop_other_peer', *(
            roce.packet(stranger, self.address, payload) for payload in (
                self.write(), self.write(roce.ACK, roce.aeth(roce.NAK_ACCESS)),
                self.write(roce.CNP, bytes(16)))))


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


class Noise(PuppetCase):
    def test_random_packets_with_a_good_icrc_touch_only_what_their_keys_allow(self):
        rng = random.Random(1)
        secret, region = self.adapter.filled(KIB, access=0), self.adapter.blank(KIB)
        before, heard = secret.data, 0
        for _ in range(scaled(100)):
            qps = [self.qp(), self.qp(UC), self.qp(UD)]
            for qp in qps:
                qp.expect(300)
            qps[0].post_all([Write(region, region), Read(region, region),
                             FetchAdd(region[:8], region)])
            for _ in range(40):
                qp, service = rng.choice(list(zip(qps, (0, roce.UC_BIT, 0x60))))
                span = rng.choice((secret, region))[rng.randrange(KIB):]
                head = rng.choice((b'', roce.aeth(rng.choice((0x1f, 0x21, 0x60))),
                                   roce.reth(span, rng.choice((0, 8, 256, 600, 2**31))),
                                   roce.atomic_eth(span, 1)))
                self.say(qp, service | rng.randrange(22),
                         rng.choice((RQ_PSN, SQ_PSN)) + rng.randrange(-2, 9),
                         head + rng.randbytes(rng.choice((0, 0, 8, 256))), ack=True)
            heard += qps[0].state == e.IBV_QPS_ERR
            for qp in qps:
                qp.destroy()
        self.assertGreater(heard, 0, 'no packet got as far as a QP')
        self.assert_data(secret.data, before)
