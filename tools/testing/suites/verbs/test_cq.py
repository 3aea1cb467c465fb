# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Completion queues: events, resizing and overrun."""
import errno

import pyverbs.enums as e

from lib import native, rxe
from lib.adapter import readable
from lib.case import LinkCase, poll
from lib.endpoint import ERR, RTS, TYPES
from lib.engine import settle
from lib.env import not_on_rxe, wait_for
from lib.work import IMM, Recv, Send, Write


class CqCase(LinkCase):
    def leave_in_cq(self, a, b, count):
        """Return once b's CQ has this many more receives, as (recv, send)."""
        recvs = [b.expect(8) for _ in range(count)]
        sends = a.post_all(Send(a.filled(8), imm=i) for i in range(count))
        # The responder is done with a message before it takes the next.
        last = a.post(Write([], b.blank(8)))
        self.assert_done(*sends, last)
        return list(zip(recvs, sends))

    def assert_all_received(self, messages):
        for recv, send in messages:
            self.assert_received(recv, send)


class Events(CqCase):
    def setUp(self):
        super().setUp()
        self.channel = self.far.channel()
        self.cq = self.far.cq(channel=self.channel)
        self.a, self.b = self.pair(far=dict(recv_cq=self.cq, send_cq=self.cq))

    def has_event(self):
        return readable(native.channel_fd(self.channel))

    def assert_fires(self, cq=None):
        wait_for(self.has_event, 'a CQ event')
        self.channel.get_cq_event(cq or self.cq)

    def assert_silent(self):
        settle()
        self.assertFalse(self.has_event(), 'a CQ event came')

    def test_unarmed_cq_is_silent(self):
        self.assert_delivers(self.a, self.b, solicited=True)
        self.assert_silent()

    def test_each_arming_gives_one_event(self):
        for _ in range(3):
            self.cq.req_notify()
            self.cq.req_notify()
            messages = self.leave_in_cq(self.a, self.b, 3)
            self.assert_fires()
            self.assert_all_received(messages)
            self.assert_silent()

    def test_completion_is_there_when_its_event_is(self):
        for _ in range(20):
            self.cq.req_notify()
            recv = self.b.expect(8)
            self.a.post(Send([], signaled=False))
            self.assert_fires()
            self.assertEqual([wc.wr_id for wc in poll(self.cq)], [recv.wr_id])

    def test_completions_from_before_the_arming_do_not_fire(self):
        self.leave_in_cq(self.a, self.b, 2)
        self.cq.req_notify()
        self.assert_silent()
        self.leave_in_cq(self.a, self.b, 1)
        self.assert_fires()

    def test_signalled_send_fires_and_an_unsignalled_one_does_not(self):
        source, target = self.b.filled(8), self.a.blank(8)
        self.cq.req_notify()
        self.b.post(Write(source, target, signaled=False))
        self.assert_silent()
        write = self.b.post(Write(source, target))
        self.assert_fires()
        self.assert_done(write)

    def test_solicited_only_waits_for_a_solicited_message(self):
        for name, qp_type in TYPES.items():
            with self.subTest(type=name):
                a, b = self.pair(qp_type, far=dict(recv_cq=self.cq,
                                                   send_cq=self.cq))
                self.cq.req_notify(solicited_only=True)
                self.assert_delivers(a, b)
                self.assert_delivers(b, a, solicited=True)
                self.assert_silent()
                self.assert_delivers(a, b, solicited=True)
                self.assert_fires()

    def test_long_write_with_immediate_can_be_solicited(self):
        self.cq.req_notify(solicited_only=True)
        recv = self.b.post(Recv([]))
        write = self.a.post(Write(self.a.filled(70000), self.b.blank(70000),
                                  imm=IMM, solicited=True))
        self.assert_fires()
        self.assert_received(recv, write)

    @not_on_rxe('does not count an error as solicited')
    def test_error_counts_as_solicited(self):
        recv = self.b.expect(8)
        self.cq.req_notify(solicited_only=True)
        self.b.move_to(ERR)
        self.assert_fires()
        self.assert_flushed(recv)

    def test_arming_for_all_wins_over_solicited_only(self):
        for order in ((True, False), (False, True)):
            for solicited_only in order:
                self.cq.req_notify(solicited_only)
            self.assert_delivers(self.a, self.b)
            self.assert_fires()

    @not_on_rxe(rxe.RECV_IN_ERR)
    def test_receive_posted_in_err_fires(self):
        self.b.move_to(ERR)
        self.cq.req_notify()
        recv = self.b.expect(8)
        self.assert_fires()
        self.assert_flushed(recv)

    def test_event_names_its_cq_on_a_shared_channel(self):
        other = self.far.cq(channel=self.channel)
        self.cq.req_notify()
        other.req_notify()
        self.assert_delivers(*self.pair(far=dict(recv_cq=other)))
        self.assert_fires(other)
        self.assert_silent()

    def test_arming_survives_a_resize(self):
        self.cq.req_notify()
        self.cq.resize(1000)
        self.assert_delivers(self.a, self.b)
        self.assert_fires()


