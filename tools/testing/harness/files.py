# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Sets of files held in memory, so that a guest runs a snapshot of its inputs."""

from __future__ import annotations

import os
import re
import stat
from pathlib import Path
from typing import Dict, NamedTuple

from .cache import CHECKOUT

# What an in-place `make` or an editor leaves among the sources.
_PRODUCT = re.compile(r"^\.|^(__pycache__|probes\.h|modules\.order|Module\.symvers)$"
                      r"|(\.(o|ko|so|mod|mod\.c)|~)$")


class File(NamedTuple):
    data: bytes
    mode: int = stat.S_IFREG | 0o644


Files = Dict[Path, File]


def read(path: Path) -> File:
    if path.is_symlink():
        return File(os.fsencode(os.readlink(path)), stat.S_IFLNK | 0o777)
    executable = path.stat().st_mode & stat.S_IXUSR
    return File(path.read_bytes(), stat.S_IFREG | (0o755 if executable else 0o644))


def under(prefix: Path, files: Files) -> Files:
    return {prefix / path: file for path, file in files.items()}


def read_folder(top: Path) -> Files:
    return {path.relative_to(top): read(path) for path in top.rglob("*")
            if path.is_symlink() or path.is_file()}


def write_folder(top: Path, files: Files) -> None:
    top.mkdir(parents=True, exist_ok=True)
    for path, file in under(top, files).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(file.mode):
            path.symlink_to(os.fsdecode(file.data))
        else:
            path.write_bytes(file.data)
            path.chmod(stat.S_IMODE(file.mode))


def sources(*names: str) -> Files:
    """The named files and folders of the checkout, as far as they exist."""
    result = {}
    for top in (CHECKOUT / name for name in names):
        for path in (top, *top.rglob("*")):
            if path.is_file() and not any(map(_PRODUCT.search, path.relative_to(top).parts)):
                result[path.relative_to(CHECKOUT)] = read(path.resolve())
    return result
