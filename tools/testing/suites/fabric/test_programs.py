# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Stock programs between two adapters: by LID, and through Device Management."""
import os
import unittest

from fabric.case import ManagedCase
from harness.guest import pair, storage
from lib.env import DEBUG_KERNEL, wait_for
from lib.memory import MIB, noise
from lib.net import run
from stock import test_perftest, test_pingpong


class ByLid(test_pingpong.Pingpongs, test_perftest.Tools, ManagedCase):
    def run_over_tcp(self, program, gid_option, *options):
        before = self.c.counter('rx_direct_requests')
        server, client = ([program, '-d', it.name, *options] for it in (self.c, self.b))
        outputs = pair.run(server, [*client, '127.0.0.1'])
        self.assertRegex(outputs[1], rf'remote address: LID (0x)?0*{self.c.lid:x}\b')
        self.assertGreaterEqual(self.c.counter('rx_direct_requests'), before + 100)
        return outputs


class DeviceManagement(ManagedCase):
    time_limit = 300

    def test_ibsrpdm_lists_the_controllers_of_another_adapter(self):
        def listing():
            umad, = self.b.sysfs.glob('device/infiniband_mad/umad*')
            return run('ibsrpdm', '-d', f'/dev/infiniband/{umad.name}')

        self.assertEqual(listing(), '')
        run('rivet', 'ioc', 'add', self.c.name, '--guid', '0x1234', '--id', 'disk shelf',
            '--io-class', '0x100', '--service', 'SRP.T10:0000000000000077=0x5678')
        text = wait_for(listing, 'OpenSM to hear of the agent')
        for pattern in (rf'port LID: +{self.c.lid:04x}', 'GUID: +0000000000001234',
                        'ID: +disk shelf', r'0000000000005678 / SRP\.T10:0000000000000077'):
            self.assertRegex(text, pattern)
        run('rivet', 'ioc', 'del', self.c.name, '--guid', '0x1234')
        wait_for(lambda: not listing(), 'the controller to go')

    @unittest.skipIf(DEBUG_KERNEL, 'the debug kernel has no SCSI')
    def test_srp_daemon_finds_a_target_and_logs_in(self):
        data = noise(MIB)
        with storage.srp_by_discovery(self.c.name, self.b.name) as disk:
            before = self.c.counter('tx_read_bytes')
            with open(disk, 'wb') as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            with open(storage.RAM_DISK, 'rb') as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                self.assert_data(file.read(MIB), data)
            self.assertGreater(self.c.counter('tx_read_bytes'), before)
