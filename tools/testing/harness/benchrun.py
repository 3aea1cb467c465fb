# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make bench` and `make demo`: the host's side of tools/testing/bench."""

from __future__ import annotations

import json
import subprocess
import tempfile
from pathlib import Path

from bench import plot
from bench.report import Report
from bench.table import (APART, COLUMNS, CONFINED, COUNTED, MEASURES, POSSIBLE_CPUS,
                         SAMPLES_FILE, TWO_GUESTS)

from . import build, layout, shell
from .cache import CHECKOUT
from .files import Files
from .kernels import Kernel
from .process import HarnessError, say
from .trees import TRIXIE

DEMO_SECONDS = 600
ROUND_SECONDS = 1200
CPUS = 2
RESULTS = CHECKOUT / "build/bench"


def _run(kernel: Kernel, driver: str, payload: Files, timeout: int, *arguments: str,
         has_peer: bool = False, workdir: Path | None = None, counting: bool = False,
         possible_cpus: int = 0, confined: bool = False) -> int:
    return shell.run(shell.Session(kernel, ["python3", "-um", *arguments], driver=driver,
                                   device=False, payload=payload, timeout=timeout,
                                   has_peer=has_peer, workdir=workdir,
                                   cpus=1 if counting else CPUS, counting=counting,
                                   possible_cpus=possible_cpus, confined=confined,
                                   environment={"PYTHONPATH": str(layout.TESTING)}))


def demo(kernel: Kernel) -> int:
    say(f"the demo runs in a guest with Linux {kernel.release}")
    return _run(kernel, "rivet", build.programs(kernel.tree, "tools/examples"), DEMO_SECONDS,
                "bench.demo")


def _chosen(names: list[str], known: list[str]) -> list[str]:
    if unknown := set(names) - set(known):
        raise HarnessError(f"{' '.join(sorted(unknown))}: choose from {' '.join(known)}")
    return [name for name in known if not names or name in names]


def _publish(report: Report) -> None:
    print(f"\n{report.text()}", flush=True)
    RESULTS.mkdir(parents=True, exist_ok=True)
    figures, picture = RESULTS / "bench.json", RESULTS / "bench.svg"
    figures.write_text(json.dumps(report.json(), indent=1) + "\n")
    say(f"wrote {figures}")

    # An earlier run's would pass for this one's.
    picture.unlink(missing_ok=True)
    if script := plot.script(report):
        drawn = subprocess.run(TRIXIE.command(["gnuplot"]), input=script.encode(),
                               stdout=subprocess.PIPE)
        if drawn.returncode:
            raise HarnessError(f"gnuplot failed with status {drawn.returncode}")
        picture.write_bytes(drawn.stdout)
        say(f"wrote {picture}")


def bench(kernel: Kernel, columns: list[str], measures: list[str], rounds: int) -> int:
    columns, measures = _chosen(columns, list(COLUMNS)), _chosen(measures, list(MEASURES))
    if rounds < 1:
        raise HarnessError("there must be at least one round")
    drivers = {COLUMNS[column] for column in columns}
    payload = build.programs(kernel.tree, "tools/testing/bench")
    if "siw" in drivers and not set(measures) <= set(COUNTED):
        payload.update(build.siw(kernel))
    if "scale" in measures:
        payload.update(build.programs(kernel.tree, "tools/testing/c"))
    if "nvme" in measures:
        kernel.tree.require("fio", "nvme-cli")
    if {"fabric", "switches", "cluster"} & set(measures):
        kernel.tree.require("opensm")
    if "sizes" in measures:
        TRIXIE.require("gnuplot-nox")

    report = Report(kernel.release, CPUS, rounds)
    status = 0
    for chosen in filter(None, ([measure for measure in measures if measure not in APART],
                                *([measure] for measure in measures if measure in APART))):
        # Instruction counts repeat, so one round of those is enough.
        counting = chosen[0] in COUNTED
        with tempfile.TemporaryDirectory() as work:
            status = _run(kernel, "rivet" if "rivet" in drivers else COLUMNS[columns[0]], payload,
                          ROUND_SECONDS * rounds, "bench", str(1 if counting else rounds),
                          ",".join(columns), ",".join(chosen), has_peer=TWO_GUESTS in chosen,
                          workdir=Path(work), counting=counting,
                          possible_cpus=POSSIBLE_CPUS.get(chosen[0], 0),
                          confined=CONFINED in chosen)
            if status:
                break
            report.samples.update(json.loads(Path(work, SAMPLES_FILE).read_text()))
    _publish(report)
    return status
