# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Shared receive queues."""
import errno

import pyverbs.enums as e
from pyverbs.srq import SrqAttr

from lib import rxe
from lib.case import LinkCase, next_completion
from lib.endpoint import ERR, GRH_SIZE, RC, RESET, TYPES, UD
from lib.env import not_on_rxe, wait_for
from lib.memory import KIB, MIB
from lib.work import IMM, Recv, Send, Write, post_list


class SrqCase(LinkCase):
    def setUp(self):
        super().setUp()
        self.srq = self.far.srq(max_wr=15, max_sge=3)

    def sharing(self, qp_type=RC):
        return self.pair(qp_type, far=dict(srq=self.srq))

    def offer(self, *recvs):
        post_list(self.srq.post_recv, recvs)
        return list(recvs)

    def stock(self, count, size=GRH_SIZE + 8):
        return self.offer(*(Recv(self.far.blank(size)) for _ in range(count)))

    def assert_taken_by(self, b, recv, send):
        recv.endpoint = b
        self.assert_received(recv, send)

    def assert_consumes(self, a, b, recvs):
        for recv in recvs:
            send = a.post(Send(a.filled(8)))
            self.assert_taken_by(b, recv, send)
            self.assert_done(send)

    def assert_full(self):
        extra = Recv([])
        with self.assert_errno(errno.ENOMEM) as caught:
            self.offer(extra)
        self.assertEqual(caught.exception.bad_wr_id, extra.wr_id)


class Sharing(SrqCase):
    @not_on_rxe('completes that receive with an error')
    def test_datagram_that_is_too_long_leaves_the_receive_to_any_qp(self):
        def dropped():
            return self.far.device.counter('resp_local_length_error')

        (a, _), (c, d) = self.sharing(UD), self.sharing(UD)
        recvs, before = self.stock(1), dropped()
        self.assert_done(a.post(Send(a.filled(9))))
        wait_for(lambda: dropped() > before, 'the drop')
        self.assert_consumes(c, d, recvs)

    def test_qps_of_every_type_take_receives_in_order(self):
        pairs = [self.sharing(qp_type) for qp_type in TYPES.values()]
        for _ in range(5):
            for recv, (a, b) in zip(self.stock(9), pairs * 3):
                self.assert_consumes(a, b, [recv])

    def test_message_scatters(self):
        a, b = self.sharing()
        recv, = self.offer(Recv(b.blank(n) for n in (1, 70 * KIB, 5000)))
        self.assert_taken_by(b, recv, a.post(Send(a.filled(recv.length))))

    def test_write_with_immediate_takes_a_receive(self):
        a, b = self.sharing()
        recv, = self.stock(1)
        self.assert_taken_by(b, recv, a.post(Write(a.filled(8), b.blank(8),
                                                   imm=IMM)))

    def test_long_messages_on_two_qps_do_not_mix(self):
        pairs = [self.sharing(), self.sharing()]
        sources = [a.filled(2 * MIB) for a, _ in pairs]
        recvs = {recv.wr_id: recv for recv in self.stock(2, 2 * MIB)}
        self.assert_done(*[a.post(Send(source))
                           for (a, _), source in zip(pairs, sources)])
        for (_, b), source in zip(pairs, sources):
            recv = recvs.pop(next_completion(b.recv_cq).wr_id)
            self.assert_data(recv.spans[0].data, source.data)

    def test_sender_waits_while_the_srq_is_empty(self):
        a, b = self.sharing()
        send = a.post(Send(a.filled(8)))
        self.assert_waits_for_receive(a)
        self.assert_taken_by(b, *self.stock(1), send)
        self.assert_done(send)

    @not_on_rxe("checks an SRQ's receives against the PD of the QP")
    def test_receives_belong_to_the_pd_of_the_srq(self):
        a, b = self.pair(far=dict(srq=self.srq, pd=self.far.new_pd()))
        self.assert_consumes(a, b, self.stock(1))

    def test_srq_takes_exactly_its_reported_sizes(self):
        actual = self.srq.query()
        self.assertGreaterEqual(actual.max_wr, 15)
        self.assertGreaterEqual(actual.max_sge, 3)
        self.assertEqual(actual.srq_limit, 0)
        sink = self.far.blank(1)
        with self.assert_errno(errno.EINVAL):
            self.offer(Recv([sink] * (actual.max_sge + 1)))
        self.offer(*(Recv([sink] * actual.max_sge)
                     for _ in range(actual.max_wr)))
        self.assert_full()

    def test_receives_outlive_a_qp(self):
        survivor = self.sharing()
        for end in (lambda b: b.move_to(ERR), lambda b: b.move_to(RESET),
                    lambda b: b.destroy()):
            recvs, (_, b) = self.stock(2), self.sharing()
            end(b)
            self.assert_empty(b.recv_cq)
            self.assert_consumes(*survivor, recvs)

    @not_on_rxe('raises the event at every move to ERR')
    def test_qp_that_enters_err_reaches_its_last_wqe_once(self):
        _, b = self.sharing()
        b.move_to(ERR)
        self.assert_event(self.far, e.IBV_EVENT_QP_LAST_WQE_REACHED, b.qp)
        b.move_to(ERR)
        self.assert_no_events(self.far)

    @not_on_rxe(rxe.RECV_ERROR)
    def test_bad_receive_fails_only_the_qp_that_took_it(self):
        (a, b), survivor = self.sharing(), self.sharing()
        bad, = self.offer(Recv(b.blank(8).but(lkey=0xbad00)))
        bad.endpoint, rest = b, self.stock(2)
        self.assert_status(a.post(Send(a.filled(8))), e.IBV_WC_REM_OP_ERR)
        self.assert_status(bad, e.IBV_WC_LOC_PROT_ERR)
        self.assert_event(self.far, e.IBV_EVENT_QP_LAST_WQE_REACHED, b.qp)
        self.assert_consumes(*survivor, rest)


