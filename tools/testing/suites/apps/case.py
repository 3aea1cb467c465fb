# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What the tests of applications share."""
import contextlib
import pathlib
import sys

from lib.case import Case
from lib.memory import MIB
from lib.net import Device, run

SIZE = 16 * MIB

MPI_JOB = (sys.executable, str(pathlib.Path(__file__).with_name('mpi_job.py')))
MPI_ON_UCX = ('--mca', 'pml', 'ucx', '--mca', 'pml_ucx_tls', 'any', '--mca', 'pml_ucx_devices',
              'any', '-x', 'UCX_TLS=rc_verbs,ud_verbs,self')
MPI_ON_LIBFABRIC = ('--mca', 'pml', 'cm', '--mca', 'mtl', 'ofi', '--mca',
                    'mtl_ofi_provider_include', 'verbs;ofi_rxm')

# All that the device's responders have received, or have had read.
_MOVED = ('rx_send_bytes', 'rx_write_bytes', 'rx_read_bytes')


def moved(device):
    return sum(map(device.counter, _MOVED))


def fio(path, *options):
    """A command that checks every block that it has written."""
    return ['fio', '--name=check', f'--filename={path}', f'--size={SIZE}', '--rw=randwrite',
            '--bsrange=512-512k', '--direct=1', '--ioengine=libaio', '--iodepth=16',
            '--verify=crc32c', '--verify_fatal=1', *options]


class AppCase(Case):
    """A test with a device of its own, the only one there is."""

    time_limit = 600

    def setUp(self):
        self.device = self.enter(Device())

    @contextlib.contextmanager
    def assert_moves(self, size):
        """The counters show that the data took the device, and no other way."""
        before = moved(self.device)
        yield
        self.assertGreaterEqual(moved(self.device) - before, size)

    def assert_keeps_data(self, path):
        with self.assert_moves(2 * SIZE):
            run(*fio(path))
        self.assertEqual(self.device.counter('qp_failures'), 0)
