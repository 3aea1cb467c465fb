# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Instructions for one request. The guest's clock must count instructions."""

from __future__ import annotations

from harness import layout
from harness.guest import driver

from .adapter import Adapter


def _count(adapter: Adapter, program: str = "cost") -> dict[str, float]:
    with adapter.at_server():
        printed = driver.run(str(layout.PROGRAMS / program), adapter.server.device,
                             adapter.server.gid_index)
    return {kind: float(count) for kind, count in map(str.split, printed.splitlines())}


def _set_direct(adapter: Adapter, mode: str) -> None:
    driver.run("rivet", "set", adapter.server.device, "direct", mode)


def measure(adapter: Adapter) -> dict[str, float]:
    """rxe has only one path, which stands beside each of rivet's."""
    direct = wire = _count(adapter)
    if adapter.column == "rivet":
        _set_direct(adapter, "off")
        wire = _count(adapter)
        _set_direct(adapter, "on")
    return {f"cost {path} {kind}": count for path, counts in (("direct", direct), ("wire", wire))
            for kind, count in counts.items()}


def control(adapter: Adapter, name: str) -> dict[str, float]:
    counts = _count(adapter, "control")
    counts["region"] = counts["register"] + counts["deregister"]
    counts["qp"] = counts["create"] + counts["connect"] + counts["destroy"]
    return {f"{name} {kind}": count for kind, count in counts.items()}
