# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Turns each case of a C program into a test."""
import os
import pathlib
import subprocess
import unittest

from lib.env import not_on_rxe
from lib.net import Device, run

BIN = pathlib.Path(os.environ['RIVET_TEST_BIN'])

rivet_only = not_on_rxe('has neither the rings nor the ABI of rivet')


class ProgramCase(unittest.TestCase):
    """Runs cases on a device that the class shares."""

    launcher = ()
    device = None

    @classmethod
    def live_device(cls):
        """Some cases delete the device."""
        if not cls.device or not cls.device.exists():
            cls.device = cls.enterClassContext(Device())
        return cls.device

    def run_case(self, program, case):
        device = self.live_device()
        return subprocess.run(
            [*self.launcher, BIN / program, case, device.name,
             str(device.gid_index)],
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


class SanitizedCase(ProgramCase):
    # ThreadSanitizer needs its shadow memory at fixed addresses.
    launcher = ('env', 'TSAN_OPTIONS=halt_on_error=1 atexit_sleep_ms=0',
                'setarch', '--addr-no-randomize')


def cases_of(program):
    """A decorator that gives a ProgramCase a test for each case."""
    def test_of(case):
        def test(self):
            done = self.run_case(program, case)
            self.assertEqual(done.returncode, 0, done.stdout)
        return test

    def decorate(cls):
        cases = run(*cls.launcher, str(BIN / program)).split()
        if not cases:
            raise AssertionError(f'{program} lists no cases')
        for case in cases:
            setattr(cls, f'test_{case}', test_of(case))
        return cls
    return decorate
