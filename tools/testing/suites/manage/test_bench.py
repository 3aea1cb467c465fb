# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`rivet bench`. No test asserts a speed, and most use a stand-in for perftest."""
import contextlib
import glob
import json
import os
import pathlib
import shutil
import signal
import subprocess
import tempfile
import unittest

from harness.guest import driver
from harness.guest.netns import Namespace
from lib.case import Case
from lib.env import DEADLINE, KERNEL, wait_for
from lib.net import SYS_NET, SYS_RDMA, Device, ip, run
from lib.process import NOBODY
from manage.observe import hw_counters, rivet, rivet_json, rivet_only

SUBJECTS = ('direct', 'wire', 'rxe')
RXE_KNOWS_NAMESPACES = KERNEL >= (7, 1)
TOOL = shutil.which('rivet')

# Stands in for both ends of perftest. The Nth client runs line N of the file `plan`, where $2 is
# the device. `say` prints a line of results with the figure where perftest has it.
STAND_IN = '''#!/bin/sh
cd "${0%/*}"
case $* in *127.0.0.1) ;; *) exec /bin/busybox nc -l -p 18515;; esac
size=$7
say() { case $size in 1048576) echo " $size 7 7 $1 7";; *) echo " $size 7 7 7 $1";; esac; }
hang() { : > hanging; exec sleep 100; }
/bin/busybox nc 127.0.0.1 18515 < /dev/null
read -r turn < turn
echo $((turn + 1)) > turn
{ while [ $((turn -= 1)) -ge 0 ]; do read -r step; done; } < plan
eval "$step"
'''


def processes():
    """Each live process of userspace, with its network namespace."""
    found = set()
    for pid in filter(str.isdigit, os.listdir('/proc')):
        with contextlib.suppress(OSError):
            found.add((pid, os.readlink(f'/proc/{pid}/exe'), os.readlink(f'/proc/{pid}/ns/net')))
    return found


# Processes of earlier tests may end at any time.
BYSTANDERS = processes()


def modules():
    return {line.split()[0] for line in pathlib.Path('/proc/modules').read_text().splitlines()}


def everything():
    return {*glob.glob(f'{SYS_RDMA}/*'), *glob.glob(f'{SYS_NET}/*'), *modules(),
            *processes() - BYSTANDERS,
            *glob.glob('/run/rivet'), *glob.glob('/run/rivet/*'), *glob.glob('/run/netns/*'),
            *pathlib.Path('/proc/mounts').read_text().splitlines()}


@rivet_only
class BenchCase(Case):
    def setUp(self):
        # A device of an earlier test can outlive its namespace for a moment.
        wait_for(lambda: not os.listdir(SYS_RDMA), 'earlier devices to go')

    def stand_in(self, *plan):
        """Returns a folder with a perftest whose clients do what the plan says."""
        folder = pathlib.Path(self.enter(tempfile.TemporaryDirectory()))
        for name in ('ib_send_lat', 'ib_write_bw'):
            (folder / name).write_text(STAND_IN)
            (folder / name).chmod(0o755)
        (folder / 'turn').write_text('1\n')
        (folder / 'plan').write_text('\n'.join(plan) + '\n')
        return folder

    def start(self, options, perftest=None, **popen):
        path = f'{perftest}:' * bool(perftest) + os.environ['PATH']
        child = self.enter(subprocess.Popen(
            [TOOL, 'bench', '--rounds=1', '--seconds=1', *options.split()], text=True,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            **{'env': os.environ | {'PATH': path}} | popen))
        self.addCleanup(child.kill)
        return child

    def start_hanging(self, options, **popen):
        perftest = self.stand_in('hang')
        child = self.start(f'--only=lat {options}', perftest, **popen)
        wait_for((perftest / 'hanging').exists, 'the client to start')
        return child

    def bench(self, options, perftest=None, status=0, **popen):
        """Runs the command, which must leave nothing behind. Returns its two outputs."""
        before = everything()
        child = self.start(options, perftest, **popen)
        out, err = child.communicate()
        self.assertIn(child.returncode, status if isinstance(status, tuple) else (status,), err)
        self.assertEqual(everything(), before)
        return out, err


