# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Whole programs under faults: the manual's examples, and a kernel consumer."""
import subprocess
import unittest

from faults.case import add_rule
from kernel.consumer import Consumer
from lib.env import LINK
from manage.observe import BIN, DeviceCase, rivet_json


class Examples(DeviceCase):
    def example(self, name, *options):
        done = subprocess.run([BIN / name, self.device.ip, *options], text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return done.returncode, done.stdout

    def test_reconnect(self):
        add_rule(self.device, 'error --status retry_exc_err --after 30 --times 1')
        add_rule(self.device, 'fail create_qp --after 2 --times 1')
        self.assertEqual(self.example('reconnect'), (0, (
            'block 30: transport retry counter exceeded\n'
            'cannot connect; trying again\n'
            'the copy is whole, after 2 connections\n')))

    def test_its_own_check_finds_corruption(self):
        add_rule(self.device, 'corrupt --times 1')
        self.assertEqual(self.example('reconnect'), (1, 'reconnect: the copy differs\n'))

    @unittest.skipIf(LINK == 'wire', 'packets take time, and so expose a missing fence')
    def test_the_wrong_programs_pass_by_default(self):
        for name in ('early_reuse', 'missing_fence', 'early_reply', 'too_many_reads',
                     'polled_flag'):
            self.assertEqual(self.example(name)[0], 0, name)

    def assert_exposed_until_fixed(self, name, says):
        add_rule(self.device, 'strict --time 1s')
        self.assertEqual(self.example(name), (1, says + '\n'))
        self.assertEqual(self.example(name, '--fixed')[0], 0)

    def test_strict_exposes_a_buffer_that_is_reused_early(self):
        self.assert_exposed_until_fixed('early_reuse', 'sent "first", and the peer got "second"')

    def test_strict_exposes_a_missing_fence(self):
        self.assert_exposed_until_fixed('missing_fence', 'read "fresh", and passed on "stale"')

    def test_strict_exposes_a_completion_that_is_taken_for_granted(self):
        self.assert_exposed_until_fixed('early_reply',
                                        'the reply is here, and the request is under way')

    @unittest.skipIf(LINK == 'wire', 'a rule has one request under way there')
    def test_strict_exposes_too_many_reads(self):
        self.assert_exposed_until_fixed('too_many_reads', 'read 3: remote invalid request error')

    def test_strict_exposes_a_flag_that_is_polled_in_a_relaxed_region(self):
        self.assert_exposed_until_fixed('polled_flag', 'the flag is set, and the text is "stale"')


class KernelConsumer(DeviceCase):
    def consume(self, case):
        with Consumer(self.device, case):
            pass

    def test_a_right_one_passes_under_every_rule_that_loses_nothing(self):
        for rule in ('strict', 'delay --time 1ms', 'rate --limit 1gbit', 'drop --times 1',
                     'rnr --times 2'):
            add_rule(self.device, rule)
        for case in ('transfers_by_cm', 'atomics', 'fast_key_has_a_lifetime', 'drain_rc'):
            self.consume(case)
        self.assertTrue(all(rule['hits'] for rule in rivet_json('fault', 'list')))

    def test_it_gets_the_injected_status(self):
        add_rule(self.device, 'error --status rem_op_err')
        with self.assertRaisesRegex(AssertionError, r'is 11\b'):
            self.consume('transfers_by_hand')

    def test_a_verb_fails_in_atomic_context(self):
        add_rule(self.device, 'fail create_ah --errno EREMOTEIO')
        with self.assertRaisesRegex(AssertionError, '-121|EREMOTEIO'):
            self.consume('datagram_in_atomic_context')
