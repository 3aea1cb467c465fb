# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Network namespaces that the test process can step into."""
import contextlib
import ctypes
import os

from lib.net import ip

CLONE_NEWNET = 0x40000000

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _open_current():
    return os.open('/proc/self/ns/net', os.O_RDONLY)


@contextlib.contextmanager
def _returning():
    home = _open_current()
    try:
        yield
    finally:
        _check(_libc.setns(home, CLONE_NEWNET))
        os.close(home)


class Namespace:
    """A new network namespace, as a context manager."""

    def __enter__(self):
        with _returning():
            _check(_libc.unshare(CLONE_NEWNET))
            self._fd = _open_current()
            ip('link set lo up')
        return self

    def __exit__(self, *exception):
        self.destroy()

    @property
    def path(self):
        """What `ip link set ... netns` takes."""
        return f'/proc/{os.getpid()}/fd/{self._fd}'

    @contextlib.contextmanager
    def entered(self):
        with _returning():
            _check(_libc.setns(self._fd, CLONE_NEWNET))
            yield

    def destroy(self):
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None