class StockPerftest(BenchCase):
    time_limit = 300

    def report(self, options, subjects):
        """On a busy host perftest may fail to tell the time. Nothing else may fail."""
        # 5000 round trips would take long on an emulated wire, so this makes them 100.
        brief = pathlib.Path(self.enter(tempfile.TemporaryDirectory()), 'ib_send_lat')
        brief.write_text(f'#!/bin/bash\nexec {shutil.which(brief.name)} "${{@/#5000/100}}"\n')
        brief.chmod(0o755)
        report = json.loads(self.bench(f'--json {options}', brief.parent, status=(0, 1))[0])
        for subject in subjects:
            cells = [row[subject] for row in report['measures']]
            self.assertTrue(any(cell['median'] for cell in cells), cells)
            for cell in cells:
                self.assertEqual(list(cell), ['median', 'times_rxe', 'samples', 'error'])
                if cell['median']:
                    self.assertEqual((cell['samples'], cell['error']), ([cell['median']], None))
                else:
                    self.assertIn('only 0 or infinity', cell['error'])
        print('figures:', *(f'{row["name"]} {[row[it]["median"] for it in subjects]}'
                            for row in report['measures']))
        return report

    def test_every_column_has_figures_and_a_users_device_is_untouched(self):
        device = self.enter(Device())
        device.set_direct('cross-netns')

        def state():
            return (hw_counters(device), rivet_json('show', device.name),
                    (SYS_NET / device.netdev / 'statistics/tx_packets').read_text())

        # IPv6 would send router solicitations from the netdev at times of its own.
        pathlib.Path(f'/proc/sys/net/ipv6/conf/{device.netdev}/disable_ipv6').write_text('1')
        before = state()
        report = self.report('--only=lat,lists', SUBJECTS[:3 if RXE_KNOWS_NAMESPACES else 2])
        self.assertEqual(state(), before)

        rows, left_out = report.pop('measures'), report.pop('rxe_left_out')
        self.assertEqual([(row['name'], row['unit']) for row in rows],
                         [('lat', 'us'), ('lists', 'million/s')])
        self.assertIn(report.pop('cpu_model'), pathlib.Path('/proc/cpuinfo').read_text())
        self.assertEqual(report, {
            'version': run('rivet', '--version').split()[1], 'kernel': os.uname().release,
            'architecture': os.uname().machine, 'cpus': os.cpu_count(),
            'cpus_allowed': os.cpu_count(), 'virtual_machine': True, 'rounds': 1, 'seconds': 1})
        if RXE_KNOWS_NAMESPACES:
            self.assertIsNone(left_out)
        else:
            self.assertIn('needs UDP port 4791', left_out)
            self.assertEqual([row['rxe'] for row in rows], [None, None])

    @unittest.skipIf(RXE_KNOWS_NAMESPACES, 'this rxe works in any namespace')
    def test_an_old_rxe_is_measured_from_the_initial_namespace_only(self):
        self.report('--only=lat,bw', SUBJECTS)
        with Namespace() as other, other.entered():
            out, _ = self.bench('--only=lat', self.stand_in('say 1', 'say 1'))
        self.assertRegex(out, 'rxe is left out: .* initial network namespace, and this is another')


class Reports(BenchCase):
    """rxe is loaded already here, and so must stay."""

    @classmethod
    def setUpClass(cls):
        driver.load('rxe')
        cls.addClassCleanup(driver.unload, 'rxe')

    def test_the_table_has_medians_and_ratios_of_rounds_that_take_turns(self):
        self.enter(Device(driver='rxe'))

        def on(mode, figure):
            return f'case $(rivet show $2) in *" {mode} "*) say {figure};; esac'

        def on_rxe(figure):
            return f'case $2 in rxe_*) say {figure};; esac'

        out, err = self.bench('--only=lat --rounds=3', self.stand_in(
            on('on', 9), on('off', 10), on_rxe(40),
            'say 0.00', 'say inf', 'say -nan', on_rxe(900), on('on', 1),
            on_rxe(50), 'say 0', on('on', 2), on('off', 30)))
        self.assertRegex(out, r'\nib_send_lat, 2 B +us +2.00 +20.0 +50.0 +25.0 +2.50\n')
        self.assertIn('lat, wire: only 2 of 3 rounds', out)
        self.assertIn(f'Kernel:  {os.uname().release}', out)
        self.assertEqual(err, '')

    def test_a_failure_is_never_a_number_and_any_cpu_model_is_json(self):
        cpuinfo = self.enter(tempfile.NamedTemporaryFile(buffering=0))
        cpuinfo.write(b'model\t: 1\nmodel name\t: "a\\b" \x1b\xff\nflags\t: fpu\n')
        run('mount', '--bind', cpuinfo.name, '/proc/cpuinfo')
        self.addCleanup(run, 'umount', '/proc/cpuinfo')

        out, err = self.bench('--only=rate,bw --json', status=1, perftest=self.stand_in(
            'say 5; echo no luck >&2; exit 3', 'echo 64 9', 'say 5; kill $$',
            'say 0', 'say 0', 'say 0', 'say 8', 'say 2'))
        report = json.loads(out)
        self.assertEqual((report['cpu_model'], report['virtual_machine']),
                         ('"a\\b" \x1b\ufffd', False))
        rate, bw = report['measures']
        for cell, words in ((rate['direct'], 'status 3: no luck'), (rate['wire'], 'no result'),
                            (rate['rxe'], 'signal 15'), (bw['direct'], '0 or infinity')):
            self.assertIn(words, err)
            self.assertIn(words, cell.pop('error'))
            self.assertEqual(cell, {'median': None, 'times_rxe': None, 'samples': []})
        self.assertEqual(bw['wire'], {'median': 8, 'times_rxe': 4, 'samples': [8], 'error': None})

    def test_a_perftest_that_hangs_is_killed(self):
        out, err = self.bench('--only=bw --no-rxe --timeout=2', self.stand_in('hang', 'exit 1'), 1)
        self.assertIn('bw, direct: ib_write_bw did not end within 2 s', err)
        self.assertRegex(out, r'MiB/s +failed +failed +- +- +-\n')
        self.assertIn('rxe is left out: --no-rxe', out)


