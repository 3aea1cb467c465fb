# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The actions that play a bad network: drop, rnr, delay, rate and corrupt."""
import time
import unittest

import pyverbs.enums as e

from faults.case import FaultCase
from lib.case import next_completion
from lib.endpoint import ERR, RESET, RTS, UC, UD, connect
from lib.env import LINK
from lib.memory import KIB, MIB, data_of
from lib.net import run, tc
from lib.process import wait_for_idle_machine
from lib.work import FetchAdd, Read, Recv, Send, Write
from manage.observe import finding, hw_counters

TIMEOUT, TIMEOUT_SECONDS = 14, 0.067


class NetworkCase(FaultCase):
    def seconds_for(self, a, *requests):
        start = time.monotonic()
        self.assert_done(*a.post_all(requests))
        return time.monotonic() - start


class Drop(NetworkCase):
    def test_each_loss_costs_a_timeout_and_a_retry(self):
        a, b = self.pair(timeout=TIMEOUT + 2, retry_cnt=3)
        source, target = a.filled(200 * KIB), b.blank(200 * KIB)
        self.inject('drop --after 2 --times 3', a)
        before = hw_counters(self.device)['local_ack_timeout_err']
        self.assertGreater(self.seconds_for(a, Write(source, target)), 3 * 4 * TIMEOUT_SECONDS)
        self.assert_data(target.data, source.data)
        self.assertGreaterEqual(hw_counters(self.device)['local_ack_timeout_err'] - before, 3)

    def test_one_loss_too_many_fails_the_request_where_it_was(self):
        a, b = self.pair(timeout=TIMEOUT + 2, retry_cnt=2)
        source, target = a.filled(200 * KIB), b.blank(200 * KIB)
        rule = self.inject('drop --after 2', a)
        write, later = a.post_all([Write(source, target), Send([])])
        self.assert_status(write, e.IBV_WC_RETRY_EXC_ERR)
        self.assert_flushed(later)
        self.assert_data(target[:128 * KIB].data, source[:128 * KIB].data)
        self.assert_blank(target[128 * KIB:])
        self.assertEqual((a.state, b.state, self.counts()), (ERR, RTS, [(5, 3)]))
        self.assert_explains(a, f'its loss was injected by rule {rule}')

    def test_a_read_is_one_segment(self):
        a, b = self.pair()
        self.inject('drop --after 1', a)
        self.assert_done(a.post(Read(a.blank(MIB), b.filled(MIB))))
        self.assertEqual(self.counts(), [(1, 0)])

    def test_without_a_timeout_it_waits_until_the_rule_goes(self):
        a, b = self.pair(timeout=0)
        self.inject('drop', a)
        recv, send = b.expect(8), a.post(Send(a.filled(8)))
        self.assert_explains(a, 'With a timeout of 0 it waits for ever')
        self.assert_empty(a.send_cq, b.recv_cq)
        self.clear()
        self.assert_done(send)
        self.assert_received(recv, send)

    def test_an_unreliable_message_is_lost_without_a_word(self):
        for qp_type, size, rule in ((UC, 200 * KIB, 'drop --after 1'), (UD, 100, 'drop'),
                                    (UC, 100, 'rnr')):
            with self.subTest(qp_type=qp_type, rule=rule):
                a, b = self.pair(qp_type)
                self.inject(f'{rule} --times 1', a)
                recv = b.expect(size)
                self.assert_done(a.post(Send(a.filled(size))))
                self.assert_empty(b.recv_cq)
                self.assertEqual(finding(a)['finding'], 'losing')
                self.assert_received(recv, a.post(Send(a.filled(size))))


