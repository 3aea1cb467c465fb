# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Which tests run where."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from . import kernels
from .cache import TESTING
from .process import HarnessError

HOST = "host"       # both a suite and the place where it runs
KUNIT = "kunit"
GUESTS = "guests"   # both a suite and what joins its two ends
HARDENING = "hardening"     # a suite that ALL includes only on the debug kernel
FABRIC = "fabric"   # a suite, and also a link for the behaviour tests
ALL = "*"

# What can join the two ends of a test, and what is worth running over each.
DIRECT = "direct"
LINKS = {
    DIRECT: (ALL,),
    "wire": ("verbs", "faults", "stock/test_rdmacm", "upstream/test_rdma_core", "apps",
             "kernel", "device/test_teardown", "rings/test_stress", "rings/test_scribble",
             "run/test_checks", "run/test_pictures", "run/test_stock", "run/test_wireshark"),
    "lossy": ("verbs", "wire/soak_loss"),
    FABRIC: ("verbs", "device/test_teardown", "run/test_checks.Mistakes", "run/test_wireshark",
             *(f"faults/test_{part}" for part in (
                 "errors", "events", "network", "rules", "strict", "verbs"))),
    GUESTS: (GUESTS,),
}


class Run(NamedTuple):
    """One guest's work, or the host's."""

    place: str
    link: str = DIRECT
    rdma_core: str = ""     # a release to use in place of Debian's
    part: str = ""          # tells runs apart that are otherwise the same

    def __str__(self) -> str:
        if self.rdma_core:
            return f"rdma-core {self.rdma_core}"
        return self.place if self.link == DIRECT else f"{self.place} {self.link}"


QUICK_STOCK = ("stock/test_devinfo", "stock/test_pingpong", "stock/test_rdmacm")


def _all_but(suite: str, *files: str) -> tuple[str, ...]:
    return tuple(f"{suite}/{path.stem}" for path in
                 sorted(TESTING.glob(f"suites/{suite}/test_*.py")) if path.stem not in files)


# All of `device`, but for two tests that take minutes: 10,000 QPs, and 2,000 reconnections.
QUICK_DEVICE = (
    *_all_but("device", "test_resources", "test_teardown"),
    *(f"device/test_resources.{part}" for part in (
        "Accounting", "Unprivileged.test_traffic", "Unprivileged.test_traffic_in_polling_mode")),
    *(f"device/test_teardown.{part}" for part in ("Farewell", "MidTransfer", "PolledReconnecting")),
)
QUICK_MANAGE = _all_but("manage", "test_bench")
QUICK_FABRIC = (*_all_but(FABRIC, "test_agents", "test_programs", "test_tool",
                          "test_topology_files"),
                f"{FABRIC}/test_tool.Commands", f"{FABRIC}/test_topology_files.Netlink")
QUICK_FAULTS = _all_but("faults", "test_programs", "test_strict")
QUICK_HARDENING = (*_all_but(HARDENING, "test_fabric"), f"{HARDENING}/test_fabric.Mads")
QUICK_CLUSTER = ("cluster/test_hosts.Shared", "cluster/test_hosts.Exec",
                 "cluster/test_links.Direct")

