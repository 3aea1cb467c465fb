# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The action `strict` exposes what verbs forbids, and changes nothing else."""
import errno
import unittest

import pyverbs.enums as e

from faults.case import FaultCase
from lib.case import poll
from lib.endpoint import ERR, RESET, SQD, UC, UD, XRC_RECV, XRC_SEND, Endpoint, connect
from lib.env import LINK, wait_for
from lib.memory import ALL_ACCESS, BLANK, KIB, MIB, data_of, noise
from lib.work import IMM, FetchAdd, Read, Recv, Send, Write
from lib.xrc import Mailbox, open_domain

RELAXED = ALL_ACCESS | int(e.IBV_ACCESS_RELAXED_ORDERING)

# An ACK can wait for as long as a test looks. Without retries a sender also sends no
# probe, after which it would send nothing new until that ACK came.
PATIENT = dict(timeout=31, retry_cnt=0)


class StrictCase(FaultCase):
    time = '20ms'

    def setUp(self):
        super().setUp()
        self.a, self.b = self.pair()
        self.inject(f'strict --time {self.time}', self.a)


class WrongPrograms(StrictCase):
    def test_an_unfenced_write_passes_on_the_old_bytes(self):
        a, b = self.a, self.b
        for fence in (False, True):
            sources = [b.filled(100 * KIB), b.filled(8)]
            buffers = [a.filled(100 * KIB), a.filled(8)]
            old, target = buffers[0].data, b.blank(100 * KIB)
            self.assert_done(*a.post_all([*map(Read, buffers, sources),
                                          Write(buffers[0], target, fence=fence)]))
            self.assert_data(target.data, sources[0].data if fence else old)
            for buffer, source in zip(buffers, sources):
                self.assert_data(buffer.data, source.data)

    def test_a_read_sees_an_unfenced_write_behind_it(self):
        a, b = self.a, self.b
        for fence in (False, True):
            remote, buffer, news = b.filled(64), a.blank(64), a.filled(64)
            old = remote.data
            self.assert_done(*a.post_all([Read(buffer, remote), Write(news, remote, fence=fence)]))
            self.assert_data(buffer.data, old if fence else news.data)

    def test_an_atomic_runs_once_though_it_is_overtaken(self):
        a, b = self.a, self.b
        word, result, target = b.blank(8), a.filled(8), b.blank(8)
        old, before = result.data, word.value
        self.assert_done(*a.post_all([FetchAdd(result, word), Write(result, target),
                                      FetchAdd(a.blank(8), word), Write(a.filled(8), b.blank(8))]))
        self.assertEqual((target.data, word.value), (old, before + 2))


class SlowEnoughToWatch(StrictCase):
    time = '3600s'

    def test_a_source_is_read_late_and_inline_data_at_once(self):
        a, b = self.a, self.b
        source, targets = a.filled(64), (b.blank(64), b.blank(64))
        old = source.data
        writes = a.post_all([Write(source, targets[0]), Write(source, targets[1], inline=True)])
        source.data = noise(64)
        self.clear()
        self.assert_done(*writes)
        self.assertEqual([target.data for target in targets], [source.data, old])


class PeerActsOnTheSend(FaultCase):
    """The read has run once and the send has arrived, and neither is complete."""

    def setUp(self):
        super().setUp()
        a, b = self.a, self.b = self.pair()
        self.inject('strict --time 2s', a)
        self.remote, self.buffer = b.filled(64), a.blank(64)
        recv = b.expect(0)
        self.read, self.send = a.post_all([Read(self.buffer, self.remote), Send([])])
        self.assert_received(recv, self.send)

    def test_the_read_finds_the_reused_buffer(self):
        self.remote.data = BLANK * 64
        self.assert_done(self.read, self.send)
        self.assert_blank(self.buffer)

    def test_the_read_fails_on_the_released_region(self):
        self.remote.deregister()
        self.assert_status(self.read, e.IBV_WC_REM_ACCESS_ERR)
        self.assert_flushed(self.send)

    def test_both_complete_when_the_qp_stops(self):
        self.a.move_to(ERR)
        self.assert_done(self.read)

    def test_the_queue_drains_only_with_them(self):
        self.a.move_to(SQD, en_sqd_async_notify=1)
        self.assertTrue(self.a.query().sq_draining)
        self.assert_event(self.near, e.IBV_EVENT_SQ_DRAINED, self.a.qp)
        self.assert_done(self.read, self.send)

    def test_a_reset_discards_them(self):
        for endpoint in (self.a, self.b):
            endpoint.move_to(RESET)
        self.clear()
        self.assert_delivers(*connect(self.a, self.b))