class ReceiverNotReady(NetworkCase):
    def check(self, times, at_receiver):
        a, b = self.pair(rnr_retry=2, min_rnr_timer=22)
        self.inject(f'rnr --times {times} {"--opcode recv" * at_receiver}',
                    b if at_receiver else a)
        self.assert_done(a.post(Write(a.filled(8), b.blank(8))))
        return a, b.expect(100 * KIB), Send(a.filled(100 * KIB))

    def test_within_the_retries_it_only_waits(self):
        for at_receiver in (False, True):
            with self.subTest(at_receiver=at_receiver):
                a, recv, send = self.check(2, at_receiver)
                self.assertGreater(self.seconds_for(a, send), 2 * 0.02)
                self.assert_received(recv, send)

    def test_beyond_them_it_fails(self):
        for at_receiver in (False, True):
            with self.subTest(at_receiver=at_receiver):
                a, recv, send = self.check(3, at_receiver)
                self.assert_status(a.post(send), e.IBV_WC_RNR_RETRY_EXC_ERR)
                self.assert_blank(*recv.spans)

    @unittest.skipUnless(LINK == 'wire', 'only packets can be late')
    def test_late_answers_use_up_no_hits(self):
        """A probe would look like a try to the receiver, and is none for the sender."""
        a, recv, send = self.check(3, at_receiver=True)
        tc(f'qdisc add dev {self.device.netdev} root netem delay 300ms')
        self.addCleanup(tc, f'qdisc del dev {self.device.netdev} root')
        self.assert_status(a.post(send), e.IBV_WC_RNR_RETRY_EXC_ERR)
        self.assert_blank(*recv.spans)

    def test_endless_retries_take_no_cpu(self):
        a, b = self.pair(min_rnr_timer=1)
        self.inject('rnr', a)
        recv, send = b.expect(8), a.post(Send(a.filled(8)))
        self.assert_explains(a, 'it tries for ever')
        wait_for_idle_machine()
        self.clear()
        self.assert_received(recv, send)


class Delay(NetworkCase):
    def test_it_spends_no_retry(self):
        a, b = self.pair(timeout=TIMEOUT + 3, retry_cnt=0)
        self.inject('delay --time 0.7s', a)
        source, target = a.filled(100 * KIB), b.blank(100 * KIB)
        self.assertGreater(self.seconds_for(a, Write(source, target)), 2 * 0.7)
        self.assert_data(target.data, source.data)

    def held(self):
        a, b = self.pair()
        rule = self.inject('delay --time 3600s --times 1', a)
        return a, b, rule, b.expect(8), a.post(Send(a.filled(8)))

    def test_it_holds_up_no_other_qp_and_ends_with_its_rule(self):
        a, b, rule, recv, send = self.held()
        self.assert_explains(a, f'Its send of 8 bytes waits: rule {rule} holds it back')
        self.assert_delivers(b, a)
        self.assert_empty(a.send_cq, b.recv_cq)
        run('rivet', 'fault', 'del', self.device.name, str(rule))
        self.assert_done(send)
        self.assert_received(recv, send)

    def test_of_two_holds_each_ends_with_its_own_rule(self):
        for long_first in (True, False):
            a, b = self.pair()
            times = ('3600s', '1ms') if long_first else ('1ms', '3600s')
            rules = {time: self.inject(f'delay --time {time}', a) for time in times}
            recv, send = b.expect(8), a.post(Send(a.filled(8)))
            run('rivet', 'fault', 'del', self.device.name, str(rules['1ms']))
            self.assert_explains(a, f'rule {rules["3600s"]} holds it back')
            self.inject('delay --time 1ms', a)
            run('rivet', 'fault', 'del', self.device.name, str(rules['3600s']))
            self.assert_received(recv, send)

    def test_a_rule_that_goes_meanwhile_has_no_effect(self):
        a, b, delay, recv, send = self.held()
        for rule in (self.inject('error --status general_err', a), delay):
            run('rivet', 'fault', 'del', self.device.name, str(rule))
        self.assert_done(send)
        self.assert_received(recv, send)

    def test_what_is_held_can_be_flushed_reset_and_destroyed(self):
        a, _, _, _, send = self.held()
        a.move_to(ERR)
        self.assert_flushed(send)

        a, b, *_ = self.held()
        for endpoint in (a, b):
            endpoint.move_to(RESET)
        self.assert_delivers(*connect(a, b))

        a, b, *_ = self.held()
        a.destroy()
        self.clear()
        self.assert_empty(b.recv_cq)


