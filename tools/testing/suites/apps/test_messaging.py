# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Communication libraries. Their settings only choose the transport."""
import os
import pathlib
import tempfile

from apps.case import MPI_JOB, MPI_ON_LIBFABRIC, MPI_ON_UCX, AppCase
from harness.guest import pair
from lib.env import DRIVER
from lib.memory import MIB
from lib.net import run

PORT = str(pair.TCP_PORT)
SECONDS = 300
RANKS = 4


def client(*argv):
    """These wait for ever for a message that is lost."""
    return run('timeout', str(SECONDS), *argv)


class Libfabric(AppCase):
    def pingpong(self, provider, endpoint):
        for size, rounds in ((64, 100), (MIB, 4)):
            argv = ['fi_pingpong', '-p', provider, '-e', endpoint, '-d', self.device.name, '-c',
                    '-S', str(size), '-I', str(rounds)]
            with self.assert_moves(2 * size * rounds):
                pair.run([*argv, '-B', PORT], [*argv, '-P', PORT, self.device.ip], seconds=SECONDS)

    def test_verbs_msg(self):
        self.pingpong('verbs', 'msg')

    def test_rdm_through_rxm(self):
        self.pingpong('verbs;ofi_rxm', 'rdm')


class Ucx(AppCase):
    def io_demo(self, transports):
        """It connects through rdma_cm, and -q has both ends check the data."""
        argv = ['env', f'UCX_TLS={transports}', 'io_demo', '-p', PORT, '-d', '100:300000', '-q']
        with pair.serving(argv, pair.cm_listens), self.assert_moves(MIB):
            self.assertNotIn('ERROR', client(*argv, '-o', 'read,write', '-i', '20', self.device.ip))

    def test_rc_verbs(self):
        self.io_demo('rc_verbs')

    def test_ud_verbs(self):
        self.io_demo('ud_verbs')


class OpenMpi(AppCase):
    def job(self, *options):
        with self.assert_moves(RANKS * (RANKS - 1) * MIB):
            output = client('mpirun', '--allow-run-as-root', '--oversubscribe', '-n', str(RANKS),
                            *options, *MPI_JOB)
        self.assertIn(f'{RANKS} ranks agree', output)

    def test_four_ranks_on_ucx(self):
        self.job(*MPI_ON_UCX)

    def test_four_ranks_on_libfabric(self):
        self.job(*MPI_ON_LIBFABRIC)


class Gloo(AppCase):
    def test_allreduce(self):
        program = pathlib.Path(os.environ['RIVET_TEST_BIN'], 'gloo_allreduce')
        with tempfile.TemporaryDirectory() as store, self.assert_moves(4 * MIB):
            output = client(str(program), self.device.name, str(self.device.gid_index), store)
        self.assertEqual(output.count('has the right sums'), RANKS)


class Qperf(AppCase):
    def test_every_kind_of_transfer(self):
        tests = ('rc_bw', 'rc_lat', 'rc_rdma_read_bw', 'rc_rdma_write_poll_lat',
                 'ver_rc_compare_swap', 'ver_rc_fetch_add')
        # Its server names its port before it listens there, and rejects a client that is too quick.
        if DRIVER == 'rivet':
            run('rivet', 'fault', 'add', self.device.name, 'delay', '--time', '200ms', '--qpn', '1')
        with pair.serving(['qperf', '-lp', PORT]), self.assert_moves(MIB):
            output = client('qperf', '-lp', PORT, '-t', '1', '-cm1', self.device.ip, *tests)
        for test in tests:
            self.assertIn(f'{test}:', output)
