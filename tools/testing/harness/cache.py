# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Where the harness keeps what it makes, and the locks that guard it.

Everything in the cache is made under a lock and marked by a stamp that is
written last, so the next run redoes whatever an interrupted one left half done.
"""

from __future__ import annotations

import fcntl
import os
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from .process import say

CHECKOUT = Path(__file__).resolve().parents[3]
TESTING = CHECKOUT / "tools/testing"
CACHE = Path(os.environ.get("RIVET_CACHE")
             or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "rivet"
             ).expanduser().resolve()


def folder(*parts: str) -> Path:
    path = CACHE.joinpath(*parts)
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def locked(name: str) -> Iterator[None]:
    with open(folder("locks") / name, "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another run that holds {name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def read_stamp(path: Path) -> str:
    return path.read_text() if path.exists() else ""


def write_stamp(path: Path, text: str) -> None:
    """Atomic, because readers check stamps before they take the lock."""
    draft = path.with_name(path.name + ".new")
    draft.write_text(text)
    draft.replace(path)
