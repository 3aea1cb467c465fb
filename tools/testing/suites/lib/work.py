# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Work requests that know which completion they should end in."""
import itertools
import unittest

import pyverbs.enums as e
from pyverbs.pyverbs_error import PyverbsRDMAError
from pyverbs.wr import SGE, RecvWR, SendWR

from lib.env import ULONG_MAX
from lib.memory import Span

# Every byte of a wr_id is in use, so a truncated one shows.
_ids = itertools.count(0xfedcba9876000000 & ULONG_MAX)

IMM = 0x89abcdef


class Request:
    """`local` is one span or a list of them."""

    def __init__(self, local):
        self.spans = [local] if isinstance(local, Span) else list(local)
        self.length = sum(span.length for span in self.spans)
        self.wr_id = next(_ids)
        self.endpoint = None

    def _build(self, kind, **fields):
        sges = [SGE(s.addr, s.length, s.lkey) for s in self.spans]
        # pyverbs refuses to construct a request without an SGE.
        wr = kind(wr_id=self.wr_id, num_sge=max(len(sges), 1),
                  sg=sges or [SGE(0, 0, 0)], **fields)
        wr.num_sge = len(sges)
        return wr


class Recv(Request):
    def build(self):
        return self._build(RecvWR)

    @property
    def cq(self):
        return self.endpoint.recv_cq


class SendQueueRequest(Request):
    opcode = None
    wc_opcode = None
    imm = None

    def __init__(self, local, signaled=True, inline=False, fence=False,
                 solicited=False):
        super().__init__(local)
        self.flags = (signaled * e.IBV_SEND_SIGNALED |
                      inline * e.IBV_SEND_INLINE |
                      fence * e.IBV_SEND_FENCE |
                      solicited * e.IBV_SEND_SOLICITED)

    def build(self):
        wr = self._build(SendWR, opcode=self.opcode, send_flags=self.flags,
                         imm_data=self.imm or 0)
        self._address(wr)
        if self.endpoint.srqn is not None:
            wr.set_qp_type_xrc(self.endpoint.srqn)
        return wr

    @property
    def cq(self):
        return self.endpoint.send_cq


class Send(SendQueueRequest):
    """On UD, `ah`, `qpn` and `qkey` replace those of the endpoint's peer."""

    wc_opcode = e.IBV_WC_SEND

    def __init__(self, local, imm=None, ah=None, qpn=None, qkey=None, **flags):
        super().__init__(local, **flags)
        self.imm = imm
        self.opcode = e.IBV_WR_SEND if imm is None else e.IBV_WR_SEND_WITH_IMM
        self._route = (ah, qpn, qkey)

    def _address(self, wr):
        if self.endpoint.route:
            wr.set_wr_ud(*(default if own is None else own for own, default
                           in zip(self._route, self.endpoint.route)))


class Rdma(SendQueueRequest):
    def __init__(self, local, remote, **flags):
        super().__init__(local, **flags)
        self.remote = remote

    def _address(self, wr):
        wr.set_wr_rdma(self.remote.rkey, self.remote.addr)


class Write(Rdma):
    wc_opcode = e.IBV_WC_RDMA_WRITE

    def __init__(self, local, remote, imm=None, **flags):
        super().__init__(local, remote, **flags)
        self.imm = imm
        self.opcode = (e.IBV_WR_RDMA_WRITE if imm is None
                       else e.IBV_WR_RDMA_WRITE_WITH_IMM)


class Read(Rdma):
    opcode = e.IBV_WR_RDMA_READ
    wc_opcode = e.IBV_WC_RDMA_READ


class Atomic(Rdma):
    operands = ()

    def _address(self, wr):
        wr.set_wr_atomic(self.remote.rkey, self.remote.addr, *self.operands)


class FetchAdd(Atomic):
    opcode = e.IBV_WR_ATOMIC_FETCH_AND_ADD
    wc_opcode = e.IBV_WC_FETCH_ADD

    def __init__(self, local, remote, add=1, **flags):
        super().__init__(local, remote, **flags)
        self.operands = (add,)


class CompareSwap(Atomic):
    opcode = e.IBV_WR_ATOMIC_CMP_AND_SWP
    wc_opcode = e.IBV_WC_COMP_SWAP

    def __init__(self, local, remote, compare=0, swap=1, **flags):
        super().__init__(local, remote, **flags)
        self.operands = (compare, swap)


def _build(request):
    try:
        return request.build()
    except OverflowError:
        if ULONG_MAX >> 32:
            raise
        raise unittest.SkipTest('32-bit pyverbs cannot post a 64-bit value') from None


def post_list(post, requests):
    """Chain the requests and hand them to a pyverbs post call.

    The error of a refused post has the wr_id of bad_wr in `bad_wr_id`.
    """
    wrs = [_build(request) for request in requests]
    for wr, following in zip(wrs, wrs[1:]):
        wr.next_wr = following
    bad_wr = type(wrs[0])(num_sge=1, sg=[SGE(0, 0, 0)])
    try:
        post(wrs[0], bad_wr)
    except PyverbsRDMAError as error:
        error.bad_wr_id = bad_wr.wr_id
        raise
