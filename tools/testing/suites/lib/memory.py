# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Registered memory, fenced in by bytes that nothing may change."""
import contextlib
import copy
import mmap
import pathlib
import random
import sys

import pyverbs.enums as e

from lib import native

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PAGE = mmap.PAGESIZE

LOCAL_WRITE = int(e.IBV_ACCESS_LOCAL_WRITE)
REMOTE_WRITE = int(e.IBV_ACCESS_REMOTE_WRITE)
REMOTE_READ = int(e.IBV_ACCESS_REMOTE_READ)
REMOTE_ATOMIC = int(e.IBV_ACCESS_REMOTE_ATOMIC)
REMOTE_ALL = REMOTE_WRITE | REMOTE_READ | REMOTE_ATOMIC
ALL_ACCESS = LOCAL_WRITE | REMOTE_ALL
MW_BIND = int(e.IBV_ACCESS_MW_BIND)
ZERO_BASED = int(e.IBV_ACCESS_ZERO_BASED)
ON_DEMAND = int(e.IBV_ACCESS_ON_DEMAND)

BLANK = b'\xa5'
GUARD_SIZE = 64

_random = random.Random(0)


def noise(size):
    """Bytes that differ from call to call, but not from run to run."""
    # A prime period keeps long runs cheap and still shows a misplaced page.
    period = _random.randbytes(min(size, 65521))
    return (period * (size // 65521 + 1))[:size]


@contextlib.contextmanager
def reserve_huge_pages(count):
    setting = pathlib.Path('/proc/sys/vm/nr_hugepages')
    setting.write_text(str(count))
    try:
        yield
    finally:
        setting.write_text('0')


class Span:
    """Bytes of a region, with the address and keys that a request uses."""

    def __init__(self, view, addr, lkey, rkey):
        self.view = view
        self.addr = addr
        self.length = len(view)
        self.lkey = lkey
        self.rkey = rkey

    def __getitem__(self, part):
        start = part.indices(self.length)[0]
        return Span(self.view[part], self.addr + start, self.lkey, self.rkey)

    def but(self, **changes):
        """The same bytes under a wrong address, length or key."""
        span = copy.copy(self)
        vars(span).update(changes)
        return span

    @property
    def data(self):
        return bytes(self.view)

    @data.setter
    def data(self, data):
        self.view[:] = data

    @property
    def value(self):
        """The bytes as the word that an atomic sees."""
        return int.from_bytes(self.view, sys.byteorder)

    def is_blank(self):
        return self.data == BLANK * len(self.view)


class Region(Span):
    """A blank memory region that starts `offset` bytes into a mapping."""

    def __init__(self, pd, size, access=ALL_ACCESS, offset=GUARD_SIZE,
                 iova=None, mapping=None):
        end = offset + size
        if mapping is None:
            mapping = mmap.mmap(-1, end + GUARD_SIZE, mmap.MAP_PRIVATE)
            mapping.write(BLANK * len(mapping))
        whole = memoryview(mapping)
        self._guards = [(guard, bytes(guard)) for guard in
                        (whole[:offset][-GUARD_SIZE:],
                         whole[end:][:GUARD_SIZE])]
        self.mapping, self.offset = mapping, offset
        address = native.address_of(mapping) + offset
        iova = address if iova is None else iova
        self.mr = self._register(pd, address, size, iova, access)
        super().__init__(whole[offset:end], iova, self.mr.lkey, self.mr.rkey)

    _register = staticmethod(native.reg_mr)
    _deregister = staticmethod(native.dereg_mr)

    def guards_intact(self):
        return all(guard == before for guard, before in self._guards)

    def deregister(self):
        if self.mr is not None:
            self._deregister(self.mr)
            self.mr = None


def data_of(spans):
    return b''.join(span.data for span in spans)
