# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Watching the kernel for signs of trouble."""

from __future__ import annotations

import os
import re
import time
from pathlib import Path

_TROUBLE = re.compile(
    r"^(WARNING:|BUG:|UBSAN:|ODEBUG:|Oops|kernel BUG|general protection fault"
    r"|INFO: (task .* blocked|trying to register non-static key)|rcu: INFO:"
    r"|watchdog: BUG|unregister_netdevice: waiting|kmemleak: Kernel memory leak detector disabled)",
    re.MULTILINE)

_TAINTS = {5: "a bad page", 7: "an oops", 9: "a warning", 14: "a soft lockup"}

_KMEMLEAK = Path("/sys/kernel/debug/kmemleak")
# kmemleak keeps quiet about younger objects.
_KMEMLEAK_MIN_AGE = 5


class KernelLog:
    def __init__(self) -> None:
        self._fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        self._taint = 0

    def _read(self) -> str:
        lines: list[str] = []
        while True:
            try:
                record = os.read(self._fd, 8192).decode(errors="replace")
            except BlockingIOError:
                return "\n".join(lines)
            except BrokenPipeError:
                lines.append("WARNING: the kernel log overflowed, and may have hidden a report")
            else:
                lines.append(record.partition(";")[2].partition("\n")[0])

    def check(self) -> tuple[bool, str]:
        """Whether there was trouble since the last call, and the log of that time."""
        taint = int(Path("/proc/sys/kernel/tainted").read_text())
        fresh, self._taint = taint & ~self._taint, taint
        causes = [f"the kernel is tainted by {cause}"
                  for bit, cause in _TAINTS.items() if fresh >> bit & 1]
        text = self._read()
        report = _TROUBLE.search(text)
        # The first report is the cause, and later ones are often its echo.
        lines = text[report.start():].splitlines()[:150] if report else text.splitlines()[-100:]
        return bool(report or causes), "\n".join([*causes, *lines])


def mark(text: str) -> None:
    """Write a line to the log, so that a panic shows what was running."""
    Path("/dev/kmsg").write_text(f"<6>harness: {text}\n")


def dump_tasks() -> None:
    """Log the stacks of the running and the blocked tasks."""
    for key in "lw":
        Path("/proc/sysrq-trigger").write_text(key)


def leaks() -> str:
    time.sleep(_KMEMLEAK_MIN_AGE)
    # An object is reported only once two scans have found it unchanged.
    for _ in range(2):
        _KMEMLEAK.write_text("scan")
    return _KMEMLEAK.read_text()
