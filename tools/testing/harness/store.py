# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What builds have made, kept by the content of their inputs, for all checkouts."""

from __future__ import annotations

import hashlib
import os
import shutil
import time
from typing import Callable

from . import files
from .cache import folder, locked
from .files import Files

# For each kind of product. Those that were used longest ago go first.
KEPT = 12


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def remembered(kind: str, inputs: object, make: Callable[[], Files]) -> Files:
    """What `make` returns, unless the store has that for the same inputs."""
    home, key = folder("products", kind), digest(inputs)
    entry, draft = home / key, home / f"{key}.new"
    with locked(f"products-{kind}"):
        if not entry.exists():
            product = make()
            shutil.rmtree(draft, ignore_errors=True)
            files.write_folder(draft, product)
            draft.rename(entry)
        os.utime(entry, ns=(time.time_ns(),) * 2)
        for old in sorted(home.iterdir(), key=lambda it: it.stat().st_mtime_ns)[:-KEPT]:
            # Renamed first, so that an interrupted removal leaves no part of an entry.
            shutil.rmtree(old.rename(old.with_suffix(".old")))
        return files.read_folder(entry)
