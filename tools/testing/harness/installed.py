# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Puts rivet.ko where modprobe finds it, and the kernel's configuration where scripts do."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from . import files, host, store
from .files import File, Files
from .kernels import Kernel
from .process import step

PLACE = Path("updates/rivet.ko")
_INPUTS = ("kernel", "modules.order", "modules.builtin", "modules.builtin.modinfo")


def _indexes(kernel: Kernel, module: File) -> Files:
    """depmod runs on the host, since an emulated one takes minutes."""
    host.require("kmod")
    with tempfile.TemporaryDirectory() as base:
        home = Path(base, "lib/modules", kernel.release)
        files.write_folder(home, {PLACE: module})
        for name in _INPUTS:
            (home / name).symlink_to(kernel.modules / name)
        step(f"indexing the modules of {kernel.release}", [
            *host.admin_environment(), "depmod", "-C", "/dev/null", "-b", base, kernel.release])
        return {Path(path.name): files.read(path) for path in home.glob("modules.*")
                if not path.is_symlink()}


def module(kernel: Kernel, rivet: File) -> Files:
    # All that the indexes say of a module: what it needs, its other names, and its exports.
    indexed = sorted(set(re.findall(rb"(?:depends=|alias=|__ksymtab_)[^\0]*", rivet.data)))
    indexes = store.remembered(f"indexes-{kernel.identity}", (indexed, kernel.toolchain),
                               lambda: _indexes(kernel, rivet))
    return files.under(Path("/usr/lib/modules", kernel.release), {**indexes, PLACE: rivet})


def config(kernel: Kernel) -> Files:
    return {Path(f"boot/config-{kernel.release}"): File(kernel.config.read_bytes())}
