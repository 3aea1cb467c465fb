# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""On-demand regions, and control over their pages."""
import fcntl
import json
import mmap
import os
import struct

from lib.adapter import readable
from lib.env import wait_for
from lib.memory import ALL_ACCESS, ON_DEMAND, PAGE, Region
from lib.net import rdma

_IOC_NEW, _UFFDIO_API, _UFFDIO_REGISTER = 0xaa00, 0xc018aa3f, 0xc020aa00
_UFFD_API, _MODE_MISSING = 0xaa, 1


class OnDemand(Region):
    """It starts on a page, and its guards lie in other pages if its size is of whole ones."""

    def __init__(self, pd, size, access=ALL_ACCESS, offset=PAGE, **options):
        super().__init__(pd, size, access | ON_DEMAND, offset, **options)

    def discard(self):
        """The pages go, and come back as zeros."""
        self.mapping.madvise(mmap.MADV_DONTNEED, self.offset, self.length)


def counts(adapter):
    """The counters of the device's one on-demand region."""
    row, = (row for row in json.loads(rdma('-j statistic show mr'))
            if row['ifname'] == adapter.device.name and 'page_faults' in row)
    return row


class Gate:
    """Faults in an on-demand region block until this opens. Its pages are then zeros."""

    def __init__(self, region):
        with open('/dev/userfaultfd') as maker:
            self._fd = fcntl.ioctl(maker, _IOC_NEW, os.O_NONBLOCK | os.O_CLOEXEC)
        fcntl.ioctl(self._fd, _UFFDIO_API, struct.pack('3Q', _UFFD_API, 0, 0))
        region.discard()
        fcntl.ioctl(self._fd, _UFFDIO_REGISTER,
                    struct.pack('4Q', region.addr, region.length, _MODE_MISSING, 0))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.open()

    def wait_for_fault(self):
        wait_for(lambda: readable(self._fd), 'a fault')

    def count_faults(self):
        """How many are blocked."""
        with open(f'/proc/self/fdinfo/{self._fd}') as info:
            return int(dict(line.split(':', 1) for line in info)['total'])

    def open(self):
        if self._fd is not None:
            os.close(self._fd)
        self._fd = None