# What `make test` runs: suites, or parts of one. It is sized for a cold start on two
# cores, where the debug kernel's build takes half of the time and so comes first.
DEFAULT_PLAN = {
    Run(kernels.DEBUG, "wire"): (KUNIT, "rings/test_guards", "verbs/test_rdma",
                                 "wire/test_bad_packets", "wire/test_batches.Batches"),
    Run("7.3"): (*QUICK_DEVICE, *QUICK_HARDENING, "kernel", "rings", *QUICK_STOCK),
    Run("7.3", part="second"): (
        *QUICK_FAULTS, *QUICK_MANAGE, "verbs", "wire/test_protocol", "wire/test_multicast",
        "wire/test_rxe", "wire/test_bad_network.SlowReceiver",
        "wire/test_bad_network.SlowLoopback", "wire/test_extensions", "wire/test_gsi",
        "wire/test_batches"),
    Run("7.3", "wire"): ("faults/test_errors", "faults/test_network", *(
        f"verbs/test_{part}" for part in (
            "on_demand", "rc_errors", "rdma", "retry", "runs", "send", "unreliable"))),
    Run("7.3", part="third"): ("run/test_checks.Mistakes", "run/test_command.Statuses",
                               "run/test_faults.ForOneRun", "run/test_journal", "run/test_pictures",
                               "run/test_stock.Rdmacm", *QUICK_CLUSTER),
    Run("7.3", "lossy"): ("verbs/test_rdma",),
    Run("7.3", FABRIC): (*QUICK_FABRIC, "verbs/test_rdma", "verbs/test_unreliable",
                         "faults/test_events"),
    Run("7.3", GUESTS): tuple(f"{GUESTS}/test_rxe.{roles}.test_rping_checks_its_reads_and_writes"
                              for roles in ("RivetServes", "RxeServes")),
    Run("6.12"): (*QUICK_STOCK, "upstream/test_rdma_core", "apps/test_rds"),
    Run("6.1"): (*QUICK_STOCK, "kernel",
                 "device/test_cpu_time.Jobs.test_a_long_list_keeps_to_the_jobs_limit_and_cpus",
                 "device/test_cpu_time.Jobs.test_a_frozen_job_holds_up_no_other_and_no_removal"),
    Run(HOST): (f"{HOST}/test_runner", f"{HOST}/test_shell.OneCommand", f"{HOST}/test_handshakes",
                f"{HOST}/test_report", f"{HOST}/test_reasons",
                f"{HOST}/test_releases", f"{HOST}/test_structure", f"{HOST}/test_resume",
                f"{HOST}/test_builds", f"{HOST}/test_ci.Action"),
}

# What `make test-all` runs. Each link has what LINKS says.
MATRIX = (
    Run(kernels.DEBUG), Run("7.3"), Run("6.12"), Run("6.1"), Run(HOST),
    Run(kernels.DEBUG, "wire"), Run("7.3", "wire"), Run("7.3", "lossy"), Run("7.3", GUESTS),
    Run("7.3", FABRIC), Run(kernels.ARM64), Run(kernels.ARM64_16K), Run(kernels.I386),
    Run(kernels.RT), Run(kernels.RT, "wire"), Run(kernels.MANY_CPUS),
)

# The debug kernel takes minutes to start each of these, and runs them on one link only.
SLOW_TO_START = ("apps", "upstream/test_rdma_core", "run/test_libraries")

# These run less than LINKS says. The foreign ones have no test programs in C.
_CONCURRENT = ("kernel", "verbs/test_on_demand", "verbs/test_rdma", "device/test_cpu_time",
               "device/test_teardown", "rings/test_stress", "rings/test_syscalls")
SHORT_PLANS = {
    Run(kernels.RT): (*_CONCURRENT, "wire/test_netdevs", "wire/test_paths", "faults/test_strict"),
    Run(kernels.RT, "wire"): ("kernel", "verbs/test_rdma", "rings/test_stress"),
    Run(kernels.MANY_CPUS): (*_CONCURRENT, "manage/test_resources", f"{HARDENING}/test_soak"),
    Run(kernels.ARM64_16K): ("kernel", "apps/test_storage.Storage.test_nvme_over_fabrics",
                             "stock/test_rdmacm.OneDevice"),
    Run(kernels.ARM64): ("verbs", "kernel", "stock/test_pingpong", "stock/test_rdmacm"),
    Run(kernels.I386): ("verbs", "stock"),
}

