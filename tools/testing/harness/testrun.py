# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make test`: carries out a plan, with one guest for each kernel."""

from __future__ import annotations

import multiprocessing
import os

from . import build, kernels, plan
from .machine import Machine, boot
from .process import HarnessError, say
from .results import FAIL, Report, Result
from .runner import Runner
from .trees import TRIXIE

TEST_SECONDS = 120
DEBUG_TEST_SECONDS = 300
HOST_TEST_SECONDS = 900

# How long past the agent's own time limit a silent guest counts as alive.
GRACE_SECONDS = 60


def _in_guest(name: str, selection: plan.Selection, driver: str, report: Report) -> None:
    kernel = kernels.get(name)
    limit = DEBUG_TEST_SECONDS if kernel.debug else TEST_SECONDS
    payload = {**build.driver(kernel, driver), **build.programs(kernel.tree, "tools/testing/c")}
    job = {"kind": "tests", "driver": driver, "debug": kernel.debug, "time_limit": limit,
           "files": selection.files, "kunit": selection.kunit}
    say(f"booting {kernel.release} with Debian {kernel.tree.suite}")
    with boot(Machine(kernel, job, payload,
                      kernel_arguments=f"kunit.enable={int(bool(selection.kunit))}")) as guest:
        while (message := guest.receive(limit + GRACE_SECONDS))["kind"] != "done":
            if message["kind"] == "expect":
                limit = message["seconds"]
            else:
                report.add(name, Result(**message["result"]))


def _on_host(selection: plan.Selection, driver: str, report: Report) -> None:
    os.environ["RIVET_TEST_DRIVER"] = driver
    runner = Runner(plan.suites_folder(plan.HOST), HOST_TEST_SECONDS,
                    lambda result: report.add(plan.HOST, result))
    for file, patterns in selection.files.items():
        runner.run(file, patterns)


def _run(place: str, selection: plan.Selection, driver: str) -> Report:
    report = Report()
    try:
        if place == plan.HOST:
            _on_host(selection, driver, report)
        else:
            _in_guest(place, selection, driver, report)
    except HarnessError as error:
        report.add(place, Result("the run did not finish", FAIL, str(error)))
    return report


def main(selectors: list[str], places: list[str], everything: bool, driver: str,
         jobs: int) -> int:
    report = Report()
    selections = {}
    try:
        selections = plan.make(selectors, places, everything, driver)
        # Every guest needs this tree, and only one process should ask for a password.
        TRIXIE.require()
    except HarnessError as error:
        report.add("plan", Result(" ".join(selectors), FAIL, str(error)))

    # The debug kernel takes longest, so it starts first.
    order = sorted(selections, key=lambda place: place != kernels.DEBUG)
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        for part in pool.starmap(_run, [(place, selections[place], driver) for place in order],
                                 chunksize=1):
            report.merge(part)
    return report.finish()
