# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What `rivet run` watches, what it exits with, and how it reports."""
import json
import os
import pathlib
import re
import shutil
import signal

from harness.guest.pace import stretched
from lib.env import wait_for
from lib.process import proc_bytes
from manage.observe import rivet, rivet_json
from run.case import FOUND, MISTAKES, TIMED_OUT, UNPRIVILEGED, RunCase, script


def shell(text):
    return ['sh', '-c', text.replace('WRONG', f'{MISTAKES} access-flags')]


class Statuses(RunCase):
    def test_the_commands_own_status_comes_first(self):
        for text, status, errors in (('true', 0, 0), ('exit 3', 3, 0), ('WRONG', FOUND, 1),
                                     ('WRONG; exit 3', 3, 1), ('WRONG; kill -SEGV $$', 139, 1),
                                     ('WRONG; kill -KILL $$', 137, 1)):
            outcome = self.watch(shell(text))
            self.assertEqual((outcome.status, outcome.report['errors']), (status, errors), text)

    def test_a_command_that_cannot_run(self):
        self.assertEqual(self.watch(['/no/such/program']).status, 127)
        self.assertEqual(self.watch(['/etc/passwd']).status, 126)

    def test_warnings_fail_only_on_request(self):
        self.assertEqual(self.mistake('small-cq').status, 0)
        self.assertEqual(self.mistake('small-cq', '--fail-on-warnings').status, FOUND)

    def test_checks_are_turned_off_by_name(self):
        self.assert_passes(self.mistake('access-flags', '--disable', 'stalled, access-flags'))
        done = rivet('run', '--disable', 'acess-flags', '--', 'true')
        self.assertEqual(done.returncode, 2)
        self.assertIn("no check 'acess-flags'", done.stderr)

    def test_a_timeout_kills_even_grandchildren_that_ignore_it(self):
        outcome = self.watch(shell('trap "" TERM; setsid sleep 500 & echo $!; wait'),
                             '--timeout', f'{stretched(2)}s')
        self.assertEqual(outcome.status, TIMED_OUT)
        self.assertFalse(pathlib.Path('/proc', outcome.stdout.strip()).exists())

    def test_a_signal_reaches_the_command_and_the_stall_is_reported(self):
        child = self.start('rivet', 'run', '--', MISTAKES, 'timeout')
        wait_for(lambda: 'been stalled' in rivet('why').stdout, 'the stall')
        child.terminate()
        self.assertIn('error: stalled', child.communicate()[1])
        self.assertEqual(child.returncode, 128 + signal.SIGTERM)

    def test_a_program_that_is_killed_keeps_its_stall(self):
        outcome = self.watch(shell(
            f'{MISTAKES} timeout & until rivet why | grep -q "been stalled"; do :; done; '
            'kill -9 $!; wait'))
        self.assert_finds(outcome, 'stalled', 'no receive')

    def test_a_region_that_the_exit_takes_before_its_qp_is_no_mistake(self):
        """The newest object goes first. While the next ones go, some of the sends are retried."""
        outcome = self.watch(script('''
senders = [pair()[0] for _ in range(16)]
for _ in range(200):
    Endpoint(adapter, RC)
source = adapter.filled(8)
for sender in senders:
    sender.post(Send(source))
    time.sleep(0.008)
time.sleep(0.2)
'''))
        self.assertEqual(set(outcome.checks()), {'stalled'}, outcome.text)
        self.assertEqual([it['finding'] for it in rivet_json('why')], ['stalled'] * 16)


