# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Releases of rdma-core that are newer than Debian's, from conda-forge."""

from __future__ import annotations

import shutil
from pathlib import Path

from . import build
from .cache import folder, locked, write_stamp
from .host import ADMIN_PATH
from .machine import Machine
from .process import HarnessError, step
from .trees import inside

# One for each layout of the provider interface. 59 and 63 share a private ABI.
RELEASES = ["57", "59", "63", "64", "65"]


def _install(release: str) -> Path:
    """Its paths are those under which builds and guests see it."""
    if not release.replace(".", "").isdigit():
        raise HarnessError(f"{release} is no release of rdma-core")
    parent = folder("rdma-core")
    prefix, stamp = parent / release, parent / f"{release}.installed"
    with locked("rdma-core"):
        if not stamp.exists():
            if not shutil.which("micromamba"):
                raise HarnessError("this needs micromamba on the PATH")
            shutil.rmtree(prefix, ignore_errors=True)
            step(f"installing rdma-core {release} in {prefix}", [
                "micromamba", "create", "--yes", "--root-prefix", parent / "mamba",
                "--prefix", prefix, "--relocate-prefix", inside(prefix), "--override-channels",
                "--channel", "conda-forge", f"rdma-core={release}"])
            write_stamp(stamp, "done")
    return prefix


def equip(machine: Machine, release: str) -> None:
    """The guest gets no provider for Debian's libibverbs, so nothing can pass by using that."""
    prefix = _install(release)
    there = inside(prefix)
    machine.payload = {
        **build.module(machine.kernel),
        **build.userspace(machine.kernel.tree, f"-rdma-core-{release}",
                          f"PKG_CONFIG_PATH={there}/lib/pkgconfig",
                          f"LDFLAGS=-Wl,-rpath-link,{there}/lib"),
    }
    machine.shares[there] = prefix
    machine.job["environment"] = {"PATH": f"{there}/bin:{ADMIN_PATH}",
                                  "LD_LIBRARY_PATH": f"{there}/lib"}