class RightPrograms(StrictCase):
    def test_a_read_succeeds_before_a_request_that_fails(self):
        a, b = self.a, self.b
        read, write, later = a.post_all([Read(a.blank(64), b.filled(64)),
                                         Write(a.filled(64), b.blank(8)), Send([])])
        self.assert_done(read)
        self.assert_status(write, e.IBV_WC_REM_ACCESS_ERR)
        self.assert_flushed(later)
        self.assert_data(read.spans[0].data, read.remote.data)

    def test_a_read_completes_before_a_send_that_waits(self):
        a, b = self.a, self.b
        read, send = a.post_all([Read(a.blank(64), b.filled(64)), Send(a.filled(8))])
        self.assert_done(read)
        self.assert_received(b.expect(8), send)
        self.assert_done(send)

    def test_an_atomic_leaves_its_result_after_that_of_an_earlier_read(self):
        a, b = self.a, self.b
        result, word = a.blank(8), b.filled(8)
        before = word.data
        self.assert_done(*a.post_all([Read(result, b.filled(8)), FetchAdd(result, word)]))
        self.assertEqual(result.data, before)

    def test_a_long_list_completes_in_order_and_unsignalled_requests_stay_silent(self):
        a, b = self.a, self.b
        source, target = b.filled(64), b.blank(64)
        requests = a.post_all(Read(a.blank(64), source) if number % 3 else
                              Write(a.filled(64), target, signaled=number % 2)
                              for number in range(60))
        self.assert_done(*(it for it in requests if it.flags & e.IBV_SEND_SIGNALED))
        self.assert_empty(a.send_cq)
        self.assert_data(target.data, requests[57].spans[0].data)
        self.assertEqual({it.spans[0].data for it in requests if isinstance(it, Read)},
                         {source.data})


