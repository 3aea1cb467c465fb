# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Control groups."""
import contextlib
import pathlib

from lib.net import unique_name

CGROUPS = pathlib.Path('/sys/fs/cgroup')


@contextlib.contextmanager
def new_cgroup(controller):
    (CGROUPS / 'cgroup.subtree_control').write_text(f'+{controller}')
    cgroup = CGROUPS / unique_name(controller)
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        cgroup.rmdir()
