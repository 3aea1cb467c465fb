# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make bench` and `make demo`: the host's side of tools/testing/bench."""

from __future__ import annotations

from bench.table import APART, COLUMNS, MEASURES, TWO_GUESTS

from . import build, layout, shell
from .files import Files
from .kernels import Kernel
from .process import HarnessError, say

DEMO_SECONDS = 600
ROUND_SECONDS = 600


def _run(kernel: Kernel, driver: str, payload: Files, timeout: int, *arguments: str,
         has_peer: bool = False) -> int:
    return shell.run(shell.Session(kernel, ["python3", "-um", *arguments], driver=driver,
                                   device=False, payload=payload, timeout=timeout,
                                   has_peer=has_peer,
                                   environment={"PYTHONPATH": str(layout.TESTING)}))


def demo(kernel: Kernel) -> int:
    say(f"the demo runs in a guest with Linux {kernel.release}")
    return _run(kernel, "rivet", {}, DEMO_SECONDS, "bench.demo")


def _chosen(names: list[str], known: list[str]) -> list[str]:
    if unknown := set(names) - set(known):
        raise HarnessError(f"{' '.join(sorted(unknown))}: choose from {' '.join(known)}")
    return [name for name in known if not names or name in names]


def bench(kernel: Kernel, columns: list[str], measures: list[str], rounds: int) -> int:
    columns, measures = _chosen(columns, list(COLUMNS)), _chosen(measures, list(MEASURES))
    if rounds < 1:
        raise HarnessError("there must be at least one round")
    drivers = {COLUMNS[column] for column in columns}
    payload = build.programs(kernel.tree, "tools/testing/bench")
    if "siw" in drivers:
        payload.update(build.siw(kernel))
    if "scale" in measures:
        payload.update(build.programs(kernel.tree, "tools/testing/c"))
    if "nvme" in measures:
        kernel.tree.require("fio", "nvme-cli")
    if "fabric" in measures:
        kernel.tree.require("opensm")
    for chosen in ([measure for measure in measures if measure not in APART],
                   *([measure] for measure in measures if measure in APART)):
        if chosen and (status := _run(
                kernel, "rivet" if "rivet" in drivers else COLUMNS[columns[0]], payload,
                ROUND_SECONDS * rounds, "bench", str(rounds), ",".join(columns),
                ",".join(chosen), has_peer=TWO_GUESTS in chosen)):
            return status
    return 0
