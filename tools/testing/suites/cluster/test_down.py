# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`rivet cluster down` removes all that `up` has made, and nothing else."""
import os
import pathlib
import signal
import subprocess
import tempfile

from lib.case import Case
from lib.cluster import Cluster
from lib.env import wait_for
from lib.net import SYS_NET, SYS_RDMA, Device, ip, rdma, run
from manage.observe import rivet, rivet_only

FOLDER = pathlib.Path('/run/rivet-clusters/default')
KINDS = ((), ('--kernel',), ('--infiniband',))


def machine():
    """All that a cluster could leave behind. Zombies have no command line."""
    return dict(
        devices=sorted(os.listdir(SYS_RDMA)), netdevs=sorted(os.listdir(SYS_NET)),
        files=sorted(str(path) for path in pathlib.Path('/run').glob('**/*')
                     if path.name != 'rivet'),
        mounts=pathlib.Path('/proc/mounts').read_text(),
        managers=subprocess.run(['pgrep', '-f', 'opensm --config'], capture_output=True).stdout)


@rivet_only
class Down(Case):
    time_limit = 600
    maxDiff = None

    def setUp(self):
        self.enter(Device())
        self.enter(Cluster(1, '--infiniband'))
        self.before = machine()
        self.addCleanup(run, 'rivet', 'cluster', 'down')

    def assert_down_restores(self):
        run('rivet', 'cluster', 'down')
        self.assertEqual(machine(), self.before)

    def test_a_whole_cluster_goes_while_programs_run_in_it(self):
        for options in KINDS:
            run('rivet', 'cluster', 'up', '2', *options)
            with subprocess.Popen(['rivet', 'cluster', 'exec', 'host2', 'sh', '-c',
                                   'echo; read _; ls /sys/class/net'], stdin=subprocess.PIPE,
                                  stdout=subprocess.PIPE, text=True) as program:
                program.stdout.readline()
                self.assert_down_restores()
                self.assertEqual(program.communicate('\n')[0], 'lo\n')
        self.assert_down_restores()

    def interrupt(self, options, stage, number):
        """Stops `up` with a signal once a path exists. Returns whether that was in time."""
        with subprocess.Popen(['rivet', 'cluster', 'up', '4', *options],
                              stdout=subprocess.DEVNULL) as up:
            while up.poll() is None and not stage.exists():
                os.sched_yield()
            up.send_signal(number)
        return up.returncode != 0

    def test_it_cleans_up_after_an_up_that_was_killed(self):
        hits = 0
        for options in KINDS[1:]:
            for stage in (FOLDER, FOLDER / 'host2.net', SYS_RDMA / 'host1_0', SYS_RDMA / 'host4_0',
                          *[FOLDER / 'opensm.lock'] * ('--infiniband' in options)):
                hits += self.interrupt(options, stage, signal.SIGKILL)
                self.assert_down_restores()
        self.assertGreaterEqual(hits, 6)

    def test_a_cluster_that_has_not_come_up_says_so(self):
        self.assertTrue(self.interrupt(KINDS[2], SYS_RDMA / 'host1_0', signal.SIGKILL))
        self.assertIn('cluster down', rivet('cluster', 'exec', 'host1', 'true').stderr)
        self.assertIn('cluster down', rivet('cluster', 'up', 1).stderr)

    def test_up_undoes_itself_when_it_is_told_to_stop(self):
        self.assertTrue(self.interrupt(KINDS[2], SYS_RDMA / 'host2_0', signal.SIGTERM))
        self.assertEqual(machine(), self.before)

    def assert_up_fails(self, words, *options, **how):
        before, done = machine(), rivet('cluster', 'up', 3, *options, **how)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn(words, done.stderr)
        self.assertEqual(machine(), before)

    def test_up_undoes_itself_after_a_failure_and_spares_what_was_in_its_way(self):
        with Device(name='host3_0'):
            for options in KINDS:
                self.assert_up_fails('name', *options)
        self.assert_up_fails("cannot route this topology with 'ftree'", '--infiniband',
                             '--routing', 'ftree')

        ip('netns add host2')
        self.addCleanup(run, 'umount', '/run/netns')
        self.addCleanup(ip, 'netns delete host2')
        self.before = machine()
        self.assert_up_fails('called host2 already')
        self.assert_down_restores()

    def test_without_opensm_the_package_is_named(self):
        run('mount', '--bind', self.enter(tempfile.NamedTemporaryFile()).name, '/usr/sbin/opensm')
        self.addCleanup(run, 'umount', '/usr/sbin/opensm')
        self.assert_up_fails('package opensm', '--infiniband')

    def test_parts_that_somebody_has_replaced_stay(self):
        run('rivet', 'cluster', 'up', '3', '--infiniband')
        rdma('link delete host3_0')
        run('ip', 'netns', 'delete', 'host2')
        pathlib.Path('/run/netns/host2').touch()
        with Device(name='host3_0') as device:
            run('rivet', 'cluster', 'down')
            self.assertTrue(device.exists())
        os.unlink('/run/netns/host2')
        wait_for(lambda: machine() == self.before, 'the machine to be as before')

    def test_an_adapter_goes_with_its_hosts_namespace(self):
        run('rivet', 'cluster', 'up', '2', '--infiniband')
        run('ip', 'netns', 'delete', 'host2')
        wait_for(lambda: not (SYS_RDMA / 'host2_0').exists(), 'the adapter to go')
        self.assertTrue((SYS_RDMA / 'host1_0').exists())

    def test_a_damaged_record_removes_nothing(self):
        FOLDER.mkdir()
        (FOLDER / 'cluster.json').write_text('{}')
        self.assertIn('damaged', rivet('cluster', 'down').stderr)
        (FOLDER / 'cluster.json').unlink()
        self.assert_down_restores()
