# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Takes the measures in interleaved rounds. Arguments: ROUNDS COLUMN,... MEASURE,..."""

from __future__ import annotations

import functools
import math
import os
import subprocess
import sys
from typing import Callable, Dict

from harness import layout
from harness.process import HarnessError

from . import fabric, faults, idle, nvme, scale, table
from .adapter import Adapter, Ends, Guests, Veth

Rows = Dict[str, float]

adapter = functools.lru_cache(maxsize=None)(Adapter)
veth = functools.lru_cache(maxsize=None)(Veth)


def on_the_wire(link: str, ends: Ends) -> Rows:
    return {f"{link} lat": ends.latency(iterations=2000), f"{link} write": ends.bandwidth(),
            f"{link} read": ends.bandwidth("ib_read_bw")}


# Each measure, and the columns that it is taken for.
MEASURES: dict[str, tuple[Callable[[str], Rows], tuple[str, ...]]] = {
    "lat": (lambda column: {"lat": adapter(column).latency()}, tuple(table.COLUMNS)),
    "rate": (lambda column: {"rate": adapter(column).message_rate()}, tuple(table.COLUMNS)),
    "bw": (lambda column: {"bw": adapter(column).bandwidth()}, tuple(table.COLUMNS)),
    "idle": (lambda column: idle.measure(adapter(column)), table.JUDGED),
    "faults": (lambda column: faults.measure(adapter(column)), ("rivet",)),
    "scale": (lambda column: scale.measure(adapter(column)), ("rivet",)),
    "veth": (lambda column: on_the_wire("veth", veth(column)), table.ROCE),
    "loss": (lambda column: {"loss": veth(column, "1%").bandwidth(seconds=4)}, table.ROCE),
    "nvme": (nvme.measure, table.DRIVERS),
    "fabric": (lambda column: fabric.measure(), ("rivet",)),
    "guests": (lambda column: on_the_wire("guests", Guests(column)), table.ROCE),
}

# What the kernel does without any adapter.
BASELINES: dict[str, Callable[[], Rows]] = {
    "bw": lambda: {"copy": float(subprocess.check_output(layout.PROGRAMS / "kernel_copy"))},
    "veth": lambda: {"veth tcp": veth("rivet").tcp_bandwidth()},
    "guests": lambda: {"guests tcp": Guests("rivet").tcp_bandwidth()},
}


def main(rounds: int, columns: list[str], measures: list[str]) -> None:
    samples: table.Samples = {}

    def record(column: str, values: Rows) -> None:
        for row, value in values.items():
            if not math.isnan(value):
                samples.setdefault((row, column), []).append(value)
            print(f"  {column:6} {table.ROWS[row]}: {table.number(value)}", file=sys.stderr)

    for turn in range(rounds):
        print(f"round {turn + 1} of {rounds}", file=sys.stderr)
        for measure in measures:
            take, taken_for = MEASURES[measure]
            chosen = [column for column in columns if column in taken_for]
            # Rotated, so that no column always follows the same neighbour.
            for i in range(len(chosen)):
                column = chosen[(turn + i) % len(chosen)]
                record(column, take(column))
            if measure == "bw" or (measure in BASELINES and "rivet" in columns):
                record(table.NO_DRIVER, BASELINES[measure]())

    print(f"\nLinux {os.uname().release}, {os.cpu_count()} CPUs, {rounds} rounds. "
          "Figures from a guest are not bare-metal figures.\n")
    if samples:
        print(table.medians(samples, rounds), table.verdicts(samples), sep="\n\n")


try:
    main(int(sys.argv[1]), sys.argv[2].split(","), sys.argv[3].split(","))
except HarnessError as error:
    sys.exit(str(error))
