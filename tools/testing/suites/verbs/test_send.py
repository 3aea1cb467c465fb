# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Sends and receives, on every QP type."""
import pyverbs.enums as e

from lib.case import LinkCase
from lib.endpoint import MTU, RC, UC, UD, Endpoint, connect
from lib.memory import KIB, MIB, noise
from lib.work import IMM, Recv, Send


class Sends:
    """What holds for RC, UC and UD alike."""

    sizes = (1, 2, 7, 8, 63, 64, 65, 1023, MTU - 1, MTU)

    def test_message_of_any_size_arrives_whole(self):
        a, b = self.pair()
        for size in self.sizes:
            with self.subTest(size=size):
                self.assert_delivers(a, b, size)

    def test_immediate_data_arrives_with_the_message(self):
        a, b = self.pair()
        for imm, size in ((IMM, 1), (0, 100), (IMM, self.sizes[-1])):
            with self.subTest(imm=imm, size=size):
                self.assert_delivers(a, b, size, imm=imm)

    def test_rest_of_a_longer_receive_is_left_alone(self):
        a, b = self.pair()
        recv = b.expect(2 * MTU)
        self.assert_received(recv, a.post(Send(a.filled(101))))

    def test_message_without_sges_consumes_a_receive(self):
        a, b = self.pair()
        for imm in (None, IMM):
            recv = b.expect(8)
            send = a.post(Send([], imm=imm))
            self.assert_done(send)
            self.assert_received(recv, send)

    def test_32_sges_gather_into_32_others(self):
        a, b = self.pair(max_send_sge=32, max_recv_sge=32)
        sizes = [1 + 7 * i for i in range(32)]
        recv = b.post(Recv(b.blank(n + 2) for n in reversed(sizes)))
        send = a.post(Send(a.filled(n) for n in sizes))
        self.assert_done(send)
        self.assert_received(recv, send)

    def test_empty_sges_are_skipped(self):
        a, b = self.pair(max_send_sge=5, max_recv_sge=5)
        source, sink = a.filled(100), b.blank(200)
        recv = b.post(Recv([sink[:0], sink[:50], sink[:0], sink[50:]]))
        send = a.post(Send([source[:0], source[:30], source[:0], source[30:],
                            source[:0]]))
        self.assert_done(send)
        self.assert_received(recv, send)

    def test_inline_data_is_copied_by_the_post_and_needs_no_key(self):
        a, b = self.pair(max_inline_data=256)
        for size in (1, 17, 256):
            with self.subTest(size=size):
                source, recv = a.filled(size), b.expect(size)
                message = source.data
                send = a.post(Send(source.but(lkey=0xbad), inline=True))
                source.data = noise(size)
                self.assert_done(send)
                self.assert_received(recv, send, message)

    def test_inline_data_is_gathered(self):
        a, b = self.pair(max_send_sge=4, max_inline_data=128)
        recv = b.expect(128)
        send = a.post(Send((a.filled(n) for n in (1, 60, 3, 64)), inline=True,
                           imm=IMM))
        self.assert_done(send)
        self.assert_received(recv, send)

    def test_list_of_sends_fills_a_list_of_receives_in_order(self):
        a, b = self.pair()
        recvs = b.post_all(Recv(b.blank(100)) for _ in range(20))
        sends = a.post_all(Send(a.filled(1 + i), imm=i) for i in range(20))
        self.assert_done(*sends)
        for recv, send in zip(recvs, sends):
            self.assert_received(recv, send)

    def test_only_signalled_sends_complete(self):
        a, b = self.pair()
        recvs = [b.expect(8) for _ in range(9)]
        sends = a.post_all(Send(a.filled(8), signaled=i % 3 == 1)
                           for i in range(9))
        for recv, send in zip(recvs, sends):
            self.assert_received(recv, send)
        self.assert_done(*sends[1::3])
        self.assert_empty(a.send_cq)

    def test_sq_sig_all_completes_unsignalled_sends(self):
        a, b = self.pair(sq_sig_all=True)
        self.assert_delivers(a, b, signaled=False)

    def test_small_queues_wrap_many_times(self):
        a, b = self.pair(max_send_wr=3, max_recv_wr=3,
                         near=dict(send_cq=self.near.cq(3)),
                         far=dict(recv_cq=self.far.cq(3)))
        for size in range(1, 30):
            self.assert_delivers(a, b, size)

    def test_two_qps_send_to_each_other_at_once(self):
        a, b = self.pair()
        size = min(self.sizes[-1], 16 * KIB)
        recvs = [end.expect(size) for _ in range(4) for end in (b, a)]
        sends = [end.post(Send(end.filled(size)))
                 for _ in range(4) for end in (a, b)]
        self.assert_done(*sends)
        for recv, send in zip(recvs, sends):
            self.assert_received(recv, send)

    def test_qp_sends_to_itself(self):
        a = Endpoint(self.near, self.qp_type)
        connect(a, a)
        self.assert_delivers(a, a, MTU)


class ConnectedSends(Sends):
    sizes = Sends.sizes + (MTU + 1, 2 * MTU, 64 * KIB - 1, 64 * KIB,
                           64 * KIB + 1, 128 * KIB + 1, 3 * MIB + 5)

    def test_every_path_mtu_carries_a_longer_message(self):
        for mtu in range(e.IBV_MTU_256, e.IBV_MTU_4096 + 1):
            with self.subTest(mtu=128 << mtu):
                self.assert_delivers(*self.pair(path_mtu=mtu),
                                     (256 << mtu) + 1)

    def test_long_sges_straddle_each_other(self):
        a, b = self.pair(max_send_sge=3, max_recv_sge=3)
        recv = b.post(Recv(b.blank(n) for n in (MTU + 1, 128 * KIB, MTU)))
        send = a.post(Send(a.filled(n) for n in (64 * KIB - 1, 2, 70000)))
        self.assert_done(send)
        self.assert_received(recv, send)

    def test_receive_without_sges_takes_an_empty_message(self):
        a, b = self.pair()
        recv = b.post(Recv([]))
        self.assert_received(recv, a.post(Send([], imm=IMM)))

    def test_key_of_an_empty_sge_is_not_checked(self):
        a, b = self.pair()
        source, sink = a.filled(8), b.blank(8)
        recv = b.post(Recv([sink[:0].but(lkey=0xbad, addr=0), sink]))
        send = a.post(Send([source[:0].but(lkey=0xbad, addr=0), source]))
        self.assert_done(send)
        self.assert_received(recv, send)


class RcSends(ConnectedSends, LinkCase):
    qp_type = RC


class UcSends(ConnectedSends, LinkCase):
    qp_type = UC


class UdSends(Sends, LinkCase):
    qp_type = UD


class PolledRcSends(RcSends):
    polling = True


class PolledUdSends(UdSends):
    polling = True
