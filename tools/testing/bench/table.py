# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What is measured, and the targets."""

from __future__ import annotations

import math
from typing import Dict, List, NamedTuple, Tuple

# Each column and its driver. "poll" is rivet with RIVET_POLL=1.
COLUMNS = {"rivet": "rivet", "poll": "rivet", "rxe": "rxe", "siw": "siw"}
JUDGED = ("rivet", "poll")
ROCE = ("rivet", "rxe")
DRIVERS = (*ROCE, "siw")

# What ONLY= chooses from. A measure fills one or more rows.
TWO_GUESTS = "guests"
COST = "cost"
CONFINED = "confined"
POSSIBLE_CPUS = {"cpus2": 2, "cpus128": 128}
COUNTED = (COST, "switches", *POSSIBLE_CPUS)
MEASURES = (*COUNTED, "lat", "rate", "lists", "bw", "pairs", "sizes", "idle", "faults", "scale",
            CONFINED, "veth", "loss", "nvme", "fabric", "cluster", TWO_GUESTS)
# These get a guest each: they take a clock that counts instructions, much memory, a single
# host CPU, the initial namespace, or a second guest.
APART = (*COUNTED, "scale", CONFINED, "nvme", "fabric", "cluster", TWO_GUESTS)
LINKS = ("veth", TWO_GUESTS)
SIZES = {"qps": "50,000 QPs", "regions": "100,000 regions", "message": "a 1 GiB message"}
GROWTH = {f"{case} {kind}": f"{title}: {kind} for each, over that at a tenth"
          for case, title in SIZES.items() for kind in ("time", "memory")}
REQUESTS = {"lone": "64 B write", "list": "64 B write in lists of 32",
            "send": "64 B send with its polls", "large": "1 MiB write"}
COSTS = {f"cost {path} {kind}": f"instructions, {path}: {title}"
         for path in ("direct", "wire") for kind, title in REQUESTS.items()}
CONTROL = {"register": "instructions to register 4 KiB",
           "deregister": "instructions to deregister it",
           "region": "instructions for both", "create": "instructions to create a QP",
           "connect": "instructions to connect it", "destroy": "instructions to destroy it",
           "qp": "instructions for all three", "bytes": "bytes of a region"}
CONTROL_COSTS = {f"{measure} {kind}": f"{count} possible CPUs: {title}"
                 for measure, count in POSSIBLE_CPUS.items() for kind, title in CONTROL.items()}
CLUSTER_HOSTS = (1, 16, 64)
LINK_LAYERS = {"ethernet": "Ethernet", "infiniband": "InfiniBand"}
MESSAGE_SIZES = tuple(1 << shift for shift in range(6, 21, 2))

# A guest leaves its samples in this file of its working folder.
SAMPLES_FILE = "samples.json"


def size_name(size: int) -> str:
    power = (size.bit_length() - 1) // 10
    return f"{size >> 10 * power} {('B', 'KiB', 'MiB')[power]}"


# The keys are those of the JSON, and so stay.
ROWS = {
    **COSTS,
    **{f"cost run {kind}": f"instructions, under rivet run: {title}"
       for kind, title in REQUESTS.items()},
    **{f"switches {count} {kind}": f"instructions, across {words}: {title}"
       for count, words in ((1, "one switch"), (3, "three switches"))
       for kind, title in REQUESTS.items()},
    **CONTROL_COSTS,
    "lat": "ib_send_lat, 2 B (us)",
    "handoff": "a system call and a handoff in shared memory (us)",
    "rate": "ib_write_bw, 64 B (M/s)",
    "lists": "ib_write_bw, 64 B in lists of 32 (M/s)",
    "bw": "ib_write_bw, 1 MiB (MiB/s)",
    "copy": "process_vm_writev, 1 MiB (MiB/s)",
    "one": "64 B writes, or bare system calls, on one CPU (M/s)",
    "two": "the same on each of two CPUs, together (M/s)",
    **{f"{kind} {size}": f"by size: {program}, {size_name(size)} ({unit})"
       for kind, program, unit in (("lat", "ib_send_lat", "us"), ("bw", "ib_write_bw", "MiB/s"))
       for size in MESSAGE_SIZES},
    "alone": "latency with no idle QP (us)",
    "beside": "latency beside 10,000 idle QPs (us)",
    "cpu": "10,000 idle QPs (% of a CPU)",
    "bytes": "an idle QP, besides rings (bytes)",
    "no rule": "64 B writes before any rule (M/s)",
    "idle rule": "64 B writes beside a rule for another QP (M/s)",
    "rule gone": "64 B writes after the rule has gone (M/s)",
    **GROWTH,
    CONFINED: "all CPUs on one host CPU: ib_send_lat, 2 B (us)",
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
    **{f"cluster {layer} {hosts}": f"rivet cluster up {hosts}, on {name} (s)"
       for layer, name in LINK_LAYERS.items() for hosts in CLUSTER_HOSTS},
}