class PolledEvents(Events):
    polling = True


class Sizes(CqCase):
    def pair_on(self, entries):
        cq = self.far.cq(entries)
        self.assertGreaterEqual(cq.cqe, entries)
        return (cq, *self.pair(far=dict(recv_cq=cq)))

    def test_cq_holds_its_reported_size(self):
        for entries in (1, 5, 16):
            cq, a, b = self.pair_on(entries)
            for _ in range(2):
                self.assert_all_received(self.leave_in_cq(a, b, cq.cqe))
        self.assert_no_events(self.far)

    def test_growing_keeps_entries_that_wrap_around_the_ring(self):
        cq, a, b = self.pair_on(7)
        self.assert_all_received(self.leave_in_cq(a, b, cq.cqe - 2))
        messages = self.leave_in_cq(a, b, cq.cqe)
        cq.resize(40)
        self.assertGreaterEqual(cq.cqe, 40)
        messages += self.leave_in_cq(a, b, 40 - len(messages))
        self.assert_all_received(messages)
        self.assert_empty(cq)

    def test_shrinking_to_the_fill_keeps_entries(self):
        cq, a, b = self.pair_on(1000)
        self.assert_all_received(self.leave_in_cq(a, b, 10))
        messages = self.leave_in_cq(a, b, 6)
        cq.resize(6)
        self.assertIn(cq.cqe, range(6, 1000))
        self.assert_all_received(messages)
        self.assert_all_received(self.leave_in_cq(a, b, 6))

    def test_refused_resize_changes_nothing(self):
        cq, a, b = self.pair_on(30)
        size, messages = cq.cqe, self.leave_in_cq(a, b, 20)
        for entries in (0, 5, self.far.limits().max_cqe + 1):
            with self.subTest(entries), self.assert_errno(errno.EINVAL):
                cq.resize(entries)
        self.assertEqual(cq.cqe, size)
        self.assert_all_received(messages)

    def test_resizing_under_traffic_loses_nothing(self):
        cq = self.near.cq(64)
        a, b = self.pair(near=dict(send_cq=cq))
        source, target = a.filled(50000), b.blank(50000)
        for entries in (500, 40, 2000, 33) * 2:
            writes = a.post_all(Write(source, target) for _ in range(32))
            self.assert_done(writes[0])
            cq.resize(entries)
            self.assert_done(*writes[1:])
        self.assert_empty(cq)

    def overrun(self):
        cq, a, b = self.pair_on(4)
        self.leave_in_cq(a, b, cq.cqe)
        b.expect(8)
        a.post(Send([]))
        return cq, b

    def test_overrun_raises_an_event_and_spares_other_cqs(self):
        bystanders = self.pair()
        cq, _ = self.overrun()
        self.assert_event(self.far, e.IBV_EVENT_CQ_ERR, cq)
        self.assert_delivers(*bystanders)
        self.assertEqual(bystanders[1].state, RTS)

    @not_on_rxe('lets a QP go on after its CQ overran')
    def test_overrun_is_fatal_to_the_receiving_qp(self):
        cq, b = self.overrun()
        self.assert_event(self.far, e.IBV_EVENT_CQ_ERR, cq)
        self.assert_event(self.far, e.IBV_EVENT_QP_FATAL, b.qp)
        self.assert_state(b, ERR)
        self.assert_no_events(self.far)

    @not_on_rxe('lets a QP go on after its CQ overran')
    def test_overrun_is_fatal_to_the_sending_qp(self):
        cq = self.near.cq(4)
        a, b = self.pair(near=dict(send_cq=cq))
        a.post_all(Write([], b.blank(8)) for _ in range(cq.cqe + 3))
        self.assert_event(self.near, e.IBV_EVENT_CQ_ERR, cq)
        self.assert_event(self.near, e.IBV_EVENT_QP_FATAL, a.qp)
        self.assert_state(a, ERR)
        self.assert_no_events(self.near)