class Rate(NetworkCase):
    def test_the_qps_of_a_rule_share_one_link(self):
        (a, b), (c, d) = self.pair(), self.pair()
        self.inject('rate --limit 2MiB/s')
        write, read = Write(a.filled(MIB), b.blank(MIB)), Read(c.blank(MIB), d.filled(MIB))
        start = time.monotonic()
        self.assert_done(a.post(write), c.post(read))
        self.assertGreater(time.monotonic() - start, 0.99)
        for request in (write, read):
            self.assert_data(request.remote.data, data_of(request.spans))

    def test_a_long_read_neither_takes_the_link_nor_keeps_it(self):
        (a, b), (c, d) = self.pair(), self.pair()
        self.inject('rate --limit 128KiB/s')
        read = a.post(Read(a.blank(64 * MIB), b.blank(64 * MIB)))
        self.assert_delivers(c, d)
        a.move_to(ERR)
        self.assert_flushed(read)
        self.assert_delivers(c, d)

    def test_a_long_message_trickles_in(self):
        a, b = self.pair()
        self.inject('rate --limit 8bit --after 1', a)
        source, target = a.filled(MIB), b.blank(MIB)
        write = a.post(Write(source, target))
        finding(a)
        self.assert_data(target[:64 * KIB].data, source[:64 * KIB].data)
        self.assert_blank(target[64 * KIB:])
        self.clear()
        self.assert_done(write)


def differences(one, other):
    return [at for at in range(0, len(one), 256) if one[at:at + 256] != other[at:at + 256]
            for at in range(at, min(at + 256, len(one))) if one[at] != other[at]]


class Corrupt(NetworkCase):
    def test_one_byte_of_each_message_changes_and_nobody_is_told(self):
        a, b = self.pair()
        self.inject('corrupt', a)
        for size in (1, 2, 64, 5000, 200 * KIB):
            source, copy = a.filled(size), a.blank(size)
            inbox, target = b.blank(size), b.blank(size)
            message, parts = source.data, [source[:size // 3], source[size // 3:]]
            recv = b.post(Recv(inbox))
            self.assert_done(*a.post_all([Send(parts, inline=size <= 64), Write(parts, target),
                                          Read(copy, target)]))
            self.assertEqual(self.assert_status(recv, e.IBV_WC_SUCCESS).byte_len, size)
            self.assertEqual([len(differences(one.data, other)) for one, other in (
                (source, message), (inbox, message), (target, message), (copy, target.data))],
                [0, 1, 1, 1], size)

    def test_an_atomic_runs_rightly_and_returns_a_wrong_value(self):
        a, b = self.pair()
        self.inject('corrupt', a)
        word, result = b.blank(8), a.blank(8)
        before = word.data, word.value
        self.assert_done(a.post(FetchAdd(result, word)))
        self.assertEqual((word.value, len(differences(result.data, before[0]))),
                         (before[1] + 1, 1))

    def spoilt_bytes(self, seed):
        a, b = self.pair(UD)
        self.inject(f'corrupt --seed {seed}', a)
        source, places = a.filled(1000), []
        for _ in range(5):
            inbox, = b.expect(1000).spans
            a.post(Send(source))
            next_completion(b.recv_cq)
            places += differences(inbox[b.header_size:].data, source.data)
        return places

    def test_the_seed_chooses_the_byte(self):
        self.assertEqual(len(set(self.spoilt_bytes(1))), 5)
        self.assertEqual(self.spoilt_bytes(1), self.spoilt_bytes(1))
        self.assertNotEqual(self.spoilt_bytes(1), self.spoilt_bytes(2))