class LateSends(FaultCase):
    """A send has arrived, and its completion is three seconds away."""

    def send(self, qp_type=None, **options):
        a, b = self.a, self.b = self.pair(qp_type, **options)
        self.inject('strict --time 1s --times 1', a)
        recv = b.expect(8)
        send = a.post(Send(a.filled(8)))
        self.assert_received(recv, send)
        return send

    def test_the_reply_is_received_first(self):
        for qp_type in (None, UC, UD):
            cq = self.near.cq()
            request = self.send(qp_type, near=dict(send_cq=cq, recv_cq=cq))
            recv = self.a.expect(8)
            self.assert_received(recv, self.b.post(Send(self.b.filled(8))))
            self.assert_done(request)

    def test_its_slot_is_free_only_once_its_completion_is_polled(self):
        send = self.send(max_send_wr=1)
        self.assert_refused(self.a, Send([]), errno.ENOMEM)
        self.assert_done(send)
        self.assert_delivers(self.a, self.b)

    def test_later_requests_run_and_complete_behind_it(self):
        first, a, b = self.send(), self.a, self.b
        recv = b.expect(8)
        write, second = a.post_all([Write(a.filled(8), b.blank(8)), Send(a.filled(8))])
        self.assert_received(recv, second)
        self.assertEqual(poll(a.send_cq), [])
        self.assert_done(first, write, second)

    def test_it_succeeds_before_a_request_that_fails(self):
        send, a = self.send(), self.a
        write = a.post(Write(a.filled(64), self.b.blank(8)))
        self.assert_done(send)
        self.assert_status(write, e.IBV_WC_REM_ACCESS_ERR)

    def test_it_completes_before_a_send_that_waits(self):
        first, a = self.send(), self.a
        second = a.post(Send(a.filled(8)))
        self.assert_done(first)
        self.assert_received(self.b.expect(8), second)
        self.assert_done(second)

    def test_it_is_complete_when_the_queue_has_drained_or_stopped(self):
        for state in (SQD, ERR):
            send = self.send()
            # On the wire its ACK may still be under way. That of a later write proves it is not.
            target, source = self.b.blank(8), self.a.filled(8)
            self.a.post(Write(source, target, signaled=False))
            wait_for(lambda: target.data == source.data, 'the write')
            self.a.move_to(state)
            self.assertEqual([(wc.wr_id, wc.status) for wc in poll(self.a.send_cq)],
                             [(send.wr_id, e.IBV_WC_SUCCESS)])

    def test_a_reset_discards_it(self):
        self.send()
        for endpoint in (self.a, self.b):
            endpoint.move_to(RESET)
        self.clear()
        self.assert_delivers(*connect(self.a, self.b))

    def test_more_than_the_rule_keeps_complete_in_order(self):
        a, b = self.pair(max_send_wr=300, max_recv_wr=300, near=dict(send_cq=self.near.cq(300)),
                         far=dict(recv_cq=self.far.cq(300)))
        self.inject('strict --time 300ms', a)
        b.post_all(Recv([]) for _ in range(300))
        sends = a.post_all(Send([], signaled=bool(number % 3)) for number in range(300))
        self.assert_done(*(it for it in sends if it.flags & e.IBV_SEND_SIGNALED))
        self.assert_empty(a.send_cq)


@unittest.skipIf(LINK == 'wire', 'a rule has one request under way there')
class ReadDepth(FaultCase):
    """The peer takes two reads and atomics at a time."""

    def connect(self, max_rd_atomic=16, depth=2, rule=''):
        a, b = self.a, self.b = self.pair(max_send_wr=128, near=dict(max_rd_atomic=max_rd_atomic),
                                          far=dict(max_dest_rd_atomic=depth))
        self.inject(f'strict {rule}', a)
        self.local, self.remote = a.blank(8), b.filled(8)

    def reads(self, count, **flags):
        return [Read(self.local, self.remote, **flags) for _ in range(count)]

    def assert_too_many(self, requests, good):
        self.a.post_all(requests)
        self.assert_done(*requests[:good])
        self.assert_status(requests[good], e.IBV_WC_REM_INV_REQ_ERR)
        self.assert_flushed(*requests[good + 1:])
        self.assert_event(self.far, e.IBV_EVENT_QP_REQ_ERR, self.b.qp)

    def test_the_third_read_fails(self):
        self.connect()
        self.assert_too_many(self.reads(4), 2)
        self.assert_explains(self.b, 'than the max_dest_rd_atomic of this QP, 2')

    def test_atomics_count_and_writes_between_do_not_help(self):
        self.connect()
        word = self.b.blank(8)
        before = word.value
        self.assert_too_many([FetchAdd(self.local, word), *self.reads(1),
                              Write(self.a.filled(8), self.b.blank(8)),
                              FetchAdd(self.local, word)], 3)
        self.assertEqual(word.value, before + 1)

    def test_a_depth_above_what_can_be_overtaken(self):
        self.connect(max_rd_atomic=65, depth=64)
        self.assert_too_many(self.reads(66), 64)

    def test_a_requester_whose_own_limit_fits_may_post_any_number(self):
        for limit in (1, 2):
            self.connect(max_rd_atomic=limit)
            self.assert_done(*self.a.post_all(self.reads(50)))

    def test_fences_keep_the_number_down(self):
        self.connect()
        self.assert_done(*self.a.post_all([
            *self.reads(2), *self.reads(1, fence=True), *self.reads(1),
            Write(self.a.filled(8), self.b.blank(8), fence=True), *self.reads(2)]))

    def test_so_does_a_window_that_moves_with_each_completion(self):
        self.connect()
        window = self.a.post_all(self.reads(2))
        for read in self.reads(20):
            self.assert_done(window.pop(0))
            window.append(self.a.post(read))
        self.assert_done(*window)

    def test_the_seed_decides_which_read_fails(self):
        def first_failure(seed):
            self.connect(rule=f'--probability 0.2 --seed {seed}')
            self.a.post_all(self.reads(100))
            statuses = []
            wait_for(lambda: statuses.extend(wc.status for wc in poll(self.a.send_cq, 100))
                     or len(statuses) == 100, 'all completions')
            return statuses.index(e.IBV_WC_REM_INV_REQ_ERR)

        failures = [first_failure(seed) for seed in (1, 2, 3)]
        self.assertEqual([first_failure(seed) for seed in (1, 2, 3)], failures)
        self.assertGreater(len(set(failures)), 1)


