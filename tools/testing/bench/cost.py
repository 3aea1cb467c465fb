# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Instructions for one request. The guest's clock must count instructions."""

from __future__ import annotations

import re

from harness import layout
from harness.guest import driver, fabric

from .adapter import Adapter


def _figures(printed: str) -> dict[str, float]:
    return {kind: float(count) for kind, count in re.findall(r"(?m)^(\w+) (\S+)$", printed)}


def _count(adapter: Adapter, program: str = "cost", *under: str) -> dict[str, float]:
    with adapter.at_server():
        printed = driver.run(*under, str(layout.PROGRAMS / program), adapter.server.device,
                             adapter.server.gid_index)
    return _figures(printed)


def _set_direct(adapter: Adapter, mode: str) -> None:
    driver.run("rivet", "set", adapter.server.device, "direct", mode)


def measure(adapter: Adapter) -> dict[str, float]:
    """rxe has only one path, which stands beside each of rivet's."""
    direct = wire = _count(adapter)
    watched = {}
    if adapter.column == "rivet":
        watched = _count(adapter, "cost", "rivet", "run", "--")
        _set_direct(adapter, "off")
        wire = _count(adapter)
        _set_direct(adapter, "on")
    paths = {"direct": direct, "wire": wire, "run": watched}
    return {f"cost {path} {kind}": count for path, counts in paths.items()
            for kind, count in counts.items()}


def control(adapter: Adapter, name: str) -> dict[str, float]:
    counts = _count(adapter, "control")
    counts["region"] = counts["register"] + counts["deregister"]
    counts["qp"] = counts["create"] + counts["connect"] + counts["destroy"]
    return {f"{name} {kind}": count for kind, count in counts.items()}


def across_switches() -> dict[str, float]:
    """The first and the third adapter of the tree share a leaf, and the second is on the other."""
    adapters = ("tree0", "tree1", "tree2")
    for name in adapters:
        fabric.add_adapter(name, "tree", *("--topology", "fat-tree:2,2") * (name == adapters[0]))
    with fabric.opensm(adapters[0]) as manager:
        manager.wait_for(*adapters)
    counts = {switches: _figures(driver.run(str(layout.PROGRAMS / "cost"), adapters[0], "0", peer))
              for switches, peer in ((1, adapters[2]), (3, adapters[1]))}
    driver.run("rivet", "fabric", "del", "--fabric", "tree")
    return {f"switches {switches} {kind}": count for switches, figures in counts.items()
            for kind, count in figures.items()}
