# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make test`: carries out a plan, with one guest for each kernel."""

from __future__ import annotations

import multiprocessing
import os
from typing import Callable

from . import build, files, kernels, layout, plan, rdma_core
from .machine import Machine, boot
from .process import HarnessError, say
from .progress import Progress
from .results import FAIL, Report, Result
from .runner import Runner
from .trees import TRIXIE

TEST_SECONDS = 120
DEBUG_TEST_SECONDS = 300
HOST_TEST_SECONDS = 900

# What tests find in their environment, if the caller has it.
SEED, SECONDS = "RIVET_TEST_SEED", "RIVET_TEST_SECONDS"

# So that a byte of the heap which was never set shows.
POISON = " slub_debug=P,kmalloc-*,skbuff_*"

_MPI = ("openmpi-bin", "python3-mpi4py")
_GLOO = ("g++", "libgloo-dev")

# What only one file, suite or link needs in the tree.
PACKAGES = {
    plan.FABRIC: ("infiniband-diags", "opensm", "srptools"),
    "cluster": ("opensm",),
    "fabric/test_switches": ("graphviz",),
    "fabric/test_topology_files": ("graphviz", "ibsim-utils"),
    "hardening/test_fabric": ("opensm",),
    "manage/test_prometheus": ("promtool",),
    "wire/test_stack": ("nftables", "tshark"),
    "run/test_wireshark": ("tshark",),
    "run/test_libraries": (*_MPI, "libfabric-bin", "ucx-utils"),
    "guests/test_mpi": _MPI,
    "apps/test_storage": ("fio", "nfs-kernel-server", "nvme-cli", "open-iscsi", "tgt"),
    "apps/test_rnbd": ("fio",),
    "apps/test_monitoring": ("prometheus-node-exporter",),
    "apps/test_messaging": (*_MPI, *_GLOO, "libfabric-bin", "qperf", "ucx-utils"),
    "apps/test_cluster": (*_MPI, *_GLOO, "fio", "nvme-cli", "opensm"),
}


def _feature_probe(kernel: kernels.Kernel) -> files.Files:
    if kernel.name != kernels.DEFAULT:
        return {}
    return {**build.programs(kernel.tree, "tools/testing/features"), **build.siw(kernel),
            **files.under(layout.BASE, files.sources("Documentation/verbs.md"))}


def _examples(kernel: kernels.Kernel) -> files.Files:
    return build.programs(kernel.tree, "tools/examples")


def _apps(kernel: kernels.Kernel) -> files.Files:
    return build.programs(kernel.tree, "tools/testing/apps")


# What only one file or suite needs in the guest.
PAYLOADS: dict[str, Callable[[kernels.Kernel], files.Files]] = {
    "apps/test_messaging": _apps,
    "apps/test_cluster": _apps,
    "apps/test_rnbd": build.rnbd,
    "faults/test_programs": _examples,
    "run": _examples,
    "upstream/test_features": _feature_probe,
}

# How long past the agent's own time limit a silent guest counts as alive.
GRACE_SECONDS = 60


def _environment() -> dict[str, str]:
    return {name: os.environ[name] for name in (SEED, SECONDS) if name in os.environ}


def _in_guest(run: plan.Run, selection: plan.Selection, driver: str, report: Report) -> None:
    kernel = kernels.get(run.place)
    users = {run.link, *selection.files, *(file.partition("/")[0] for file in selection.files)}
    kernel.tree.require(*(package for user in users for package in PACKAGES.get(user, ())))
    limit = DEBUG_TEST_SECONDS if kernel.debug else TEST_SECONDS
    job = {"kind": "tests", "driver": driver, "debug": kernel.debug, "time_limit": limit,
           "files": selection.files, "kunit": selection.kunit, "link": run.link,
           "environment": _environment(), "other_kernel": not kernel.has_source}
    machine = Machine(kernel, job, {}, kernel.cpus, has_peer=run.link == plan.GUESTS,
                      kernel_arguments=f"kunit.enable={int(bool(selection.kunit))}"
                      + POISON * kernel.debug)
    if run.rdma_core:
        rdma_core.equip(machine, run.rdma_core)
    else:
        machine.payload = {**build.driver(kernel, driver),
                           **build.programs(kernel.tree, "tools/testing/c")}
    for user in users & PAYLOADS.keys():
        machine.payload.update(PAYLOADS[user](kernel))
    say(f"booting {kernel.release} with Debian {kernel.tree.suite}")
    with boot(machine) as guest:
        while (message := guest.receive(limit + GRACE_SECONDS))["kind"] != "done":
            if message["kind"] == "expect":
                limit = message["seconds"]
            else:
                report.add(str(run), Result(**message["result"]))


def _on_host(selection: plan.Selection, driver: str, report: Report) -> None:
    os.environ["RIVET_TEST_DRIVER"] = driver
    runner = Runner(plan.suites_folder(plan.HOST), HOST_TEST_SECONDS,
                    lambda result: report.add(plan.HOST, result))
    for file, patterns in selection.files.items():
        runner.run(file, patterns)


def _run(run: plan.Run, selection: plan.Selection, driver: str) -> Report:
    report = Report()
    try:
        if run.place == plan.HOST:
            _on_host(selection, driver, report)
        else:
            _in_guest(run, selection, driver, report)
    except HarnessError as error:
        report.add(str(run), Result("the run did not finish", FAIL, str(error)))
    return report


def _watched(run: plan.Run, selection: plan.Selection, driver: str,
             progress: Progress | None) -> Report:
    if not progress:
        return _run(run, selection, driver)
    return progress.watch(run, lambda: _run(run, selection, driver))


def main(make_plan: Callable[[], dict[plan.Run, plan.Selection]], driver: str, jobs: int,
         resume: bool = False, fresh: bool = False) -> int:
    """With `resume`, runs that have passed are not repeated, unless `fresh` forgets them."""
    report = Report()
    selections = {}
    try:
        selections = make_plan()
        # Every guest needs this tree, and only one process should ask for a password.
        TRIXIE.require()
    except HarnessError as error:
        report.add("plan", Result("choosing tests", FAIL, str(error)))

    progress = None
    if resume and selections:
        progress = Progress(selections, (driver, _environment()), fresh)
        for run, earlier in progress.recall().items():
            del selections[run]
            report.merge(earlier)
        progress.tell()

    try:
        with multiprocessing.get_context("fork").Pool(max(jobs, 1)) as pool:
            for part in pool.starmap(_watched, [(*item, driver, progress)
                                                for item in selections.items()], chunksize=1):
                report.merge(part)
    finally:
        if progress:
            progress.tell()
    return report.finish()
