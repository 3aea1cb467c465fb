# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""One column's device, and perftest on it."""

from __future__ import annotations

import functools
import ipaddress
import math
from pathlib import Path

from harness.guest import driver, pair
from harness.process import HarnessError

from .table import COLUMNS


@functools.lru_cache(maxsize=None)
def _device(name: str) -> tuple[str, str]:
    driver.load(name)
    return driver.add_device(name)


class Adapter:
    def __init__(self, column: str) -> None:
        self.column = column
        self.name, self.address = _device(COLUMNS[column])
        self.iwarp = COLUMNS[column] == "siw"
        self.prefix = ["env", "RIVET_POLL=1"] if column == "poll" else []

    @functools.cached_property
    def gid_index(self) -> str:
        wanted = ipaddress.IPv6Address(f"::ffff:{self.address}")
        gids = Path("/sys/class/infiniband", self.name, "ports/1/gids")
        return next(path.name for path in sorted(gids.iterdir(), key=lambda path: int(path.name))
                    if ipaddress.IPv6Address(path.read_text().strip()) == wanted)

    def _perftest(self, program: str, size: int, *options: str) -> list[float]:
        """The numbers of the client's result line.

        On a busy host perftest can fail to calibrate its clock, and then prints
        zero or infinity. Such a figure becomes NaN.
        """
        # iWARP can only connect through rdma_cm.
        connect = ["-R"] if self.iwarp else ["-x", self.gid_index]
        argv = [*self.prefix, program, "-d", self.name, *connect, "-F", "-s", str(size), *options]
        _, output = pair.run(argv, [*argv, self.address],
                             pair.cm_listens if self.iwarp else pair.tcp_listens, seconds=300)
        for words in map(str.split, output.splitlines()):
            if words[:1] == [str(size)]:
                return [float(word) if 0 < float(word) < math.inf else math.nan for word in words]
        raise HarnessError(f"{program} printed no result:\n{output}")

    def latency(self, iterations: int = 10000) -> float:
        """t_typical, the median, in microseconds."""
        return self._perftest("ib_send_lat", 2, "-n", str(iterations))[4]

    def _write(self, size: int) -> list[float]:
        # For a time, not a count: the drivers' speeds lie a hundredfold apart.
        return self._perftest("ib_write_bw", size, "-D", "2", "-f", "0")

    def message_rate(self) -> float:
        return self._write(64)[4]

    def bandwidth(self) -> float:
        return self._write(1 << 20)[3]
