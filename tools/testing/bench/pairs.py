# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Whether two streams on one device, each with a CPU of its own, slow each other down."""

from __future__ import annotations

import functools
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

from harness import layout
from harness.guest import pair

from .adapter import Adapter

Stream = Callable[[int, Callable[[], object]], float]   # given its CPU, and a wait for the others

START_SECONDS = 60


def _on_cpu(cpu: int) -> list[str]:
    return ["taskset", "-c", str(cpu)]


def _sum(stream: Stream, cpus: int) -> float:
    together = threading.Barrier(cpus, timeout=START_SECONDS)
    with ThreadPoolExecutor(cpus) as pool:
        return sum(pool.map(stream, range(cpus), [together.wait] * cpus))


def _writes(adapter: Adapter, cpu: int, await_others: Callable[[], object]) -> float:
    class Pinned(Adapter):
        def listens(self) -> bool:
            if not super().listens():
                return False
            await_others()
            return True

    ends = Pinned(adapter.column)
    ends.port = pair.TCP_PORT + cpu
    ends.server = ends.client = ends.server._replace(prefix=_on_cpu(cpu))
    # The margins hide that the streams do not start and end at the same instant.
    return ends.message_rate(seconds=4, margin=1)


def _system_calls(cpu: int, await_others: Callable[[], object]) -> float:
    await_others()
    return float(subprocess.check_output([*_on_cpu(cpu), layout.PROGRAMS / "syscall_rate"]))


def _rows(stream: Stream) -> dict[str, float]:
    return {"one": _sum(stream, 1), "two": _sum(stream, 2)}


def measure(adapter: Adapter) -> dict[str, float]:
    return _rows(functools.partial(_writes, adapter))


def baseline() -> dict[str, float]:
    """Two virtual CPUs may share a core, and then nothing doubles."""
    return _rows(_system_calls)