class Scope(RunCase):
    def test_children_and_orphans_are_watched_without_their_environment(self):
        flag = self.folder / 'flag'
        self.assert_finds(self.watch(shell(
            f'(setsid sh -c "sleep 1; env -i WRONG; touch {flag}" &); '
            f'until [ -e {flag} ]; do sleep 0.2; done'), **UNPRIVILEGED), 'access-flags')

    def test_two_runs_at_once_see_only_their_own_work(self):
        runs = {name: self.start('rivet', 'run', '--json', '--', *shell(
            f'echo; read go; {MISTAKES} {name}; echo; read go; true'))
            for name in ('stalled', 'bad-memory')}
        for _ in range(2):
            for child in runs.values():
                child.stdout.readline()
            self.start(MISTAKES, 'wrong-key').wait()
            for child in runs.values():
                print(file=child.stdin, flush=True)
        for name, child in runs.items():
            findings = json.loads(child.communicate()[1])['findings']
            self.assertEqual([it['check'] for it in findings if it['severity'] == 'error'], [name])

    def test_the_innermost_run_gets_the_findings(self):
        outcome = self.watch(shell('rivet run -- WRONG'))
        self.assertEqual((outcome.status, outcome.checks()), (FOUND, []))
        self.assertEqual(outcome.text.count('error: access-flags'), 1)

    def test_a_program_that_gains_a_privilege_is_not_watched(self):
        program = shutil.copy(MISTAKES, self.folder)
        os.chmod(program, 0o4755)
        outcome = self.watch([program, 'access-flags'], **UNPRIVILEGED)
        self.assertEqual([it['check'] for it in outcome.findings], ['unwatched'])

    def test_a_program_that_cannot_be_read_is_not_watched(self):
        program = shutil.copy(MISTAKES, self.folder)
        os.chmod(program, 0o711)
        outcome = self.watch([program, 'access-flags'], **UNPRIVILEGED)
        self.assertEqual([it['check'] for it in outcome.findings], ['unwatched'])

    def test_a_program_goes_on_when_its_run_is_killed(self):
        child = self.start('rivet', 'run', '-v', '--', *script('''
print(flush=True)
input()
for _ in range(3000):
    a.query()
print(done(a.post(Write(a.filled(8), b.blank(8)))).status)
'''))
        child.stdout.readline()
        child.kill()
        self.assertEqual(child.communicate('\n')[0], '0\n')


class Reports(RunCase):
    def test_the_text(self):
        self.assertRegex(self.mistake('source-changed', '--disable', 'portability').text, ''.join((
            r'^rivet: error: source-changed in ibv_post_send\n',
            rf'    \d\d:\d\d:\d\d\.\d+, mistakes \(pid \d+\), {self.device.name}, ',
            r'QP \d+, wr_id 0x1\n',
            r'    The source of a write of 64 bytes changed before its completion was polled\.\n',
            r'    Rule: .*\n',
            r'(        #\d \w+ at \S+:\d+\n)+',
            r'(.*\n)*rivet: 1 error, 0 warnings\n$')))

    def test_repeats_are_folded(self):
        outcome = self.watch(shell('WRONG; WRONG; WRONG'))
        self.assertEqual(self.assert_finds(outcome, 'access-flags')['count'], 3)
        self.assertIn('was found 3 times', outcome.text)

    def test_a_name_stays_text(self):
        program = shutil.copy(MISTAKES, os.fsdecode(bytes(self.folder) + b'/a"\x1b[2J\xff\n'))
        outcome = self.watch([program, 'access-flags'], '--trace', self.folder / 'trace')
        self.assertEqual(outcome.only('access-flags')['process'], 'a"\x1b[2J\ufffd\n')
        self.assertNotIn('\x1b', outcome.text)
        json.loads((self.folder / 'trace').read_text())

    def test_control_calls_are_printed_with_their_arguments(self):
        text = self.mistake('missing-attribute', '-v').text
        self.assertEqual(re.findall(r'(?m)^\[pid \d+\] \S+ (\w+)\(', text)[-4:], [
            'ibv_create_cq', 'ibv_create_qp', 'ibv_modify_qp', 'ibv_modify_qp'])
        self.assertRegex(text, r'qp_state=RTR, path_mtu=3, .*IBV_QP_DEST_QPN\) = EINVAL\n')

    def test_a_file_that_cannot_be_written_fails_the_run(self):
        for option in ('--json=/dev/full', '--pcap=/dev/full', '--trace=/no/such/folder'):
            done = rivet('run', option, '--', 'true')
            self.assertEqual(done.returncode, 1, option)
            self.assertIn(option.partition('=')[2], done.stderr)

    def test_memory_does_not_grow_with_the_work(self):
        child = self.start('rivet', 'run', '--', *script('''
import os
source, target = a.filled(8), b.blank(8)
while True:
    for _ in range(500):
        done(a.post(Write(source, target)))
        with refusal():
            a.move_to(INIT)
    print(os.getpid(), flush=True)
    input()
'''))
        sizes = []
        for _ in range(4):
            pids = child.pid, int(child.stdout.readline())
            sizes.append(sum(proc_bytes(f'/proc/{pid}/status', 'VmData') for pid in pids))
            print(file=child.stdin, flush=True)
        child.terminate()
        self.assertLessEqual(sizes[-1], sizes[1])
