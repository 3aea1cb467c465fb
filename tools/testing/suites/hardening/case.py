# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A device for each transport, and the check that a run leaves nothing behind."""
import os
import pathlib
import subprocess

from lib.case import Case
from lib.env import SEED, SOAK_SECONDS, wait_for
from lib.net import Device
from manage.observe import BIN, rdma_json, rivet_only


def pinned_pages():
    """Each CPU keeps its latest counts to itself, until the kernel is asked to collect them."""
    pathlib.Path('/proc/sys/vm/stat_refresh').write_text('1')
    counts = dict(map(str.split, pathlib.Path('/proc/vmstat').read_text().splitlines()))
    return int(counts['nr_foll_pin_acquired']) - int(counts['nr_foll_pin_released'])


def resources(device):
    return rdma_json(f'resource show {device.name}')


def command(program, case, device, seed=SEED, **settings):
    """The arguments of subprocess.Popen() for one case of a C program."""
    return dict(args=[BIN / program, case, device.name, str(device.gid_index)], text=True,
                env={**os.environ, 'RIVET_TEST_SEED': str(seed), **settings},
                stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


@rivet_only
class HardCase(Case):
    """The kernel's own leak check comes when the module is unloaded."""

    time_limit = 900 + 3 * SOAK_SECONDS

    def setUp(self):
        pinned = pinned_pages()
        self.addCleanup(wait_for, lambda: pinned_pages() == pinned, 'all pages to be unpinned')

    def device(self, wire=False):
        device = self.enter(Device())
        device.set_direct('off' if wire else 'on')
        before = resources(device)
        self.addCleanup(wait_for, lambda: resources(device) == before, 'all objects to go')
        return device

    def run_program(self, *arguments, **settings):
        done = subprocess.run(**command(*arguments, **settings))
        self.assertEqual(done.returncode, 0, done.stdout)
        return done.stdout

    def start_traffic(self, case, device, seed=SEED):
        settings = {'RIVET_TEST_NETNS': device.namespace.path} if device.namespace else {}
        program = subprocess.Popen(**command('traffic', case, device, seed, **settings))
        self.addCleanup(lambda: (program.kill(), program.stdout.close(), program.wait()))
        self.assertEqual(program.stdout.readline(), 'ready\n')
        return program

    def assert_ends_well(self, program):
        output = program.communicate()[0]
        self.assertEqual(program.returncode, 0, output)
        return output
