# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Runs the cases of the module in tools/testing/kmod."""
import os
import pathlib

from lib.net import CommandError, run

NAME = 'rivet_consumer'
SYSFS = pathlib.Path('/sys/module', NAME)


class Consumer:
    """The module, loaded with one case, as a context manager.

    What the case has made stays until the end, or until the device goes.
    Entering or leaving fails if the module has logged a failed check.
    """

    def __init__(self, device, case, address=None):
        self._parameters = (f'device={device.name}', f'run={case}',
                            f'address={address or device.ip}')
        self._log = []

    def __enter__(self):
        if not pathlib.Path('/sys/module/rdma_cm').exists():
            run('modprobe', 'rdma_cm')
        path = pathlib.Path(os.environ['RIVET_TEST_KMOD'], f'{NAME}.ko')
        self._kmsg = os.open('/dev/kmsg', os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self._kmsg, 0, os.SEEK_END)
        try:
            run('insmod', str(path), *self._parameters)
        except CommandError as error:
            reasons = self.log()
            os.close(self._kmsg)
            raise AssertionError('\n'.join([str(error), *reasons])) from None
        return self

    def __exit__(self, *exception):
        try:
            run('rmmod', NAME)
            failures = [line for line in self.log() if 'FAILED' in line]
        finally:
            os.close(self._kmsg)
        if failures:
            raise AssertionError('\n'.join(failures))

    def log(self):
        """What the module has logged since it was loaded."""
        while True:
            try:
                record = os.read(self._kmsg, 8192).decode(errors='replace')
            except BlockingIOError:
                return self._log
            text = record.partition(';')[2].partition('\n')[0]
            if text.startswith(f'{NAME}: '):
                self._log.append(text.removeprefix(f'{NAME}: '))

    @staticmethod
    def output(parameter):
        return int((SYSFS / 'parameters' / parameter).read_text())
