# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Network namespaces that a process can step into."""

from __future__ import annotations

import ctypes
import os
import subprocess
from contextlib import contextmanager
from typing import Iterator

CLONE_NEWNET = 0x40000000

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _open_current() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextmanager
def _returning() -> Iterator[None]:
    home = _open_current()
    try:
        yield
    finally:
        _check(_libc.setns(home, CLONE_NEWNET))
        os.close(home)


class Namespace:
    """A new network namespace. As a context manager it ends with the block."""

    current: Namespace | None = None    # the one that has been entered

    def __init__(self) -> None:
        with _returning():
            _check(_libc.unshare(CLONE_NEWNET))
            self._fd = _open_current()
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

    def __enter__(self) -> Namespace:
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    @property
    def path(self) -> str:
        """What `ip link set ... netns` takes."""
        return f"/proc/{os.getpid()}/fd/{self._fd}"

    def command(self, *argv: str) -> list[str]:
        return ["nsenter", f"--net={self.path}", *argv]

    @contextmanager
    def entered(self) -> Iterator[None]:
        outer = Namespace.current
        with _returning():
            _check(_libc.setns(self._fd, CLONE_NEWNET))
            Namespace.current = self
            try:
                yield
            finally:
                Namespace.current = outer

    def destroy(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1