class Endings(BenchCase):
    def test_a_signal_leaves_nothing(self):
        before = everything()
        for number, options in ((signal.SIGINT, '--no-rxe'), (signal.SIGKILL, '')):
            with self.subTest(number.name):
                child = self.start_hanging(options, start_new_session=True, preexec_fn=(
                    lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)))
                self.assertEqual(len(os.listdir(SYS_RDMA)), 1 if options else 2)
                os.killpg(child.pid, number)
                self.assertEqual(child.wait(DEADLINE), -number)
                if number == signal.SIGKILL:
                    wait_for(lambda: everything() == before, 'the worker to clean up')
                self.assertEqual((child.stdout.read(), everything()), ('', before))

    def test_killing_the_worker_too_leaves_only_its_record(self):
        before = everything() | {'/run/rivet', '/run/rivet/bench'}
        child = self.start_hanging('--no-rxe')
        self.addCleanup(os.unlink, '/run/rivet/bench')
        worker, = (pid for pid, exe, _ in processes()
                   if exe == os.path.realpath(TOOL) and int(pid) != child.pid)
        os.kill(int(worker), signal.SIGKILL)
        self.assertEqual(child.wait(DEADLINE), 1)
        wait_for(lambda: everything() == before, 'perftest and the namespace to go')

    def without_rivet_and_dummy(self):
        """Unloads both, and teaches modprobe where rivet is."""
        rule = pathlib.Path('/etc/modprobe.d/rivet-test.conf')
        rule.write_text(f'install rivet insmod {os.environ["RIVET_TEST_KO"]}\n')
        self.addCleanup(rule.unlink)
        run('rmmod', 'rivet', 'dummy')
        self.addCleanup(driver.load, 'rivet')
        self.addCleanup(run, 'modprobe', 'dummy', 'numdummies=0')

    def test_the_last_of_two_runs_unloads_what_nobody_has_begun_to_use(self):
        self.without_rivet_and_dummy()
        before = everything()
        first, second = self.start_hanging('--no-rxe'), self.start_hanging('--no-rxe')
        self.assertEqual(len(os.listdir(SYS_RDMA)), 2)
        first.terminate()
        self.assertEqual(first.wait(DEADLINE), -signal.SIGTERM)
        self.assertEqual((len(os.listdir(SYS_RDMA)), second.poll()), (1, None))

        netns = f'bench{os.getpid()}'
        with contextlib.ExitStack() as stack:
            ip(f'netns add {netns}')
            stack.callback(ip, f'netns delete {netns}')
            run('ip', '-n', netns, 'link', 'add', 'mine', 'type', 'dummy')
            second.terminate()
            self.assertIn('now uses them: dummy\n', second.communicate(timeout=DEADLINE)[1])
            run('ip', '-n', netns, 'link', 'show', 'mine')
        # `ip netns` leaves a mount of its own.
        self.assertEqual({it for it in everything() ^ before if '/run/netns' not in it}, {'dummy'})


class Refusals(BenchCase):
    def assert_refuses(self, words, options='', **popen):
        out, err = self.bench(options, status=1, **popen)
        self.assertEqual(out, '')
        self.assertIn(words, err)

    def test_a_wrong_command_line(self):
        for words, line in (("not 'frob'", '--only=lat,frob'), ("not ''", '--only='),
                            ('--rounds must be', '--rounds=0'), ('--seconds must', '--seconds=x'),
                            ('--timeout must be more', '--timeout=2'), ('too many', 'rivet0')):
            done = rivet('bench', line)
            self.assertEqual((done.returncode, done.stdout), (2, ''))
            self.assertIn(words, done.stderr)

    def test_no_privilege(self):
        self.assert_refuses('sudo', user=NOBODY)

    def test_no_perftest(self):
        self.assert_refuses('Install the package perftest', env={'PATH': '/absent'})

    def test_no_provider(self):
        path, = glob.glob('/usr/lib/*/libibverbs/librivet-*')
        shutil.move(path, '/tmp/hidden')
        self.addCleanup(shutil.move, '/tmp/hidden', path)
        self.assert_refuses('make install-provider')
