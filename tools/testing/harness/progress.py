# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The runs of `make test-all` that have passed on the checkout as it is now."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Callable, NamedTuple

from . import files, kernels, plan
from .cache import CHECKOUT, folder, locked, read_stamp, write_stamp
from .process import HarnessError, say
from .results import Report
from .store import digest

AFRESH = "`make test-all FRESH=1` starts afresh"


def _paths() -> list[Path]:
    """The files that git does not ignore. Without git, all that are not in build/."""
    if (CHECKOUT / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            names = subprocess.run(
                ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"],
                cwd=CHECKOUT, capture_output=True, check=True).stdout
            return [CHECKOUT / os.fsdecode(name) for name in names.split(b"\0")]
    return [path for top in CHECKOUT.iterdir() if top.name not in (".git", "build")
            for path in (top, *top.rglob("*"))]


class Snapshot(NamedTuple):
    content: str
    times: str      # These also show an edit that has been undone.


def _snapshot() -> Snapshot:
    content, times = [], []
    for path in sorted(_paths()):
        # An editor can remove a file at any moment.
        with suppress(FileNotFoundError):
            if path.is_symlink() or path.is_file():
                data, mode = files.read(path)
                content.append((str(path), mode, hashlib.sha256(data).digest()))
                times.append(path.lstat().st_mtime_ns)
    return Snapshot(digest(content), digest(times))


def _kernel(run: plan.Run) -> str:
    if run.place == plan.HOST:
        return os.uname().release
    kernel = kernels.get(run.place)
    return f"{kernel.release} {kernel.identity} {kernel.toolchain}"


class Progress:
    """Keeps a file in the cache for each run that has passed.

    `settings` is whatever else decides what a run does, such as the driver.
    """

    def __init__(self, selections: dict[plan.Run, plan.Selection], settings: object,
                 fresh: bool) -> None:
        self._content = _snapshot().content
        home = folder("passed", digest(str(CHECKOUT)))
        self._records = {run: home / f"{self._content}-{digest((run, selection, settings))}"
                         for run, selection in selections.items()}
        for path in home.iterdir():
            if fresh or not path.name.startswith(self._content):
                path.unlink(missing_ok=True)

    def recall(self) -> dict[plan.Run, Report]:
        """The runs that need not be repeated, with their counts."""
        reports = {}
        for run, path in self._records.items():
            with suppress(ValueError, HarnessError):
                record = json.loads(read_stamp(path))
                if record["kernel"] == _kernel(run):
                    reports[run] = Report.remembered(record["counts"])
            if run not in reports:
                path.unlink(missing_ok=True)
        return reports

    def watch(self, run: plan.Run, carry_out: Callable[[], Report]) -> Report:
        """Records the run if it passes, and if the checkout has held still meanwhile."""
        before = _snapshot()
        report = carry_out()
        if not report.succeeded():
            return report
        if before.content != self._content or _snapshot() != before:
            say(f"the checkout has changed, so the run {run} is not remembered")
            return report
        record = json.dumps({"kernel": _kernel(run), "counts": report.counts()})
        with locked("passed"):
            write_stamp(self._records[run], record)
        return report

    def tell(self) -> None:
        """Says what the same command would have left to do, if it were given now."""
        if _snapshot().content != self._content:
            say("the checkout has changed since this command began, so all runs are left")
            return
        left = [str(run) for run, path in self._records.items() if not path.exists()]
        passed = len(self._records) - len(left)
        say(f"{passed} of {len(self._records)} runs have passed on this tree; "
            f"left: {', '.join(left) or 'none'}")
        if passed:
            say(f"the same command skips the runs that have passed; {AFRESH}")
