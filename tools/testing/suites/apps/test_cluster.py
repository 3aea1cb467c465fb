# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Applications on the hosts of a cluster."""
import os
import pathlib
import subprocess
import tempfile

from apps.case import MPI_JOB, MPI_ON_LIBFABRIC, MPI_ON_UCX, SIZE, fio, moved
from harness.guest import storage
from lib.case import Case
from lib.cluster import Cluster
from lib.env import LINK, wait_for
from lib.memory import MIB
from manage.observe import BIN, rivet_only

SECONDS = 400


class FourHosts:
    time_limit = 600

    def setUp(self):
        self.cluster = self.enter(Cluster(4, *self.options))
        self.folder = pathlib.Path(self.enter(tempfile.TemporaryDirectory()))

    def assert_each_has_received(self, size):
        for member in self.cluster.members:
            self.assertGreaterEqual(moved(member), size, member.name)

    def mpi(self, *options):
        (self.folder / 'hosts').write_text(self.cluster.tell('hostfile'))
        output = self.cluster.members[0].run(
            'timeout', SECONDS, 'mpirun', '--allow-run-as-root', '--bind-to', 'none', '--hostfile',
            self.folder / 'hosts', *options, *MPI_JOB)
        self.assertIn('4 ranks agree', output)
        self.assert_each_has_received(3 * MIB)

    def test_open_mpi_on_ucx(self):
        """UCX may use shared memory too, and must not take it for a way between hosts."""
        self.mpi(*MPI_ON_UCX[:-1], 'UCX_TLS=rc_verbs,ud_verbs,sm,self')

    def test_open_mpi_on_libfabric(self):
        self.mpi(*MPI_ON_LIBFABRIC)

    def test_gloo(self):
        ranks = [subprocess.Popen(member.command('timeout', SECONDS, BIN / 'gloo_allreduce',
                                                 member.name, member.gid_index, self.folder, rank),
                                  stdout=subprocess.PIPE, text=True)
                 for rank, member in enumerate(self.cluster.members)]
        self.assertEqual([rank.communicate()[0] for rank in ranks],
                         [f'rank {rank} has the right sums\n' for rank in range(4)])
        self.assert_each_has_received(MIB)


@rivet_only
class Ethernet(FourHosts, Case):
    options = ('--wire',) * (LINK == 'wire')


@rivet_only
class InfiniBand(FourHosts, Case):
    options = ('--infiniband', '--topology', 'fat-tree:2,2')


@rivet_only
class Nvme(Case):
    time_limit = 600

    def test_verified_io_goes_on_after_a_partition(self):
        cluster = self.enter(Cluster(2, '--kernel'))
        target, initiator = cluster.members
        disk = self.enter(storage.nvme(target.kernel_address, '--host-traddr',
                                       initiator.kernel_address, '--reconnect-delay', '1'))
        controller, = pathlib.Path('/sys/class/nvme').iterdir()

        def state():
            return (controller / 'state').read_text().strip()

        # At this rate the writes cannot end before the partition begins.
        cluster.tell('link', target.host, '--rate', '1MB/s')
        job = self.enter(subprocess.Popen(fio(disk), cwd='/tmp', stdout=subprocess.PIPE, text=True))
        self.addCleanup(cluster.tell, 'heal')
        wait_for(lambda: moved(initiator) > MIB, 'the first writes', deadline=120)
        cluster.tell('partition', target.host)
        cluster.tell('link', target.host, 'clear')
        wait_for(lambda: state() == 'connecting', 'the initiator to notice', deadline=120)
        self.assertIsNone(job.poll())
        self.assertIn('a partition keeps it from host', cluster.tell('why'))

        cluster.tell('heal')
        output = job.communicate()[0]
        self.assertEqual((job.returncode, state()), (os.EX_OK, 'live'), output)
        self.assertGreaterEqual(moved(initiator), 2 * SIZE)
