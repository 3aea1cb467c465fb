# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""On-demand regions, and control over their pages."""
import fcntl
import json
import mmap
import os
import struct

from lib.adapter import readable
from lib.env import wait_for
from lib.family import DUMP_FLAGS, NETLINK_RDMA, Netlink, each, number, parse, put, text
from lib.memory import ALL_ACCESS, ON_DEMAND, PAGE, Region
from lib.net import rdma

_IOC_NEW, _UFFDIO_API, _UFFDIO_REGISTER = 0xaa00, 0xc018aa3f, 0xc020aa00
_UFFD_API, _MODE_MISSING = 0xaa, 1
_STAT_GET = 5 << 10 | 17
_DEV_INDEX, _RES_MR, _STAT_RES, _COUNTERS, _NAME, _VALUE = 1, 40, 75, 80, 82, 83


class OnDemand(Region):
    """It starts on a page, and its guards lie in other pages if its size is of whole ones."""

    def __init__(self, pd, size, access=ALL_ACCESS, offset=PAGE, **options):
        super().__init__(pd, size, access | ON_DEMAND, offset, **options)

    def discard(self):
        """The pages go, and come back as zeros."""
        self.mapping.madvise(mmap.MADV_DONTNEED, self.offset, self.length)


def _counters_of(region):
    counters = (parse(data) for _, data in each(region.get(_COUNTERS, b'')))
    return {text(counter[_NAME]): number(counter[_VALUE]) for counter in counters}


def counts(adapter):
    """The counters of the device's one on-demand region.

    Linux 6.8 refuses `rdma statistic show mr` from a later iproute2, so this asks by itself.
    """
    device, = json.loads(rdma(f'-j dev show {adapter.device.name}'))
    with Netlink(NETLINK_RDMA) as core:
        answers = core.exchange(_STAT_GET, DUMP_FLAGS,
                                put(_DEV_INDEX, device['ifindex']) + put(_STAT_RES, _RES_MR))
        regions = [parse(data) for body in answers for _, data in each(parse(body)[_RES_MR])]
    row, = (row for row in map(_counters_of, regions) if 'page_faults' in row)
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
