# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Fault rules for one run, and rules that select by process, port and time."""
import subprocess
import time

from faults.case import add_rule, clear_rules
from harness.guest.pace import stretched
from lib.env import wait_for
from manage.observe import BIN, rivet, rivet_json
from run.case import MISTAKES, UNPRIVILEGED, RunCase, script


class ForOneRun(RunCase):
    def test_a_rule_hits_only_the_command_and_goes_with_it(self):
        child = self.start('rivet', 'run', '--fault', 'fail create_cq', '--', 'sh', '-c',
                           f'echo; read go; {MISTAKES} small-cq')
        child.stdout.readline()
        self.assertEqual(len(rivet_json('fault', 'list')), 1)
        self.assertEqual(self.start(MISTAKES, 'small-cq').wait(), 0)
        self.assert_passes(self.mistake('small-cq'))
        self.assertIn('error: injected-fault in ibv_create_cq', child.communicate('\n')[1])
        self.assertEqual(rivet_json('fault', 'list'), [])

    def test_a_rule_goes_when_the_tool_is_killed(self):
        child = self.start('rivet', 'run', '--fault', 'drop', '--', 'sh', '-c', 'echo; read go')
        child.stdout.readline()
        child.kill()
        wait_for(lambda: not rivet_json('fault', 'list'), 'the rule to go')

    def test_it_needs_a_privilege_and_a_right_rule(self):
        for rule, how, words in (('drop', UNPRIVILEGED, 'root'), ('dorp', {}, 'dorp')):
            done = rivet('run', '--fault', rule, '--', 'echo', 'ran', **how)
            self.assertEqual((done.stdout, bool(done.returncode)), ('', True))
            self.assertIn(words, done.stderr)

    def test_an_injected_status(self):
        outcome = self.mistake('wrong-key', '--fault', 'error --status rem_op_err', fixed=True)
        self.assertEqual({(it['check'], it['wr_id']) for it in outcome.findings},
                         {('injected-fault', '0x1'), ('injected-fault', None)}, 'both ends')

    def test_corruption(self):
        self.assert_finds(self.mistake('wrong-key', '--fault', 'corrupt', fixed=True),
                          'injected-fault', 'had a byte changed')

    def test_a_program_that_recovers_passes_if_the_check_is_off(self):
        outcome = self.watch([BIN / 'reconnect', self.device.ip], '--disable', 'injected-fault',
                             '--fault', 'error --status retry_exc_err --after 30 --times 1')
        self.assert_passes(outcome)
        self.assertIn('after 2 connections', outcome.stdout)

    def test_a_post_fails(self):
        outcome = self.watch(script('''
for _ in range(3):
    with refusal():
        print(done(a.post(Write(a.filled(8), b.blank(8)))).status, end=' ')
    with refusal():
        b.expect(8)
        print('received', end=' ')
'''), '--fault', 'fail post_send --after 1 --times 1', '--fault', 'fail post_recv --after 2')
        self.assertEqual(outcome.stdout, '0 received received 0 ')
        self.assertEqual([(it['call'], it['errno']) for it in outcome.findings
                          if it['check'] == 'injected-fault'],
                         [('ibv_post_send', 'ENOMEM'), ('ibv_post_recv', 'ENOMEM')])

    def test_a_connect_is_rejected(self):
        self.assert_finds(self.mistake('connect-rejected', '--fault', 'fail connect', fixed=True),
                          'injected-fault', 'port 7471 was rejected')

    def test_a_connect_gets_no_answer(self):
        outcome = self.mistake('connect-rejected', '--timeout', stretched(8), '--fault',
                               'fail connect --errno ETIMEDOUT', fixed=True)
        self.assertIn('got no answer', outcome.only('injected-fault')['message'])


class Selectors(RunCase):
    def hits(self, rule, *command):
        clear_rules(self.device)
        add_rule(self.device, rule)
        subprocess.run(command, capture_output=True)
        return rivet_json('fault', 'list')[0]['hits']

    def test_by_the_name_of_the_process(self):
        for action in ('fail alloc_pd', 'fail post_send', 'error --status rem_op_err'):
            for name, hits in (('mistakes', 1), ('mistake', 0)):
                self.assertEqual(self.hits(f'{action} --process {name}', MISTAKES, 'wrong-key',
                                           '--fixed'), hits, action)

    def test_by_rdma_cm_port(self):
        for action in ('fail connect', 'error --status rem_op_err'):
            for port, hits in ((7471, 1), (7472, 0)):
                self.assertEqual(self.hits(f'{action} --port {port}', BIN / 'early_reuse',
                                           self.device.ip), hits, action)

    def test_for_a_duration(self):
        self.assertEqual(self.hits('fail alloc_pd --duration 10min', MISTAKES, 'small-cq'), 1)
        clear_rules(self.device)
        add_rule(self.device, 'fail alloc_pd --duration 100ms')
        time.sleep(0.2)
        self.assertEqual(self.start(MISTAKES, 'small-cq').wait(), 0)
