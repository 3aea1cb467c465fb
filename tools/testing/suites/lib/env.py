# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What the guest runner tells a test, and how a test waits."""
import itertools
import os
import sys
import time
import unittest

from harness.guest.pace import on_debug_kernel, stretched

DRIVER = os.environ.get('RIVET_TEST_DRIVER', 'rivet')
LINK = os.environ.get('RIVET_TEST_LINK', 'direct')
KERNEL = tuple(map(int, os.uname().release.split('.')[:2]))
DEBUG_KERNEL = on_debug_kernel()
# A kernel of the user's, or a series of Debian's that the tests do not usually run on.
OTHER_KERNEL = os.environ.get('RIVET_TEST_OTHER_KERNEL') == '1'
# pyverbs passes the 64-bit fields of a request as C longs.
ULONG_MAX = 2 * sys.maxsize + 1
SEED = int(os.environ.get('RIVET_TEST_SEED', 1))
SOAK_SECONDS = int(os.environ.get('RIVET_TEST_SECONDS', 0))

# Seconds. Only a failing test waits this long.
DEADLINE = stretched(30)


def scaled(count):
    """A count of rounds or objects that the running kernel can afford."""
    return max(count // 10, 1) if DEBUG_KERNEL else count


def rounds(count):
    """The numbers of so many rounds, or under `make soak` of as many as its time takes."""
    end = time.monotonic() + SOAK_SECONDS
    return itertools.takewhile(lambda number: number < count or time.monotonic() < end,
                               itertools.count())


def not_on_rxe(reason):
    """Skip a test where rxe departs from the specification or hardware."""
    return unittest.skipIf(DRIVER == 'rxe', f'rxe {reason}')


def not_when_lossy(reason):
    return unittest.skipIf(LINK == 'lossy', f'on a lossy link {reason}')


def only_64_bit(reason):
    return unittest.skipIf(ULONG_MAX < 1 << 32, f'in a 32-bit program {reason}')


def only_on_roce(reason):
    return unittest.skipIf(LINK == 'fabric', f'on InfiniBand {reason}')


def wait_for(condition, what, deadline=DEADLINE):
    """Return the first true value of condition(), or fail at the deadline."""
    start = time.monotonic()
    while True:
        waited = time.monotonic() - start
        value = condition()
        if value:
            return value
        if waited > deadline:
            raise AssertionError(f'timed out waiting for {what}')
        time.sleep(min(waited / 10, 0.05))
