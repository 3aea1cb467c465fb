# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Takes the measures in interleaved rounds. Arguments: ROUNDS COLUMN,... MEASURE,..."""

from __future__ import annotations

import functools
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Callable, Dict

from harness import layout
from harness.process import HarnessError

from . import cluster, cost, fabric, faults, idle, nvme, pairs, scale, table
from .adapter import Adapter, Ends, Guests, Veth

Rows = Dict[str, float]

adapter = functools.lru_cache(maxsize=None)(Adapter)
veth = functools.lru_cache(maxsize=None)(Veth)


def on_the_wire(link: str, ends: Ends) -> Rows:
    return {f"{link} lat": ends.latency(iterations=2000), f"{link} write": ends.bandwidth(),
            f"{link} read": ends.bandwidth("ib_read_bw")}


def by_size(ends: Ends) -> Rows:
    rows = {}
    for size in table.MESSAGE_SIZES:
        rows[f"lat {size}"] = ends.latency(min(2000, (32 << 20) // size), size)
        rows[f"bw {size}"] = ends.bandwidth(size=size)
    return rows


def printed_by(program: str) -> float:
    return float(subprocess.check_output(layout.PROGRAMS / program))


# Each measure, and the columns that it is taken for.
MEASURES: dict[str, tuple[Callable[[str], Rows], tuple[str, ...]]] = {
    table.COST: (lambda column: cost.measure(adapter(column)), table.ROCE),
    "switches": (lambda column: cost.across_switches(), ("rivet",)),
    "cpus2": (lambda column: cost.control(adapter(column), "cpus2"), table.ROCE),
    "cpus128": (lambda column: cost.control(adapter(column), "cpus128"), table.ROCE),
    "lat": (lambda column: {"lat": adapter(column).latency()}, tuple(table.COLUMNS)),
    "rate": (lambda column: {"rate": adapter(column).message_rate()}, tuple(table.COLUMNS)),
    "lists": (lambda column: {"lists": adapter(column).message_rate("-l", "32")},
              tuple(table.COLUMNS)),
    "bw": (lambda column: {"bw": adapter(column).bandwidth()}, tuple(table.COLUMNS)),
    "pairs": (lambda column: pairs.measure(adapter(column)), table.ROCE),
    "sizes": (lambda column: by_size(adapter(column)), table.DRIVERS),
    "idle": (lambda column: idle.measure(adapter(column)), table.JUDGED),
    "faults": (lambda column: faults.measure(adapter(column)), ("rivet",)),
    "scale": (lambda column: scale.measure(adapter(column)), ("rivet",)),
    # Few iterations, because each can take a time slice of the host's.
    table.CONFINED: (lambda column: {table.CONFINED: adapter(column).latency(iterations=1000)},
                     table.JUDGED),
    "veth": (lambda column: on_the_wire("veth", veth(column)), table.ROCE),
    "loss": (lambda column: {"loss": veth(column, "1%").bandwidth(seconds=4)}, table.ROCE),
    "nvme": (nvme.measure, table.DRIVERS),
    "fabric": (lambda column: fabric.measure(), ("rivet",)),
    "cluster": (lambda column: cluster.measure(), ("rivet",)),
    "guests": (lambda column: on_the_wire("guests", Guests(column)), table.ROCE),
}

# What the kernel does without any adapter.
BASELINES: dict[str, Callable[[], Rows]] = {
    "lat": lambda: {"handoff": printed_by("handoff")},
    "bw": lambda: {"copy": printed_by("kernel_copy")},
    "pairs": pairs.baseline,
    "veth": lambda: {"veth tcp": veth("rivet").tcp_bandwidth()},
    "guests": lambda: {"guests tcp": Guests("rivet").tcp_bandwidth()},
}


def main(rounds: int, columns: list[str], measures: list[str]) -> None:
    samples: table.Samples = {}

    def record(column: str, values: Rows) -> None:
        for row, value in values.items():
            if not math.isnan(value):
                samples.setdefault(row, {}).setdefault(column, []).append(value)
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

    Path(table.SAMPLES_FILE).write_text(json.dumps(samples))


try:
    main(int(sys.argv[1]), sys.argv[2].split(","), sys.argv[3].split(","))
except HarnessError as error:
    sys.exit(str(error))
