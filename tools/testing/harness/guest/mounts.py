# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The file systems that a command sees: the caller's root and working folder, and a disk."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from .. import layout
from .driver import run

_MS_RDONLY, _MS_BIND, _MS_REC = 0x1, 0x1000, 0x4000
_MNT_DETACH = 2
_9P = "trans=virtio,version=9p2000.L,msize=512000"

_libc = ctypes.CDLL(None, use_errno=True)


def _check(status: int, what: str) -> None:
    if status:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)


def _mount(source: str, target: Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    target.mkdir(parents=True, exist_ok=True)
    _check(_libc.mount(os.fsencode(source), bytes(target), kind.encode(), ctypes.c_ulong(flags),
                       options.encode()), f"mount {target}")


def mount_export(tag: str, target: Path, cache: str, flags: int = 0) -> None:
    """`cache` is 9p's option of that name."""
    if (Path("/sys/bus/virtio/drivers/9pnet_virtio").exists()
            and "9p" in Path("/proc/filesystems").read_text().split()):
        _mount(tag, target, "9p", flags, f"{_9P},cache={cache}")
    else:
        _mount(tag, target, "virtiofs", flags)


def _mount_over(tag: str, files: Path, scratch: Path, target: Path) -> None:
    """Mount a folder of the host with files laid over it, and writes going to memory."""
    lower, upper, work = (scratch / name for name in ("lower", "upper", "work"))
    mount_export(tag, lower, "loose", _MS_RDONLY)
    files.mkdir(parents=True, exist_ok=True)
    shutil.copytree(files, upper, symlinks=True)
    work.mkdir()
    _mount(tag, target, "overlay", 0, f"lowerdir={lower},upperdir={upper},workdir={work}")


def mount_shares(places: dict[str, str]) -> None:
    """What the payload has put in such a place stays there."""
    for tag, place in places.items():
        _mount_over(tag, Path(place), Path("/run", tag), Path(place))


def mount_scratch() -> None:
    """The disk is new and reads as zeros, so nothing on it has to be cleared."""
    disk = "/dev/disk/by-id/virtio-scratch"
    run("mkfs.ext4", "-q", "-E", "nodiscard,lazy_itable_init=1,lazy_journal_init=1", disk)
    _mount(disk, layout.SCRATCH, "ext4", 0, "noinit_itable")
    layout.SCRATCH.chmod(0o1777)


def make_static_nodes() -> None:
    """Opening a node such as /dev/loop-control loads its module. Elsewhere systemd makes them."""
    index = Path("/lib/modules", os.uname().release, "modules.devname").read_text()
    for name, kind, major, minor in re.findall(r"(?m)^\w+ (\S+) ([bc])(\d+):(\d+)$", index):
        node = Path("/dev", name)
        node.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            os.mknod(node, 0o600 | (stat.S_IFBLK if kind == "b" else stat.S_IFCHR),
                     os.makedev(int(major), int(minor)))


def enter_host_root() -> None:
    """Make the caller's root the guest's, with writes going to memory.

    pivot_root() takes process 1 and the kernel's helpers along. Were process 1 left in
    the tree, systemd's tools would take the guest for a chroot and refuse to work.
    """
    root = Path("/run/host/root")
    _mount_over("host", layout.HOST_OVERLAY, root.parent, root)
    for place in (Path("/dev"), Path("/proc"), Path("/sys"), layout.BASE, layout.SCRATCH,
                  Path("/usr/lib/modules", os.uname().release)):
        if place.exists():
            _mount(str(place), root / place.relative_to("/"), flags=_MS_BIND | _MS_REC)
    # The caller's /run describes daemons that the guest does not have.
    _mount("run", root / "run", "tmpfs", 0, "mode=755")
    _mount("lock", root / "run/lock", "tmpfs", 0, "mode=1777")
    os.chdir(root)
    _check(_libc.pivot_root(b".", b"."), "pivot_root")
    _check(_libc.umount2(b".", _MNT_DETACH), "umount")
    os.chdir("/")


def enter_workdir(path: Path) -> None:
    """cache=mmap writes through to the host, yet allows shared mappings."""
    mount_export("work", path, "mmap")
    os.chdir(path)