class Limit(SrqCase):
    def arm(self, limit):
        self.srq.modify(SrqAttr(srq_limit=limit), e.IBV_SRQ_LIMIT)

    def test_event_comes_once_when_the_fill_drops_below_the_limit(self):
        a, b = self.sharing()
        for _ in range(2):
            recvs = self.stock(6)
            self.arm(4)
            self.assert_consumes(a, b, recvs[:2])
            self.assert_no_events(self.far)
            self.assertEqual(self.srq.query().srq_limit, 4)
            self.assert_consumes(a, b, recvs[2:3])
            self.assert_event(self.far, e.IBV_EVENT_SRQ_LIMIT_REACHED,
                              self.srq)
            self.assertEqual(self.srq.query().srq_limit, 0)
            self.assert_consumes(a, b, recvs[3:])
            self.assert_no_events(self.far)

    def test_limit_zero_disarms(self):
        recvs = self.stock(2)
        self.arm(2)
        self.arm(0)
        self.assert_consumes(*self.sharing(), recvs)
        self.assert_no_events(self.far)

    def test_limit_beyond_the_size_is_refused(self):
        with self.assert_errno(errno.EINVAL):
            self.arm(self.srq.query().max_wr + 1)
        self.assertEqual(self.srq.query().srq_limit, 0)


class Resize(SrqCase):
    def resize(self, max_wr):
        self.srq.modify(SrqAttr(max_wr=max_wr), e.IBV_SRQ_MAX_WR)
        return self.srq.query().max_wr

    def test_growing_keeps_receives_that_wrap_around_the_ring(self):
        a, b = self.sharing()
        self.assert_consumes(a, b, self.stock(10))
        recvs = self.stock(15)
        size = self.resize(30)
        self.assertGreaterEqual(size, 30)
        recvs += self.stock(size - 15)
        self.assert_full()
        self.assert_consumes(a, b, recvs)

    def test_shrinking_to_the_fill_keeps_receives(self):
        a, b = self.sharing()
        recvs = self.stock(3)
        self.assertIn(self.resize(3), range(3, 15))
        self.assert_consumes(a, b, recvs)
        self.assert_consumes(a, b, self.stock(3))

    def test_refused_resize_changes_nothing(self):
        size, recvs = self.srq.query().max_wr, self.stock(10)
        for max_wr in (3, self.far.limits().max_srq_wr + 1):
            with self.subTest(max_wr), self.assert_errno(errno.EINVAL):
                self.resize(max_wr)
        self.assertEqual(self.srq.query().max_wr, size)
        self.assert_consumes(*self.sharing(), recvs)

    def test_resizing_under_traffic_loses_nothing(self):
        a, b = self.sharing()
        source = a.filled(200 * KIB)
        for max_wr in (100, 12, 500, 13):
            recvs = self.stock(12, source.length)
            sends = a.post_all(Send(source, imm=i) for i in range(12))
            self.resize(max_wr)
            for recv, send in zip(recvs, sends):
                self.assert_taken_by(b, recv, send)
            self.assert_done(*sends)
