# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Releases of rdma-core that are newer than Debian's, from conda-forge."""

from __future__ import annotations

from . import build, conda
from .host import ADMIN_PATH
from .machine import Machine
from .process import HarnessError
from .trees import inside

# One for each layout of the provider interface. 59 and 63 share a private ABI.
RELEASES = ["57", "59", "63", "64", "65"]


def equip(machine: Machine, release: str) -> None:
    """The guest gets no provider for Debian's libibverbs, so nothing can pass by using that."""
    if not release.replace(".", "").isdigit():
        raise HarnessError(f"{release} is no release of rdma-core")
    prefix = conda.install("rdma-core", release)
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
