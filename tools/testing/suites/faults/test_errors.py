# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The action `error`, and the options that choose what a rule hits."""
import os

import pyverbs.enums as e

from faults.case import FaultCase
from lib.case import next_completion
from lib.endpoint import ERR, RTS, SQE, UC, UD
from lib.memory import KIB
from lib.net import neighbour
from lib.process import Child
from lib.work import FetchAdd, Read, Send, Write
from manage.observe import hw_counters


def status_of(name):
    return getattr(e, f'IBV_WC_{name.upper()}')


class Requests(FaultCase):
    def fail_third(self, status, kind=Write):
        a, b = self.pair()
        rule = self.inject(f'error --status {status} --after 2 --times 1', a)
        targets = [b.blank(100 * KIB) for _ in range(4)]
        source = a.filled(100 * KIB)
        requests = a.post_all(kind(source, target) for target in targets)
        self.assert_done(*requests[:2])
        self.assert_status(requests[2], status_of(status))
        self.assert_flushed(requests[3])
        self.assert_data(targets[1].data, source.data)
        self.assert_blank(*targets[2:])
        self.assertEqual(a.state, ERR)
        return a, b, rule

    def test_a_local_status_leaves_the_peer_alone(self):
        for status in ('loc_len_err', 'loc_prot_err', 'loc_qp_op_err', 'mw_bind_err',
                       'wr_flush_err', 'bad_resp_err', 'retry_exc_err', 'rnr_retry_exc_err',
                       'resp_timeout_err', 'fatal_err', 'general_err'):
            with self.subTest(status):
                self.assertEqual(self.fail_third(status)[1].state, RTS)
        self.assert_no_events(self.near, self.far)

    def test_a_remote_status_stops_the_peer_with_its_event(self):
        for status, event in (('rem_access_err', e.IBV_EVENT_QP_ACCESS_ERR),
                              ('rem_inv_req_err', e.IBV_EVENT_QP_REQ_ERR),
                              ('rem_op_err', e.IBV_EVENT_QP_FATAL)):
            with self.subTest(status):
                _, b, _ = self.fail_third(status)
                self.assert_event(self.far, event, b.qp)
                self.assertEqual(b.state, ERR)

    def test_a_send_that_is_refused_flushes_the_receive(self):
        a, b = self.pair()
        self.inject('error --status rem_access_err', a)
        recv = b.expect(8)
        self.assert_status(a.post(Send(a.filled(8), signaled=False)), e.IBV_WC_REM_ACCESS_ERR)
        self.assert_flushed(recv)
        self.assert_blank(*recv.spans)

    def test_counters_and_why_say_that_it_was_injected(self):
        before = hw_counters(self.device)
        a, b, rule = self.fail_third('rem_access_err')
        self.assert_explains(a, 'Its write of 102400 bytes failed with IBV_WC_REM_ACCESS_ERR: '
                             f'the error was injected by rule {rule}')
        self.assert_explains(b, 'It stopped: a remote error was injected at its peer')
        after = hw_counters(self.device)
        self.assertEqual([after[name] - before[name] for name in (
            'injected', 'req_remote_access_errors', 'req_cqe_flush_error')], [1, 1, 1])
        self.assertEqual(self.counts(), [(3, 1)])

    def test_an_unreliable_qp_takes_only_local_statuses_and_goes_to_sqe(self):
        self.inject('error --status retry_exc_err')
        for qp_type in (UC, UD):
            with self.subTest(qp_type=qp_type):
                a, b = self.pair(qp_type)
                self.assert_delivers(a, b)
                self.inject('error --status loc_prot_err --times 1', a)
                self.assert_status(a.post(Send(a.filled(8))), e.IBV_WC_LOC_PROT_ERR)
                self.assertEqual(a.state, SQE)
                a.move_to(RTS)
                self.assert_delivers(a, b)


class Receives(FaultCase):
    def test_the_sender_gets_the_matching_nak(self):
        for status, answer in (('loc_len_err', e.IBV_WC_REM_INV_REQ_ERR),
                               ('loc_prot_err', e.IBV_WC_REM_OP_ERR),
                               ('loc_qp_op_err', e.IBV_WC_REM_OP_ERR)):
            with self.subTest(status):
                a, b = self.pair()
                self.inject(f'error --status {status} --opcode recv --after 1', b)
                self.assert_delivers(a, b, 100 * KIB)
                self.assert_delivers(b, a)
                recv = b.expect(8)
                self.assert_status(a.post(Send(a.filled(8))), answer)
                self.assert_status(recv, status_of(status))
                self.assertEqual((a.state, b.state), (ERR, ERR))

    def test_a_length_error_does_not_stop_a_datagram_qp(self):
        a, b = self.pair(UD)
        self.inject('error --status loc_len_err --opcode recv --times 1', b)
        recv = b.expect(8)
        self.assert_done(a.post(Send(a.filled(8))))
        self.assert_status(recv, e.IBV_WC_LOC_LEN_ERR)
        self.assert_delivers(a, b)


class Choosing(FaultCase):
    RULE = 'error --status general_err'

    def is_hit(self, a, request):
        a.post(request)
        return next_completion(a.send_cq).status == e.IBV_WC_GENERAL_ERR

    def hits_a_write(self):
        a, b = self.pair()
        return self.is_hit(a, Write(a.filled(8), b.blank(8)))

    def test_qpn(self):
        a, _ = self.pair()
        self.inject(self.RULE, a)
        self.assertFalse(self.hits_a_write())
        self.assertTrue(self.is_hit(a, Send([])))

    def test_opcode(self):
        a, b = self.pair()
        self.inject(f'{self.RULE} --opcode read')
        self.assertFalse(self.is_hit(a, FetchAdd(a.blank(8), b.blank(8))))
        self.assertTrue(self.is_hit(a, Read(a.blank(8), b.blank(8))))

    def test_pid(self):
        other = self.enter(Child(lambda ready: os.read(os.pipe()[0], 1)))
        self.inject(f'{self.RULE} --pid {other.pid}')
        self.assertFalse(self.hits_a_write())
        self.inject(f'{self.RULE} --pid {os.getpid()}')
        self.assertTrue(self.hits_a_write())

    def test_peer(self):
        self.inject(f'{self.RULE} --peer {neighbour(self.far.device.ip)}')
        a, b = self.pair(UD)
        self.assert_delivers(a, b)
        self.assertFalse(self.hits_a_write())
        self.inject(f'{self.RULE} --peer {self.far.device.ip}')
        self.assertTrue(self.hits_a_write())
        self.assertTrue(self.is_hit(a, Send([])))

    def test_after_and_times_count_across_qps(self):
        self.inject(f'{self.RULE} --after 2 --times 2')
        self.assertEqual([self.hits_a_write() for _ in range(6)], [0, 0, 1, 1, 0, 0])

    def pattern(self, seed):
        a, _ = self.pair(UC)
        self.inject(f'{self.RULE} --probability 0.25 --seed {seed}', a)
        hit = []
        for number in range(40):
            if self.is_hit(a, Send([])):
                hit.append(number)
                a.move_to(RTS)
        return hit

    def test_a_seed_gives_the_same_faults_on_every_kernel_and_link(self):
        # Those whose SipHash-2-4, keyed with the seed, has its low word in the first quarter.
        self.assertEqual(self.pattern(7), [1, 8, 13, 16, 18, 19, 20, 21, 22, 27, 38])
        self.assertNotEqual(self.pattern(8), self.pattern(7))
