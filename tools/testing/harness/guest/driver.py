# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Loading and unloading a driver, and making a device of it."""

from __future__ import annotations

from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from .. import layout
from ..process import HarnessError, capture

MODULES = {"rivet": "rivet", "rxe": "rdma_rxe", "siw": "siw"}

# From the range that RFC 2544 sets aside for benchmarks.
_NETWORK = "198.19"
# Room for the largest InfiniBand MTU and its headers.
MTU = "4200"


def run(*command: str) -> str:
    done = capture(command)
    if done.returncode:
        raise HarnessError(f"{' '.join(command)} failed: {done.stdout.strip()}")
    return done.stdout.strip()


def _loaded(module: str) -> bool:
    return Path("/sys/module", module, "initstate").exists()


def is_loaded(driver: str) -> bool:
    return _loaded(MODULES[driver])


def load(driver: str) -> None:
    ours = layout.BASE / f"{MODULES[driver]}.ko"
    if is_loaded(driver):
        return
    if not ours.exists():
        run("modprobe", MODULES[driver])
        return
    for module in run("modinfo", "-F", "depends", str(ours)).split(","):
        if module and not _loaded(module):
            run("modprobe", module)
    run("insmod", str(ours))


def unload(driver: str) -> None:
    run("rmmod", MODULES[driver])


def _netdev(driver: str) -> str:
    return f"dummy{list(MODULES).index(driver)}"


def add_device(driver: str) -> tuple[str, str]:
    """Makes <driver>0 on a dummy netdev of its own. Returns its name and address."""
    index = list(MODULES).index(driver)
    name, netdev, address = f"{driver}0", _netdev(driver), f"{_NETWORK}.{index}.1"
    run("ip", "link", "add", netdev, "up", "mtu", MTU, "type", "dummy")
    # Addresses that precede a device are in its GID table as soon as it exists.
    run("ip", "address", "add", f"{address}/24", "dev", netdev)
    run("rdma", "link", "add", name, "type", driver, "netdev", netdev)
    return name, address


@contextmanager
def borrowed_device(driver: str) -> Iterator[str]:
    """Yields a device's address. Afterwards another driver can have the UDP port."""
    load(driver)
    name, address = add_device(driver)
    yield address
    run("rdma", "link", "delete", name)
    run("ip", "link", "delete", _netdev(driver))
    if driver != "rivet":
        unload(driver)
