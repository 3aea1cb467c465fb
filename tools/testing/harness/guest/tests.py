# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The job of `make test`: load the driver, run the tests, unload it."""

from __future__ import annotations

import os
import time
from dataclasses import asdict
from pathlib import Path

from .. import layout
from ..channel import Channel, Message
from ..process import HarnessError
from ..results import FAIL, PASS, Result
from ..runner import Runner
from . import driver, kernel_log, kunit


def _unload(name: str, debug: bool) -> Result:
    result, start = Result("unload", PASS), time.monotonic()
    modules = Path("/proc/modules").read_text()
    try:
        driver.unload(name)
    except HarnessError as error:
        result.fail(str(error))
    if debug and (leaks := kernel_log.leaks()):
        # Stacks lose their symbols with the module, so say where it was.
        where = "".join(line for line in modules.splitlines(True) if line.startswith("rivet"))
        result.fail(f"kmemleak: {leaks.count('unreferenced object')} objects\n"
                    f"{where}{leaks[:8000]}")
    result.seconds = time.monotonic() - start
    return result


def run(channel: Channel, job: Message) -> None:
    log = kernel_log.KernelLog()

    def report(result: Result) -> None:
        trouble, text = log.check()
        if text and (trouble or result.status == FAIL):
            result.fail(f"--- kernel log ---\n{text}")
        channel.send("result", result=asdict(result))

    def expect(seconds: float, what: str) -> None:
        kernel_log.mark(what)
        channel.send("expect", seconds=seconds)

    os.chdir("/tmp")
    os.environ.update(job["environment"])
    driver.load(job["driver"])
    trouble, text = log.check()
    if trouble:
        report(Result("load", FAIL, text))
    for result in kunit.results(job["kunit"]):
        report(result)

    runner = Runner(layout.SUITES, job["time_limit"], report, expect, kernel_log.dump_tasks)
    for file, patterns in job["files"].items():
        runner.run(file, patterns)

    expect(job["time_limit"], "unload")
    report(_unload(job["driver"], job["debug"]))
    channel.send("done")
