# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""How much longer the running kernel needs than a stock one."""

import os


def on_debug_kernel() -> bool:
    return "RIVET_TEST_DEBUG" in os.environ


def stretched(seconds: int) -> int:
    """A time in which the running kernel does what others do in so many seconds."""
    return seconds * 4 if on_debug_kernel() else seconds
