# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Open MPI with a rank in each guest."""
import pathlib
import shlex
import socket
import tempfile
import unittest

from apps.case import MPI_JOB, MPI_ON_LIBFABRIC, MPI_ON_UCX
from harness.guest import peer
from lib.memory import MIB
from lib.net import SYS_RDMA, run


class OpenMpi(unittest.TestCase):
    time_limit = 600

    def setUp(self):
        self.addCleanup(peer.use_drivers, 'none', 'none')
        peer.use_drivers('rivet', 'rivet')
        self.addCleanup(peer.check_kernel_log)

    def job(self, *options):
        # The launcher stands in for ssh. Both guests have one name, which would mislead mpirun.
        launcher = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()), 'launch')
        remote = shlex.join(peer.command('unshare', '--uts', 'sh', '-c'))
        launcher.write_text(f'shift\nexec {remote} "hostname there; $*"\n')

        output = run('timeout', '280', 'mpirun', '--allow-run-as-root', '--leave-session-attached',
                     '--prtemca', 'plm_ssh_agent', f'sh {launcher}', '-n', '2', '--host',
                     f'{socket.gethostname()},there', *options, *MPI_JOB)
        self.assertIn('2 ranks agree', output)
        counters = SYS_RDMA / peer.DEVICE / 'ports/1/hw_counters'
        self.assertGreaterEqual(sum(int((counters / f'{side}_wire_bytes').read_text())
                                    for side in ('tx', 'rx')), 2 * MIB)

    def test_on_ucx(self):
        self.job(*MPI_ON_UCX)

    def test_on_libfabric(self):
        self.job(*MPI_ON_LIBFABRIC)
