# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What the tests of applications share."""
import contextlib

from lib.case import Case
from lib.memory import MIB
from lib.net import Device, run

SIZE = 16 * MIB

# All that the device's responders have received, or have had read.
_MOVED = ('rx_send_bytes', 'rx_write_bytes', 'rx_read_bytes')


class AppCase(Case):
    """A test with a device of its own, the only one there is."""

    time_limit = 600

    def setUp(self):
        self.device = self.enter(Device())

    @contextlib.contextmanager
    def assert_moves(self, size):
        """The counters show that the data took the device, and no other way."""
        before = sum(map(self.device.counter, _MOVED))
        yield
        self.assertGreaterEqual(sum(map(self.device.counter, _MOVED)) - before, size)

    def assert_keeps_data(self, path):
        """fio checks every block that it has written."""
        with self.assert_moves(2 * SIZE):
            run('fio', '--name=check', f'--filename={path}', f'--size={SIZE}', '--rw=randwrite',
                '--bsrange=512-512k', '--direct=1', '--ioengine=libaio', '--iodepth=16',
                '--verify=crc32c', '--verify_fatal=1')
        self.assertEqual(self.device.counter('qp_failures'), 0)
