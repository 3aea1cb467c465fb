# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""How long clusters take to come up."""

from __future__ import annotations

import time

from harness.guest import driver

from .table import CLUSTER_HOSTS

_OPTIONS = {"ethernet": (), "infiniband": ("--infiniband",)}


def _seconds(hosts: int, *options: str) -> float:
    start = time.monotonic()
    driver.run("rivet", "cluster", "up", str(hosts), *options)
    seconds = time.monotonic() - start
    driver.run("rivet", "cluster", "down")
    return seconds


def measure() -> dict[str, float]:
    """A first cluster loads the modules, which would flatter the ratio."""
    driver.load("rivet")
    for options in _OPTIONS.values():
        _seconds(1, *options)
    return {f"cluster {layer} {hosts}": _seconds(hosts, *options)
            for layer, options in _OPTIONS.items() for hosts in CLUSTER_HOSTS}
