# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""XRC domains and their SRQs."""
import os

import pyverbs.enums as e
from pyverbs.srq import SRQ, SrqInitAttrEx
from pyverbs.xrcd import XRCD, XRCDInitAttr

from lib.endpoint import XRC_RECV
from lib.work import Recv, post_list


def open_domain(adapter, file=None):
    """Without a file it is the adapter's alone."""
    return adapter.keep(XRCD(adapter.context, XRCDInitAttr(
        e.IBV_XRCD_INIT_ATTR_FD | e.IBV_XRCD_INIT_ATTR_OFLAGS, os.O_CREAT,
        file.fileno() if file else -1)))


class Mailbox:
    """An SRQ with a PD and a CQ of its own. It stands for the endpoint of its receives."""

    type = XRC_RECV
    header_size = 0

    def __init__(self, adapter, xrcd, qpn):
        self.adapter, self.qpn = adapter, qpn
        self.pd, self.recv_cq = adapter.new_pd(), adapter.cq()
        attr = SrqInitAttrEx(max_wr=16, max_sge=2)
        attr.srq_type, attr.pd, attr.xrcd, attr.cq = e.IBV_SRQT_XRC, self.pd, xrcd, self.recv_cq
        attr.comp_mask = (e.IBV_SRQ_INIT_ATTR_TYPE | e.IBV_SRQ_INIT_ATTR_PD |
                          e.IBV_SRQ_INIT_ATTR_CQ | e.IBV_SRQ_INIT_ATTR_XRCD)
        self.srq = adapter.keep(SRQ(adapter.context, attr))
        self.number = self.srq.get_srq_num()

    def blank(self, size, **options):
        return self.adapter.blank(size, self.pd, **options)

    def post(self, recv):
        recv.endpoint = self
        post_list(self.srq.post_recv, [recv])
        return recv

    def expect(self, size):
        return self.post(Recv(self.blank(size)))
