# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Control groups."""
import contextlib
import pathlib
import unittest

from lib.env import wait_for
from lib.net import unique_name

CGROUPS = pathlib.Path('/sys/fs/cgroup')


@contextlib.contextmanager
def new_cgroup(*controllers):
    for controller in controllers:
        if controller not in (CGROUPS / 'cgroup.controllers').read_text().split():
            raise unittest.SkipTest(f'the kernel lacks the {controller} controller')
        (CGROUPS / 'cgroup.subtree_control').write_text(f'+{controller}')
    cgroup = CGROUPS / unique_name('cgroup')
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        # Where a program's workers are kthreads, they leave a moment after it.
        wait_for(lambda: 'populated 0' in (cgroup / 'cgroup.events').read_text(), 'an empty cgroup')
        cgroup.rmdir()