Cell = Tuple[str, str]      # row, column
Samples = Dict[str, Dict[str, List[float]]]     # by row, then by column

OURS = ""                   # in a target, the column that is being judged
NO_DRIVER = "kernel"        # the column of the copy and of TCP, which use no adapter


class Target(NamedTuple):
    title: str
    value: Cell
    over: Cell | None
    bound: float | None     # None for a ratio that is only reported
    at_least: bool
    either: str = ""        # of the targets that share this, one is enough

    def columns(self) -> tuple[str, ...]:
        """Those that it judges. A value from one of rivet's own columns judges only that."""
        return (self.value[1],) if self.value[1] in JUDGED else JUDGED


FEWER = {"cost direct list": 30, "cost direct lone": 16, "cost direct send": 16,
         "cost wire send": 2, "cost wire large": 2.5}

TARGETS = (
    *(Target(f"{title}, times fewer than rxe", (row, "rxe"), (row, OURS), FEWER.get(row), True)
      for row, title in COSTS.items()),
    *(Target(f"instructions for a {title}, under rivet run over without",
             (f"cost run {kind}", OURS), (f"cost direct {kind}", OURS),
             None if kind == "large" else 5, False)
      for kind, title in REQUESTS.items()),
    *(Target(f"instructions to {title}, times fewer than rxe", (f"cpus2 {kind}", "rxe"),
             (f"cpus2 {kind}", OURS), 1, True)
      for kind, title in (("region", "register and deregister 4 KiB"),
                          ("qp", "create, connect and destroy a QP"))),
    *(Target(f"instructions to {title}, with 128 possible CPUs over 2", (f"cpus128 {kind}", OURS),
             (f"cpus2 {kind}", OURS), 1.5, False)
      for kind, title in (("register", "register 4 KiB"), ("deregister", "deregister it"),
                          ("destroy", "destroy a QP"))),
    Target("a region with 128 possible CPUs, bytes", ("cpus128 bytes", OURS), None, 1500, False),
    Target("latency, times lower than rxe", ("lat", "rxe"), ("lat", OURS), 25, True),
    Target("latency, times lower than siw", ("lat", "siw"), ("lat", OURS), 5, True),
    Target("latency, over a system call and a handoff", ("lat", OURS), ("handoff", NO_DRIVER),
           None, False),
    Target("64 B rate, times rxe", ("rate", OURS), ("rate", "rxe"), 15, True),
    Target("64 B rate in lists of 32, times rxe's", ("lists", OURS), ("lists", "rxe"), 50, True),
    Target("1 MiB, share of one kernel copy", ("bw", OURS), ("copy", NO_DRIVER), 0.95, True),
    Target("1 MiB, times siw", ("bw", OURS), ("bw", "siw"), 1.5, True),
    Target("two pairs on two CPUs, times one", ("two", OURS), ("one", OURS), 1.8, True),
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
    Target("latency on one host CPU, over the default mode's", (CONFINED, "poll"),
           (CONFINED, "rivet"), 2, False),
    *(target for link in LINKS for target in (
        Target(f"{link}: latency, times lower than rxe", (f"{link} lat", "rxe"),
               (f"{link} lat", OURS), 1.4, True),
        *(Target(f"{link}: {row}, times {whose}", (f"{link} {row}", OURS), over, bound, True,
                 either=f"{link} {row}")
          for row in ("write", "read")
          for whose, over, bound in (("rxe", (f"{link} {row}", "rxe"), 3.5),
                                     ("TCP", (f"{link} tcp", NO_DRIVER), 0.9))))),
    Target("1% loss: write, times rxe", ("loss", OURS), ("loss", "rxe"), 3, True),
    *(Target(f"NVMe-oF: {row} reads, times rxe", (f"nvme {row}", OURS), (f"nvme {row}", "rxe"),
             2, True) for row in ("random", "sequential")),
    Target("InfiniBand: latency, over RoCE", ("fabric lat", OURS), ("roce lat", OURS), 1.1, False),
    Target("InfiniBand: 1 MiB, over RoCE", ("fabric bw", OURS), ("roce bw", OURS), 0.9, True),
    Target("OpenSM, seconds for 64 adapters", ("opensm", OURS), None, None, False),
    *(Target(f"instructions for a {title}, across three switches over one",
             (f"switches 3 {kind}", OURS), (f"switches 1 {kind}", OURS), 1.25, False)
      for kind, title in REQUESTS.items()),
    *(Target(f"{name}: 16 hosts come up, over one", (f"cluster {layer} 16", OURS),
             (f"cluster {layer} 1", OURS), 20, False) for layer, name in LINK_LAYERS.items()),
)


def number(value: float) -> str:
    if math.isnan(value):
        return "void"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
