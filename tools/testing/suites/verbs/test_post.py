# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What a post refuses at once, and how queues fill and drain."""
import errno
import time

import pyverbs.enums as e

from lib import rxe
from lib.case import LinkCase
from lib.endpoint import ERR, INIT, RESET, RTR, RTS, SQE, TYPES, UC, UD
from lib.env import DRIVER, not_on_rxe
from lib.process import wait_for_idle_machine
from lib.work import IMM, CompareSwap, FetchAdd, Read, Recv, Send, Write

LATE = 'finds a bad send only after the post has returned'
NO_BAD_WR = 'leaves bad_wr unset, which crashes pyverbs'

# For a send with too many entries or inline bytes, as mlx5 has it.
TOO_BIG = errno.EINVAL if DRIVER == 'rxe' else errno.ENOMEM


class Refusals(LinkCase):
    @not_on_rxe(NO_BAD_WR)
    def test_send_is_refused_before_rts(self):
        for name, qp_type in TYPES.items():
            a, b = self.endpoints(qp_type)
            for state in (RESET, INIT, RTR):
                with self.subTest(type=name, state=state):
                    a.bring_up(state)
                    self.assert_refused(a, Send(a.filled(8)), errno.ENOMEM)
            a.bring_up()
            b.bring_up()
            self.assert_delivers(a, b)

    @not_on_rxe(NO_BAD_WR)
    def test_receive_is_refused_in_reset(self):
        a, _ = self.endpoints()
        self.assert_refused(a, Recv(a.blank(8)))
        a.bring_up()
        a.move_to(RESET)
        self.assert_refused(a, Recv(a.blank(8)))

    def test_receive_posted_in_init_is_used(self):
        a, b = self.endpoints()
        b.bring_up(INIT)
        recv = b.expect(8)
        a.bring_up()
        b.bring_up()
        self.assert_received(recv, a.post(Send(a.filled(8))))

    @not_on_rxe('crashes on a receive for a QP that has an SRQ')
    def test_receive_is_refused_on_a_qp_with_an_srq(self):
        _, b = self.pair(far=dict(srq=self.far.srq()))
        self.assert_refused(b, Recv(b.blank(8)), errno.ENOMEM)

    def test_too_many_sges_are_refused(self):
        a, b = self.pair()
        self.assert_refused(a, Send([a.filled(1)] * (a.cap.max_send_sge + 1)), TOO_BIG)
        self.assert_refused(b, Recv([b.blank(1)] * (b.cap.max_recv_sge + 1)))
        self.assert_delivers(a, b)

    def test_too_much_inline_data_is_refused(self):
        a, b = self.pair()
        source = a.filled(a.cap.max_inline_data + 1)
        self.assert_refused(a, Send(source, inline=True), TOO_BIG)
        self.assert_refused(a, Send([source[:9], source[9:]], inline=True), TOO_BIG)
        self.assert_delivers(a, b)

    @not_on_rxe('crashes when the sum of inline lengths wraps')
    def test_inline_lengths_that_wrap_are_refused(self):
        a, _ = self.pair()
        half = a.filled(8).but(length=1 << 31)
        self.assert_refused(a, Send([half, half], inline=True), TOO_BIG)

    @not_on_rxe('refuses such an opcode at the post')
    def test_opcode_that_the_qp_type_lacks_fails_in_its_completion(self):
        for qp_type, kinds in ((UC, (Read, FetchAdd, CompareSwap)),
                               (UD, (Write, Read, FetchAdd, CompareSwap))):
            for kind in kinds:
                with self.subTest(type=qp_type, kind=kind.__name__):
                    a, b = self.pair(qp_type)
                    target = b.blank(8)
                    request = a.post(kind(a.filled(8), target, signaled=False))
                    self.assert_status(request, e.IBV_WC_LOC_QP_OP_ERR)
                    self.assertEqual(a.state, SQE)
                    self.assert_blank(target)

    @not_on_rxe(LATE)
    def test_unknown_opcode_is_refused(self):
        a, _ = self.pair()
        for opcode in (e.IBV_WR_TSO, 31, 32, 0x100 | e.IBV_WR_SEND):
            with self.subTest(opcode=opcode):
                send = Send(a.filled(8))
                send.opcode = opcode
                self.assert_refused(a, send)

    def test_list_is_posted_up_to_the_bad_request(self):
        a, b = self.pair()
        recvs = [Recv(b.blank(8)), Recv(b.blank(8)),
                 Recv([b.blank(1)] * (b.cap.max_recv_sge + 1)),
                 Recv(b.blank(8))]
        sends = [Send(a.filled(8)),
                 Send([a.filled(1)] * (a.cap.max_send_sge + 1)),
                 Send(a.filled(8))]
        for endpoint, requests, code in ((b, recvs, errno.EINVAL), (a, sends, TOO_BIG)):
            with self.assert_errno(code) as caught:
                endpoint.post_all(requests)
            self.assertEqual(caught.exception.bad_wr_id, requests[-2].wr_id)
        self.assert_done(sends[0])
        self.assert_received(recvs[0], sends[0])
        b.move_to(ERR)
        self.assert_flushed(recvs[1])
        self.assert_empty(a.send_cq, b.recv_cq)


