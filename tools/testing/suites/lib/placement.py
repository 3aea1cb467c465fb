# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Flush and atomic write, which only newer kernels and libraries have."""
import unittest

import pyverbs.enums as e

from lib.env import KERNEL
from lib.memory import REMOTE_ALL
from lib.work import SendQueueRequest

GLOBAL, PERSISTENT = 1, 2
GLOBAL_ACCESS, PERSISTENT_ACCESS = GLOBAL << 8, PERSISTENT << 8

needs_flush = unittest.skipUnless(KERNEL >= (6, 2) and hasattr(e, 'IBV_WR_FLUSH'),
                                  'flush needs Linux 6.2 and rdma-core 45')


def options():
    """For an Endpoint that makes and takes both."""
    return dict(send_ops=e.IBV_QP_EX_WITH_FLUSH | e.IBV_QP_EX_WITH_ATOMIC_WRITE,
                qp_access_flags=REMOTE_ALL | GLOBAL_ACCESS | PERSISTENT_ACCESS)


class AtomicWrite(SendQueueRequest):
    wc_opcode = 9

    def __init__(self, value, remote, **flags):
        super().__init__([], **flags)
        self.value, self.remote = value, remote

    def add_to(self, qp):
        qp.wr_atomic_write(self.remote.rkey, self.remote.addr, self.value)


class Flush(SendQueueRequest):
    wc_opcode = 8

    def __init__(self, remote, types=GLOBAL, whole=False, **flags):
        super().__init__([], **flags)
        self.remote, self.types, self.whole = remote, types, whole

    def add_to(self, qp):
        qp.wr_flush(self.remote.rkey, self.remote.addr, self.remote.length, self.types,
                    int(self.whole))
