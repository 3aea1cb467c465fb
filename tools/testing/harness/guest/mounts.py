# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The file systems that a command sees: the caller's root and working folder."""

from __future__ import annotations

import ctypes
import os
import shutil
from pathlib import Path

from .. import layout

_MS_RDONLY, _MS_BIND, _MS_MOVE, _MS_REC = 0x1, 0x1000, 0x2000, 0x4000
_CLONE_NEWNS = 0x20000
_9P = "trans=virtio,version=9p2000.L,msize=512000"

_libc = ctypes.CDLL(None, use_errno=True)


def _check(status: int, what: str) -> None:
    if status:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)


def _mount(source: str, target: Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    target.mkdir(parents=True, exist_ok=True)
    _check(_libc.mount(os.fsencode(source), bytes(target), kind.encode(), ctypes.c_ulong(flags),
                       options.encode()), f"mount {target}")


def _mount_over(tag: str, files: Path, scratch: Path, target: Path) -> None:
    """Mount a folder of the host with files laid over it, and writes going to memory."""
    lower, upper, work = (scratch / name for name in ("lower", "upper", "work"))
    _mount(tag, lower, "9p", _MS_RDONLY, f"{_9P},cache=loose")
    files.mkdir(parents=True, exist_ok=True)
    shutil.copytree(files, upper, symlinks=True)
    work.mkdir()
    _mount(tag, target, "overlay", 0, f"lowerdir={lower},upperdir={upper},workdir={work}")


def mount_shares(places: dict[str, str]) -> None:
    """What the payload has put in such a place stays there."""
    for tag, place in places.items():
        _mount_over(tag, Path(place), Path("/run", tag), Path(place))


def enter_host_root() -> None:
    """Make the caller's root this process's own, with writes going to memory.

    Process 1 stays in the tree, so the kernel still finds modprobe and its
    modules there. The new root is moved onto /, because a merely chrooted
    process may not create user namespaces.
    """
    root = Path("/run/host/root")
    _check(_libc.unshare(_CLONE_NEWNS), "unshare")
    _mount_over("host", layout.HOST_OVERLAY, root.parent, root)
    for name in ("dev", "proc", "sys", f"usr/lib/modules/{os.uname().release}",
                 layout.BASE.relative_to("/")):
        _mount(f"/{name}", root / name, flags=_MS_BIND | _MS_REC)
    os.chdir(root)
    _mount(".", Path("/"), flags=_MS_MOVE)
    os.chroot(".")


def enter_workdir(path: Path) -> None:
    """cache=mmap writes through to the host, yet allows shared mappings."""
    _mount("work", path, "9p", 0, f"{_9P},cache=mmap")
    os.chdir(path)