# What `make soak` runs, each in a guest of its own.
SOAK = (
    *(f"{HARDENING}/{part}" for part in (
        "test_allocations", "test_teardown.Devices", "test_teardown.Programs", "test_model",
        "test_soak", "test_fuzz.Rings", "test_fuzz.Commands", "test_fuzz.Netlink",
        "test_fuzz.Packets", "test_fuzz.Mads", "test_fabric.Mads", "test_fabric.Model",
        "test_fabric.Teardown", "test_scale", "test_watches.Notes", "test_watches.Teardown")),
    *(f"{HOST}/test_libfuzzer.Fuzzers.test_{part}"
      for part in ("packets", "mads", "switch", "rings")),
)

# These suites can run only in one place, or over one link.
FIXED_PLACE = {KUNIT: kernels.DEBUG, HOST: HOST}
FIXED_LINK = {HOST: DIRECT, GUESTS: GUESTS}


@dataclass
class Selection:
    """For each test file, and for KUnit, patterns of names. An empty one matches all."""

    files: dict[str, list[str]] = field(default_factory=dict)
    kunit: list[str] = field(default_factory=list)

    def add(self, selector: str) -> None:
        suite, _, rest = selector.partition("/")
        if suite == KUNIT:
            self.kunit.append(rest)
            return
        stem, _, pattern = rest.removesuffix(".py").partition(".")
        paths = sorted((suites_folder(suite) / suite).glob(f"{stem or 'test_*'}.py"))
        if not paths:
            raise HarnessError(f"no test matched {selector}")
        for path in paths:
            self.files.setdefault(f"{suite}/{path.stem}", []).append(pattern)


def suites_folder(suite: str) -> Path:
    return TESTING if suite == HOST else TESTING / "suites"


def _selectors(run: Run, wanted: tuple[str, ...], driver: str) -> list[str]:
    """Leaves out what the run cannot do."""
    names = [] if run.place == HOST else sorted(
        {path.parent.name for path in TESTING.glob("suites/*/test_*.py")})
    if driver == "rivet":
        names += [suite for suite, only in FIXED_PLACE.items() if only == run.place]
    elif run.link != DIRECT:
        return []
    names = [name for name in names if FIXED_LINK.get(name, run.link) == run.link]
    if ALL in wanted:
        return [name for name in names if name != HARDENING or run.place == kernels.DEBUG]
    return [it for it in wanted if it.partition("/")[0] in names
            and not (run.place == kernels.DEBUG and it in SLOW_TO_START)]


def make(selectors: list[str], places: list[str], links: list[str], everything: bool,
         driver: str) -> dict[Run, Selection]:
    plan: dict[Run, Selection] = {}
    if everything and selectors:
        places = places or list(kernels.TREES)
    for selector in selectors:
        suite = selector.partition("/")[0]
        for place in ([FIXED_PLACE[suite]] if suite in FIXED_PLACE else
                      [place for place in places if place != HOST] or [kernels.DEFAULT]):
            for link in ([FIXED_LINK[suite]] if suite in FIXED_LINK else
                         [link for link in links if link != GUESTS] or [DIRECT]):
                plan.setdefault(Run(place, link), Selection()).add(selector)
    if not selectors:
        runs = ([Run(place, link) for link in links or [DIRECT]
                 for place in places or [kernels.DEFAULT]] if places or links else
                list(MATRIX) if everything else [])
        wanted = {run: SHORT_PLANS.get(run, LINKS[run.link]) for run in runs} or DEFAULT_PLAN
        for run, parts in wanted.items():
            for selector in _selectors(run, parts, driver):
                plan.setdefault(run, Selection()).add(selector)
    return plan


def for_soak(selectors: list[str]) -> dict[Run, Selection]:
    plan: dict[Run, Selection] = {}
    for selector in selectors or SOAK:
        place = HOST if selector.startswith(f"{HOST}/") else kernels.DEBUG
        plan.setdefault(Run(place, part=selector), Selection()).add(selector)
    return plan


def for_rdma_cores(selectors: list[str], releases: list[str]) -> dict[Run, Selection]:
    selection = Selection()
    for selector in selectors or ["stock"]:
        selection.add(selector)
    return {Run(kernels.DEFAULT, rdma_core=release): selection for release in releases}
