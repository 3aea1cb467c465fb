# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Loading and unloading a driver, and making a device of it."""

from __future__ import annotations

from pathlib import Path

from .. import layout
from ..process import HarnessError, capture

MODULES = {"rivet": "rivet", "rxe": "rdma_rxe", "siw": "siw"}

# From the range that RFC 2544 sets aside for benchmarks.
_NETWORK = "198.19"
# Room for the largest InfiniBand MTU and its headers.
_MTU = "4200"


def _run(*command: str) -> str:
    done = capture(command)
    if done.returncode:
        raise HarnessError(f"{' '.join(command)} failed: {done.stdout.strip()}")
    return done.stdout.strip()


def _loaded(module: str) -> bool:
    return Path("/sys/module", module, "initstate").exists()


def load(driver: str) -> None:
    ours = layout.BASE / f"{MODULES[driver]}.ko"
    if _loaded(MODULES[driver]):
        return
    if not ours.exists():
        _run("modprobe", MODULES[driver])
        return
    for module in _run("modinfo", "-F", "depends", str(ours)).split(","):
        if module and not _loaded(module):
            _run("modprobe", module)
    _run("insmod", str(ours))


def unload(driver: str) -> None:
    _run("rmmod", MODULES[driver])


def add_device(driver: str) -> tuple[str, str]:
    """Makes <driver>0 on a dummy netdev of its own. Returns its name and address."""
    index = list(MODULES).index(driver)
    name, netdev, address = f"{driver}0", f"dummy{index}", f"{_NETWORK}.{index}.1"
    _run("ip", "link", "add", netdev, "up", "mtu", _MTU, "type", "dummy")
    # Addresses that precede a device are in its GID table as soon as it exists.
    _run("ip", "address", "add", f"{address}/24", "dev", netdev)
    _run("rdma", "link", "add", name, "type", driver, "netdev", netdev)
    return name, address