class FullQueues(LinkCase):
    def test_receive_queue_takes_exactly_its_reported_size(self):
        for asked in (1, 5, 16):
            with self.subTest(asked=asked):
                a, b = self.pair(max_recv_wr=asked)
                recvs = [b.expect(8) for _ in range(b.cap.max_recv_wr)]
                self.assert_refused(b, Recv(b.blank(8)), errno.ENOMEM)
                self.assert_received(recvs[0], a.post(Send(a.filled(8))))
                b.expect(8)
                self.assert_refused(b, Recv(b.blank(8)), errno.ENOMEM)

    def test_send_holds_its_slot_until_it_is_complete(self):
        for asked in (1, 5, 16):
            with self.subTest(asked=asked):
                a, b = self.pair(max_send_wr=asked)
                sends = [a.post(Send(a.filled(8)))
                         for _ in range(a.cap.max_send_wr)]
                self.assert_refused(a, Send(a.filled(8)), errno.ENOMEM)
                self.assert_received(b.expect(8), sends[0])
                self.assert_done(sends[0])
                a.post(Send(a.filled(8)))
                self.assert_refused(a, Send(a.filled(8)), errno.ENOMEM)

    def test_list_longer_than_the_queue_is_posted_in_part(self):
        a, b = self.pair(max_send_wr=4)
        sends = [Send(a.filled(8)) for _ in range(a.cap.max_send_wr + 2)]
        with self.assert_errno(errno.ENOMEM) as caught:
            a.post_all(sends)
        self.assertEqual(caught.exception.bad_wr_id, sends[-2].wr_id)
        for send in sends[:-2]:
            self.assert_received(b.expect(8), send)
        self.assert_done(*sends[:-2])

    def test_signalled_send_frees_the_slots_of_unsignalled_ones(self):
        a, b = self.pair(max_send_wr=4)
        source, target = a.filled(8), b.blank(8)
        depth = a.cap.max_send_wr
        for _ in range(20):
            writes = a.post_all(Write(source, target, signaled=i == depth - 1)
                                for i in range(depth))
            self.assert_done(writes[-1])

    def test_qp_may_lack_a_queue_that_it_does_not_use(self):
        a, b = self.pair(near=dict(max_recv_wr=0, max_recv_sge=0),
                         far=dict(max_send_wr=0, max_send_sge=0,
                                  max_inline_data=0))
        self.assert_delivers(a, b)


class PollingMode(LinkCase):
    polling = True

    def test_idle_queues_cost_no_cpu_and_wake_again(self):
        a, b = self.pair()
        self.assert_delivers(a, b)
        wait_for_idle_machine()
        self.assert_delivers(a, b)
        self.assert_delivers(b, a)

    def test_no_post_is_lost_however_long_the_pause_before_it(self):
        a, b = self.pair()
        source, target = a.filled(8), b.blank(8)
        for step in range(40):
            time.sleep(50e-6 * 1.2 ** step)
            self.assert_done(a.post(Write(source, target)))

    def test_many_qps_are_served_as_others_come_and_go(self):
        pairs = [self.pair() for _ in range(8)]
        while pairs:
            for a, b in pairs:
                self.assert_delivers(a, b, imm=IMM)
            for endpoint in pairs.pop(len(pairs) // 2):
                endpoint.destroy()

    def test_polled_qp_talks_to_an_ordinary_one(self):
        self.assert_traffic(self.near, self.adopt(self.link.open_far()))

    @not_on_rxe(rxe.SEND_ERROR)
    def test_error_completes_and_flushes(self):
        a, b = self.pair()
        bad = a.post(Send(a.filled(8).but(lkey=0xbad)))
        self.assert_status(bad, e.IBV_WC_LOC_PROT_ERR)
        self.assert_flushed(a.post(Send(a.filled(8))))
        self.assert_state(a, ERR)
        self.assert_state(b, RTS)
