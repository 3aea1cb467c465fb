# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The modules of tools/testing/kmod."""
import contextlib
import os
import pathlib

from lib.net import run


@contextlib.contextmanager
def module(name):
    """Load one of the test modules for a while, and give its parameters' folder."""
    run('insmod', str(pathlib.Path(os.environ['RIVET_TEST_KMOD'], f'{name}.ko')))
    try:
        yield pathlib.Path('/sys/module', name, 'parameters')
    finally:
        run('rmmod', name)
