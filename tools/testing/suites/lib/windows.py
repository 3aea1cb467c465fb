# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Memory windows, and the requests that bind and invalidate them."""
import pyverbs.enums as e
from pyverbs.base import inc_rkey
from pyverbs.mr import MR, MW, MWBind, MWBindInfo

from lib.memory import LOCAL_WRITE, MW_BIND, REMOTE_ALL, ZERO_BASED, Region
from lib.work import Send, SendQueueRequest


class Bindable(Region):
    """A region that pyverbs knows of, as its calls for windows need."""

    @staticmethod
    def _register(pd, address, size, iova, access):
        return MR(pd, size, access, address=address)

    @staticmethod
    def _deregister(mr):
        mr.close()


def bindable(adapter, size, access=LOCAL_WRITE | MW_BIND, **options):
    """By default it has no remote rights of its own."""
    return adapter.blank(size, kind=Bindable, access=access, **options)


def window(adapter, kind=e.IBV_MW_TYPE_2, pd=None):
    adapter.windows.append(MW(pd or adapter.pd, kind))
    return adapter.windows[-1]


class Bind(SendQueueRequest):
    """`remote` is the bound part, as a peer names it."""

    opcode = e.IBV_WR_BIND_MW
    wc_opcode = e.IBV_WC_BIND_MW

    def __init__(self, mw, region, part=None, access=REMOTE_ALL, **flags):
        super().__init__([], **flags)
        part = part or region
        self.mw = mw
        self._info = MWBindInfo(region.mr, part.addr, part.length, access)
        self.remote = part[:].but(rkey=inc_rkey(mw.rkey),
                                  addr=0 if access & ZERO_BASED else part.addr)

    def _address(self, wr):
        wr.set_bind_wr(self.mw, self._info)

    def by_verb(self, endpoint):
        """For a window of type 1."""
        self.endpoint = endpoint
        endpoint.qp.bind_mw(self.mw, MWBind(self._info, self.flags, self.wr_id))
        return self


class Invalidate(SendQueueRequest):
    opcode = e.IBV_WR_LOCAL_INV
    wc_opcode = e.IBV_WC_LOCAL_INV

    def __init__(self, rkey, **flags):
        super().__init__([], **flags)
        self._rkey = rkey

    def _address(self, wr):
        wr.imm_data = self._rkey


class SendInvalidate(Send):
    def __init__(self, local, rkey, **flags):
        super().__init__(local, **flags)
        self.opcode = e.IBV_WR_SEND_WITH_INV
        self._rkey = rkey

    def _address(self, wr):
        wr.imm_data = self._rkey
