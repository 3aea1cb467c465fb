# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The action `strict` exposes what verbs forbids, and changes nothing else."""
import pyverbs.enums as e

from faults.case import FaultCase
from lib.endpoint import ERR, RESET, SQD, connect
from lib.memory import BLANK, KIB, noise
from lib.work import FetchAdd, Read, Send, Write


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
