# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Takes the measures in interleaved rounds. Arguments: ROUNDS COLUMN,... MEASURE,..."""

from __future__ import annotations

import math
import os
import subprocess
import sys
from typing import Callable

from harness import layout
from harness.process import HarnessError

from . import idle, table
from .adapter import Adapter

MEASURES: dict[str, Callable[[Adapter], dict[str, float]]] = {
    "lat": lambda adapter: {"lat": adapter.latency()},
    "rate": lambda adapter: {"rate": adapter.message_rate()},
    "bw": lambda adapter: {"bw": adapter.bandwidth()},
    "idle": idle.measure,
}


def main(rounds: int, columns: list[str], measures: list[str]) -> None:
    adapters = [Adapter(column) for column in columns]
    samples: table.Samples = {}

    def record(column: str, values: dict[str, float]) -> None:
        for row, value in values.items():
            if not math.isnan(value):
                samples.setdefault((row, column), []).append(value)
            print(f"  {column:6} {table.ROWS[row]}: {table.number(value)}", file=sys.stderr)

    for turn in range(rounds):
        print(f"round {turn + 1} of {rounds}", file=sys.stderr)
        # Rotated, so that no column always follows the same neighbour.
        first = turn % len(adapters)
        for measure in measures:
            for adapter in adapters[first:] + adapters[:first]:
                # No target compares the idle QPs with another driver's.
                if measure != "idle" or adapter.column in table.JUDGED:
                    record(adapter.column, MEASURES[measure](adapter))
            if measure == "bw":
                copy = subprocess.check_output(layout.PROGRAMS / "kernel_copy")
                record(table.NO_DRIVER, {"copy": float(copy)})

    print(f"\nLinux {os.uname().release}, {os.cpu_count()} CPUs, {rounds} rounds. "
          "Figures from a guest are not bare-metal figures.\n")
    if samples:
        print(table.medians(samples, rounds), table.verdicts(samples), sep="\n\n")


try:
    main(int(sys.argv[1]), sys.argv[2].split(","), sys.argv[3].split(","))
except HarnessError as error:
    sys.exit(str(error))
