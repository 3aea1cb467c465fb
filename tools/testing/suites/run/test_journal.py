# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What `rivet why` keeps of programs that nobody watched, and that have gone."""
import datetime
import time

from faults.case import add_rule
from lib.env import wait_for
from manage.observe import rivet, rivet_json
from run.case import FOUND, MISTAKES, RunCase


class Journal(RunCase):
    def make(self, *arguments):
        child = self.start(MISTAKES, *arguments)
        child.wait()
        return child.pid

    def assert_kept(self, pid, kind, words):
        found, = rivet_json('why', '--pid', pid)
        self.assertEqual((found['finding'], found['owner'], found['current']),
                         (kind, 'mistakes', False))
        self.assertIn(words, found['explanation'])

    def test_refused_verbs(self):
        for name, words in (('missing-attribute', 'lacks IBV_QP_MIN_RNR_TIMER'),
                            ('bad-address', 'RoCE needs a GRH'),
                            ('access-flags', 'needs IBV_ACCESS_LOCAL_WRITE'),
                            ('in-use', 'ibv_destroy_cq failed with EBUSY')):
            self.assert_kept(self.make(name), 'refused', words)

    def test_a_rejected_connect(self):
        self.assert_kept(self.make('connect-rejected'), 'unconnected', 'nobody listens')

    def test_a_connect_across_a_cut_link(self):
        add_rule(self.device, 'drop --qpn 1')
        child = self.start(MISTAKES, 'connect-rejected', '--fixed')
        wait_for(lambda: 'got no answer' in rivet('why').stdout, 'a repeated request')
        child.kill()
        child.wait()
        self.assertIn('port 7471 got no answer', rivet('why', '--pid', child.pid).stdout)

    def test_hits_of_rules(self):
        add_rule(self.device, 'corrupt --times 1')
        self.assert_kept(self.make('wrong-key', '--fixed'), 'injected', 'had a byte changed')
        add_rule(self.device, 'fail create_cq')
        self.assert_kept(self.make('small-cq'), 'injected', 'injected by rule 2')

    def test_the_stall_of_a_program_that_was_killed(self):
        child = self.start(MISTAKES, 'timeout')
        wait_for(lambda: rivet_json('why'), 'the stall')
        child.kill()
        child.wait()
        self.assert_kept(child.pid, 'stalled', 'the peer has posted no receive')

    def test_clock_times_and_since(self):
        self.make('bad-argument')
        between = datetime.datetime.now().astimezone()
        pid = self.make('access-flags')
        first, second = (datetime.datetime.fromisoformat(it['time']) for it in rivet_json('why'))
        self.assertTrue(first < between < second)
        self.assertIn(f'at {second:%H:%M}', rivet('why').stdout)
        self.assertEqual(len(rivet_json('why', '--since', '10min')), 2)
        self.assertEqual(rivet_json('why', '--since', '1us'), [])
        self.assertEqual([it['pid'] for it in rivet_json('why', '--since', between.isoformat())],
                         [pid])

    def test_each_kind_of_event_has_its_time_and_age(self):
        before = time.time_ns()
        self.make('access-flags')
        self.make('connect-rejected')
        add_rule(self.device, 'fail create_cq')
        self.make('small-cq')
        made = time.time_ns()
        events = rivet_json('why')
        listed = time.time_ns()
        self.assertEqual([it['finding'] for it in events], ['refused', 'unconnected', 'injected'])
        for it in events:
            self.assertTrue(before < it['time_ns'] < made < it['time_ns'] + it['age_ns'] < listed,
                            (before, made, listed, it))

    def test_the_exit_status_on_request(self):
        self.make('access-flags', '--fixed')
        self.assertEqual(rivet('why', '--exit-code').returncode, 0)
        self.make('access-flags')
        self.assertEqual([rivet('why', *option).returncode for option in ((), ('--exit-code',))],
                         [0, FOUND])
