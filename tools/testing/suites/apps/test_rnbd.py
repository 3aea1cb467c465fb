# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""RNBD, whose server maps pages of 128 KiB and whose client maps pages of 4 KiB."""
import pathlib
import unittest

from apps.case import AppCase
from harness import layout
from harness.guest import storage
from lib.env import DEBUG_KERNEL, OTHER_KERNEL
from lib.net import run

MODULES = ('rtrs-core', 'rtrs-server', 'rtrs-client', 'rnbd-server', 'rnbd-client')
DISK = 'rnbd0'


@unittest.skipIf(DEBUG_KERNEL, 'the debug kernel has no storage drivers')
@unittest.skipIf(OTHER_KERNEL, "RNBD is built from Debian's source, which lacks this kernel")
class Rnbd(AppCase):
    def test_it_keeps_data(self):
        run('modprobe', 'brd', 'rd_nr=1', f'rd_size={storage.RAM_DISK_KIB}')
        for module in MODULES:
            run('insmod', str(layout.BASE / f'{module}.ko'))
            self.addCleanup(run, 'rmmod', module)
        pathlib.Path('/sys/class/rnbd-client/ctl/map_device').write_text(
            f'sessname=disk path=ip:{self.device.ip} device_path={storage.RAM_DISK}')
        self.addCleanup(pathlib.Path('/sys/block', DISK, 'rnbd/unmap_device').write_text, 'normal')
        self.assert_keeps_data(f'/dev/{DISK}')
