# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A kernel of the caller's own: a folder in which it was built, or its installed headers."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from . import host
from .cache import folder, locked, read_stamp, write_stamp
from .process import HarnessError, step
from .store import digest
from .trees import THIS_MACHINE

NEEDS = Path(__file__).with_name("guest.config")


class Found(NamedTuple):
    release: str
    identity: str
    image: Path
    modules: Path
    toolchain: tuple[str, ...]


def _options(path: Path) -> dict[str, str]:
    lines = (line.partition("=") for line in path.read_text(errors="replace").splitlines())
    return {name: value.strip('"') for name, _, value in lines if name.startswith("CONFIG_")}


def _check(kdir: Path, config: dict[str, str]) -> None:
    missing = [name for name in _options(NEEDS) if name not in config]
    if "CONFIG_VIRTIO_FS" in config:
        missing = [name for name in missing if "9P" not in name]
    if missing:
        raise HarnessError(f"a guest needs {' '.join(missing)}, which the kernel in {kdir} lacks. "
                           f"Add {NEEDS} to its configuration, and build it again")


def _toolchain(config: dict[str, str]) -> tuple[str, ...]:
    """The compiler that built the kernel, if this machine has it."""
    if "CONFIG_CC_IS_CLANG" in config:
        return ("LLVM=1",) if "CONFIG_LD_IS_LLD" in config else ("CC=clang",)
    compiler = config.get("CONFIG_CC_VERSION_TEXT", "").partition(" ")[0]
    return (f"CC={compiler}",) if shutil.which(compiler) else ()


def _collect_modules(kdir: Path, identity: str, state: str, toolchain: tuple[str, ...]) -> Path:
    home = folder("kernels", identity)
    with locked(identity):
        if read_stamp(home / "collected") != state:
            host.require("kmod")
            step(f"collecting the modules of {kdir}", THIS_MACHINE.command([
                "make", "-C", kdir, *toolchain, f"INSTALL_MOD_PATH={home}", "INSTALL_MOD_STRIP=1",
                "modules_install"]))
            write_stamp(home / "collected", state)
    return home


def examine(kdir: Path) -> Found:
    if not (kdir / "Module.symvers").exists():
        raise HarnessError(f"{kdir} has no Module.symvers: KERNEL takes a folder in which a kernel "
                           "and its modules were built, or that of an installed kernel's headers")
    config = _options(kdir / ".config")
    _check(kdir, config)
    release = (kdir / "include/generated/utsrelease.h").read_text().split('"')[1]
    image, toolchain = kdir / "arch/x86/boot/bzImage", _toolchain(config)
    installed = not image.exists()
    if installed:
        image = Path(f"/boot/vmlinuz-{release}")
    if not os.access(image, os.R_OK):
        raise HarnessError(f"{kdir} has no arch/x86/boot/bzImage, and {image} cannot be read")

    # A rebuild may have changed only one of the kernel's modules.
    order = kdir / "modules.order"
    modules = [] if installed else [(kdir / name).with_suffix(".ko")
                                    for name in order.read_text().split()]
    state = digest([(path, path.stat().st_mtime_ns) for path in (image, *modules) if path.exists()])
    identity = f"{release}-{digest(kdir)[:12]}"
    root = Path("/") if installed else _collect_modules(kdir, identity, state, toolchain)
    # make ignores the last variable. It tells the store one build of the kernel from the next.
    return Found(release, identity, image, root / "lib/modules" / release,
                 (*toolchain, f"RIVET_KERNEL_STATE={state}"))
