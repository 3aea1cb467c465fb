# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What 10,000 idle connected QPs cost."""

from __future__ import annotations

import subprocess
import time
from pathlib import Path

from harness import layout
from harness.process import HarnessError

from .adapter import Adapter

QPS = 10000
WATCH_SECONDS = 2


def _kernel_bytes() -> int:
    """Slab and per-CPU memory. Rings are vmalloc or whole pages, so in neither."""
    Path("/proc/sys/vm/stat_refresh").write_text("1")
    fields = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    return (int(fields["Slab:"]) + int(fields["Percpu:"])) * 1024


def _idle_percent() -> float:
    """Summed over the CPUs."""
    def idle_seconds() -> float:
        return float(Path("/proc/uptime").read_text().split()[1])

    idle, start = idle_seconds(), time.monotonic()
    time.sleep(WATCH_SECONDS)
    return 100 * (idle_seconds() - idle) / (time.monotonic() - start)


def measure(adapter: Adapter) -> dict[str, float]:
    end = adapter.server
    idle = _idle_percent()
    alone = adapter.latency()
    memory = _kernel_bytes()
    with adapter.at_server():
        holder = subprocess.Popen([*end.prefix, str(layout.PROGRAMS / "idle_qps"), end.device,
                                   end.gid_index, str(QPS)],
                                  stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with holder:
        assert holder.stdout
        if holder.stdout.readline() != b"ready\n":
            raise HarnessError(f"could not connect {QPS} QPs on {end.device}")
        beside = adapter.latency()
        return {"alone": alone, "beside": beside, "bytes": (_kernel_bytes() - memory) / QPS,
                "cpu": max(idle - _idle_percent(), 0)}
