# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What is measured, the targets, and the report that compares the two."""

from __future__ import annotations

import math
import statistics
from typing import Dict, List, NamedTuple, Tuple

# Each column and its driver. "poll" is rivet with RIVET_POLL=1.
COLUMNS = {"rivet": "rivet", "poll": "rivet", "rxe": "rxe", "siw": "siw"}
JUDGED = ("rivet", "poll")
ROCE = ("rivet", "rxe")
DRIVERS = (*ROCE, "siw")

# What ONLY= chooses from. A measure fills one or more rows.
TWO_GUESTS = "guests"
MEASURES = ("lat", "rate", "bw", "idle", "faults", "scale", "veth", "loss", "nvme", "fabric",
            TWO_GUESTS)
# These get a guest each: they take much memory, the initial namespace, or a second guest.
APART = ("scale", "nvme", "fabric", TWO_GUESTS)
LINKS = ("veth", TWO_GUESTS)
SIZES = {"qps": "50,000 QPs", "regions": "100,000 regions", "message": "a 1 GiB message"}
GROWTH = {f"{case} {kind}": f"{title}: {kind} for each, over that at a tenth"
          for case, title in SIZES.items() for kind in ("time", "memory")}

ROWS = {
    "lat": "ib_send_lat, 2 B (us)",
    "rate": "ib_write_bw, 64 B (M/s)",
    "bw": "ib_write_bw, 1 MiB (MiB/s)",
    "copy": "process_vm_writev, 1 MiB (MiB/s)",
    "alone": "latency with no idle QP (us)",
    "beside": "latency beside 10,000 idle QPs (us)",
    "cpu": "10,000 idle QPs (% of a CPU)",
    "bytes": "an idle QP, besides rings (bytes)",
    "no rule": "64 B writes before any rule (M/s)",
    "idle rule": "64 B writes beside a rule for another QP (M/s)",
    "rule gone": "64 B writes after the rule has gone (M/s)",
    **GROWTH,
    **{f"{link} {row}": f"{link}: {title}" for link in LINKS for row, title in (
        ("lat", "ib_send_lat, 2 B (us)"), ("write", "ib_write_bw, 1 MiB (MiB/s)"),
        ("read", "ib_read_bw, 1 MiB (MiB/s)"), ("tcp", "one TCP stream (MiB/s)"))},
    "loss": "veth, 1% loss: ib_write_bw, 1 MiB (MiB/s)",
    "nvme random": "NVMe-oF, 4 KiB random reads (1/s)",
    "nvme sequential": "NVMe-oF, 128 KiB sequential reads (MiB/s)",
    **{f"{layer} {row}": f"{name}, two devices: {title}"
       for row, title in (("lat", "ib_send_lat, 2 B (us)"), ("bw", "ib_write_bw, 1 MiB (MiB/s)"))
       for layer, name in (("roce", "RoCE"), ("fabric", "InfiniBand"))},
    "opensm": "OpenSM brings up 64 adapters (s)",
}

Cell = Tuple[str, str]      # row, column
Samples = Dict[Cell, List[float]]

OURS = ""                   # in a target, the column that is being judged
NO_DRIVER = "kernel"        # the column of the copy and of TCP, which use no adapter


class Target(NamedTuple):
    title: str
    value: Cell
    over: Cell | None
    bound: float | None     # None for a ratio that is only reported
    at_least: bool


TARGETS = (
    Target("latency, times lower than rxe", ("lat", "rxe"), ("lat", OURS), 10, True),
    Target("latency, times lower than siw", ("lat", "siw"), ("lat", OURS), 5, True),
    Target("64 B rate, times rxe", ("rate", OURS), ("rate", "rxe"), 10, True),
    Target("1 MiB, share of one kernel copy", ("bw", OURS), ("copy", NO_DRIVER), 0.9, True),
    Target("1 MiB, times siw", ("bw", OURS), ("bw", "siw"), 1.5, True),
    Target("latency beside idle QPs, over none", ("beside", OURS), ("alone", OURS), 1.1, False),
    # "No CPU", as closely as the kernel's idle clock can tell.
    Target("idle QPs, % of a CPU", ("cpu", OURS), None, 1, False),
    Target("idle QP, bytes", ("bytes", OURS), None, 2048, False),
    Target("64 B rate once rules are gone, over before", ("rule gone", OURS), ("no rule", OURS),
           0.95, True),
    Target("64 B rate beside a rule, over none", ("idle rule", OURS), ("no rule", OURS),
           None, True),
    # Growth by the square would give 10.
    *(Target(title, (row, OURS), None, 1.5, False) for row, title in GROWTH.items()),
    *(target for link in LINKS for target in (
        Target(f"{link}: latency, times lower than rxe", (f"{link} lat", "rxe"),
               (f"{link} lat", OURS), 1.4, True),
        *(Target(f"{link}: {row}, times {whose}", (f"{link} {row}", OURS), over, bound, True)
          for row in ("write", "read")
          for whose, over, bound in (("rxe", (f"{link} {row}", "rxe"), 2),
                                     ("TCP", (f"{link} tcp", NO_DRIVER), None))))),
    Target("1% loss: write, times rxe", ("loss", OURS), ("loss", "rxe"), 3, True),
    *(Target(f"NVMe-oF: {row} reads, times rxe", (f"nvme {row}", OURS), (f"nvme {row}", "rxe"),
             2, True) for row in ("random", "sequential")),
    Target("InfiniBand: latency, over RoCE", ("fabric lat", OURS), ("roce lat", OURS), 1.1, False),
    Target("InfiniBand: 1 MiB, over RoCE", ("fabric bw", OURS), ("roce bw", OURS), 0.9, True),
    Target("OpenSM, seconds for 64 adapters", ("opensm", OURS), None, None, False),
)


def number(value: float) -> str:
    if math.isnan(value):
        return "void"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _align(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def medians(samples: Samples, rounds: int) -> str:
    def text(values: list[float] | None) -> str:
        if not values:
            return "-"
        return (f"{number(statistics.median(values))} "
                f"[{number(min(values))}..{number(max(values))}]"
                + (f" of {len(values)}" if len(values) < rounds else ""))

    columns = [name for name in (*COLUMNS, NO_DRIVER) if any(name == c for _, c in samples)]
    return _align([["median [range]", *columns]]
                  + [[title, *(text(samples.get((row, column))) for column in columns)]
                     for row, title in ROWS.items() if any(row == r for r, _ in samples)])


def _verdict(target: Target, column: str, samples: Samples) -> str:
    cells = [(cell[0], cell[1] or column) for cell in (target.value, target.over) if cell]
    if not all(cell in samples for cell in cells):
        return "-"
    value, *divisor = (statistics.median(samples[cell]) for cell in cells)
    value /= divisor[0] if divisor else 1
    if target.bound is None:
        return number(value)
    met = value >= target.bound if target.at_least else value <= target.bound
    return f"{number(value)} {'met' if met else 'MISSED'}"


def verdicts(samples: Samples) -> str:
    rows = [[target.title,
             "" if target.bound is None else f"{'>=' if target.at_least else '<='} {target.bound}",
             *(_verdict(target, column, samples) for column in JUDGED)] for target in TARGETS]
    return _align([["target", "", *JUDGED], *(row for row in rows if set(row[2:]) != {"-"})])