class RelaxedOrdering(FaultCase):
    """The rule is the receiver's, and holds bytes back for longer than a test takes."""

    def setUp(self):
        super().setUp()
        self.connect()

    def connect(self, qp_type=None, rule='--time 3600s'):
        self.a, self.b = self.pair(qp_type, **PATIENT)
        self.inject(f'strict {rule}', self.b)

    def relaxed(self, size, **options):
        return self.b.blank(size, access=RELAXED, **options)

    def assert_only_the_end_lands(self, source, *spans, end=8):
        wait_for(lambda: data_of(spans)[-end:] == source.data[-end:], 'the last word')
        self.assert_data(data_of(spans)[:-end], BLANK * (source.length - end))

    def held_write(self, size=64, **options):
        source, target = self.a.filled(size), self.relaxed(size)
        write = self.a.post(Write(source, target, **options))
        self.assert_only_the_end_lands(source, target)
        return write

    def assert_landed(self, write):
        self.assert_data(write.remote.data, write.spans[0].data)

    def test_the_last_word_of_a_write_lands_first_and_its_completion_last(self):
        for size in (16, 4104, 200 * KIB):
            self.connect()
            write = self.held_write(size)
            self.assert_empty(self.a.send_cq)
            self.clear()
            self.assert_done(write)
            self.assert_landed(write)

    def test_receives_that_complete_late_give_their_slots_back(self):
        a, b = self.pair(max_recv_wr=1, **PATIENT)
        self.inject('strict --time 1ms', b)
        for _ in range(3):
            recv, send = b.post(Recv(b.blank(64, access=RELAXED))), a.post(Send(a.filled(64)))
            self.assert_received(recv, send)
            self.assert_done(send)

    def test_an_aligned_word_is_not_torn(self):
        source, target = self.a.filled(67), self.relaxed(67)
        self.a.post(Write(source, target))
        self.assert_only_the_end_lands(source, target, end=11)

    def test_a_flag_overtakes_an_earlier_write(self):
        write, flag, news = self.held_write(), self.relaxed(4), self.a.filled(4)
        self.a.post(Write(news, flag))
        wait_for(lambda: flag.data == news.data, 'the flag')
        self.assert_blank(write.remote[:-8])

    def test_a_flag_in_another_kind_of_region_does_not(self):
        write, flag, news = self.held_write(), self.b.blank(4), self.a.filled(4)
        second = self.a.post(Write(news, flag))
        wait_for(lambda: flag.data == news.data, 'the flag')
        self.assert_landed(write)
        self.assert_done(write, second)

    def test_a_read_an_atomic_and_a_receive_find_all_bytes(self):
        a, b = self.a, self.b
        write = self.held_write()
        read = a.post(Read(a.blank(64), write.remote))
        self.assert_done(write, read)
        self.assert_data(read.spans[0].data, write.spans[0].data)

        write = self.held_write()
        atomic = a.post(FetchAdd(a.blank(8), write.remote[:8], add=0))
        self.assert_done(write, atomic)
        self.assert_data(atomic.spans[0].data, write.spans[0][:8].data)

        write = self.held_write(signaled=False)
        self.assert_received(b.expect(0), a.post(Send([])))
        self.assert_landed(write)

    def test_a_receive_completes_only_with_its_bytes(self):
        for qp_type in (None, UC):
            self.connect(qp_type)
            a, b = self.a, self.b
            source, spans = a.filled(9000), [self.relaxed(1001), self.relaxed(7999, offset=65)]
            recv = b.post(Recv(spans))
            send = a.post(Send(source))
            self.assert_only_the_end_lands(source, *spans)
            self.assert_empty(b.recv_cq)

            # The next message needs a receive, and those complete in order.
            second = b.expect(0)
            write = a.post(Write(a.filled(64), self.relaxed(64), imm=IMM))
            self.assert_received(recv, send)
            self.assert_only_the_end_lands(write.spans[0], write.remote)
            self.assert_empty(b.recv_cq)
            self.clear()
            self.assert_received(second, write)
            self.assert_landed(write)
            self.assert_done(send, write)

    def test_the_bytes_land_when_the_receiver_stops(self):
        for state in (ERR, RESET):
            self.connect()
            write = self.held_write()
            self.b.move_to(state)
            self.assert_landed(write)
            self.assert_done(write)

    def test_the_bytes_land_before_a_later_request_fails(self):
        write = self.held_write()
        bad = self.a.post(Write(self.a.filled(64), self.b.blank(8)))
        self.assert_done(write)
        self.assert_landed(write)
        self.assert_status(bad, e.IBV_WC_REM_ACCESS_ERR)

    def test_the_bytes_outlast_their_sender(self):
        write = self.held_write()
        self.a.destroy()
        self.clear()
        self.assert_landed(write)

    def test_nothing_lands_in_a_region_that_is_gone(self):
        write = self.held_write()
        write.remote.deregister()
        self.clear()
        self.assert_blank(write.remote[:-8])

    @unittest.skipIf(LINK == 'wire', 'its sender knows only that the ACK is missing')
    def test_why_names_the_rule(self):
        self.held_write()
        self.assert_explains(self.a, 'holds it back')

    def test_xrc_lands_in_the_domain_of_its_srq(self):
        xrcd = open_domain(self.far)
        a, b = connect(Endpoint(self.near, XRC_SEND, **PATIENT),
                       Endpoint(self.far, XRC_RECV, xrcd=xrcd, **PATIENT))
        self.inject('strict --time 3600s', b)
        writes = []
        for box in (Mailbox(self.far, xrcd, b.qpn), Mailbox(self.far, xrcd, b.qpn)):
            a.srqn = box.number
            writes.append(a.post(Write(a.filled(64), box.blank(64, access=RELAXED))))
            self.assert_only_the_end_lands(writes[-1].spans[0], writes[-1].remote)
        self.assert_landed(writes[0])
        self.clear()
        self.assert_done(*writes)
        self.assert_landed(writes[1])

    def test_a_sender_with_a_short_timeout_does_not_run_out_of_retries(self):
        a, b = self.a, self.b = self.pair(timeout=16, retry_cnt=3)
        self.inject('strict --time 1s', b)
        write = a.post(Write(a.filled(64), self.relaxed(64)))
        self.assert_done(write)
        self.assert_landed(write)

    def test_a_right_program_gets_all_bytes_with_the_rule_at_both_ends(self):
        self.connect(rule='--time 5ms')
        a, b = self.a, self.b
        self.inject('strict --time 5ms', a)
        for size in (1, 8, 9, 4097, 64 * KIB + 3, MIB):
            write = a.post(Write(a.filled(size), self.relaxed(size)))
            self.assert_done(write)
            self.assert_landed(write)
            recv = b.post(Recv(self.relaxed(size)))
            send = a.post(Send(a.filled(size)))
            self.assert_received(recv, send)
            self.assert_done(send)
