# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make pack`: a finished guest in one file, which needs only QEMU to run a command.

The file is the script packed.sh, followed by its parts. Each starts at a whole block.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from . import host, initramfs, machine, qemu, shell, store
from .cache import folder
from .foreign import ForeignTree
from .kernels import Kernel
from .process import HarnessError, say, step
from .trees import GUEST, TESTED, TRIXIE, Tree

BLOCK = 1 << 16
SCRATCH = 8 << 30

_PACKAGES = (*GUEST, *TESTED, "e2fsprogs", "libdw1t64", "libjson-c5")
_NOT_OF_THE_TREE = ("usr/share/doc", "var/cache/apt", "var/lib/apt/lists")
# Drivers for hardware that the guest does not have are most of a kernel's size.
_NOT_OF_THE_MODULES = ("kernel/sound", *(f"kernel/drivers/{name}" for name in (
    "comedi", "gpu", "hid", "hwmon", "iio", "input", "media", "net/ethernet", "net/wireless",
    "platform", "staging", "usb")))


def _squash(source: Path, image: Path, without: tuple[str, ...]) -> Path:
    """As root, since a tree has files that only root may read."""
    TRIXIE.require("squashfs-tools")
    step(f"compressing {source.name}", [
        *host.as_root(), *qemu.from_trixie("bin/mksquashfs"), source, image, "-quiet",
        "-comp", "zstd", "-Xcompression-level", "9", "-no-xattrs", "-e", *without])
    return image


def _parts(kernel: Kernel, packages: list[str], work: Path) -> dict[str, Path]:
    # A tree for each choice of packages, so that none holds those of an earlier one.
    tree = Tree(f"packed-{store.digest(sorted(packages))[:8]}", kernel.tree.suite,
                base=(*_PACKAGES, *packages))
    tree.require()
    session = shell.Session(kernel, ["true"], installed=True, scratch=SCRATCH)
    job = {**shell.job(session), "packed": True, "shares": {}}
    initramfs.write(work / "initramfs", kernel, {**machine.agent(job), **shell.payload(session)},
                    [*initramfs.NINE_P_MODULES, *initramfs.DISK_MODULES, "squashfs"])
    return {"kernel": kernel.image, "initramfs": work / "initramfs",
            "tree": _squash(tree.path, work / "tree", _NOT_OF_THE_TREE),
            "modules": _squash(kernel.modules, work / "modules", _NOT_OF_THE_MODULES)}


def _script(parts: dict[str, Path]) -> tuple[bytes, list[int]]:
    """Returns the script, and the block at which each part starts."""
    settings = {"block": BLOCK, "scratch": SCRATCH, "kernel_arguments": qemu.KERNEL_ARGUMENTS,
                "emulated_cpu": qemu.X86_CPU[1]}
    starts = [1]
    for name, path in parts.items():
        blocks = -(-path.stat().st_size // BLOCK)
        settings[name] = f"{starts[-1]} {blocks}"
        starts.append(starts[-1] + blocks)
    script = Path(__file__).with_name("packed.sh").read_text()
    for name, value in settings.items():
        script = script.replace(f"@{name}@", str(value))
    return script.encode(), starts


def pack(kernel: Kernel, packages: list[str], target: Path) -> int:
    if isinstance(kernel.tree, ForeignTree) or kernel.tree.suite != TRIXIE.suite:
        raise HarnessError("a packed guest is Debian 13 on x86-64, which that kernel is not for")
    for module in (*initramfs.NINE_P_MODULES, "virtio_blk", "ext4", "squashfs"):
        if not kernel.has(module):
            raise HarnessError(f"a packed guest needs {module}, which {kernel.release} lacks")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{target.name}.new")
    with tempfile.TemporaryDirectory(dir=folder("runs")) as work:
        parts = _parts(kernel, packages, Path(work))
        script, starts = _script(parts)
        with open(draft, "wb") as packed:
            packed.write(script)
            for start, path in zip(starts, parts.values()):
                packed.seek(start * BLOCK)
                with open(path, "rb") as part:
                    shutil.copyfileobj(part, packed)
    os.truncate(draft, starts[-1] * BLOCK)
    draft.chmod(0o755)
    draft.replace(target)
    say(f"wrote {target}, which has {target.stat().st_size >> 20} MiB")
    return 0
