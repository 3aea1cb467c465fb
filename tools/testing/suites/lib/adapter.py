# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""An open device, and the objects that a test makes on it."""
import contextlib
import os
import select
import weakref

from pyverbs.addr import AH, GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ, CompChannel
from pyverbs.device import Context
from pyverbs.pd import PD
from pyverbs.qp import QP
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr

from harness.guest.netns import Namespace
from lib import native
from lib.memory import Region, noise
from lib.net import gid_of, gid_text

# Without this, libibverbs fails to destroy the objects of a deleted device.
os.environ['RDMAV_ALLOW_DISASSOC_DESTROY'] = '1'

PORT = 1
HOP_LIMIT = 64


def readable(fd):
    watch = select.poll()
    watch.register(fd, select.POLLIN)
    return any(mask & select.POLLIN for _, mask in watch.poll(0))


class Adapter:
    """A context and a PD, as a context manager.

    Its QPs use `address`, by default the device's IPv4 address. It is opened
    in the namespace of the device's netdev, unless the caller has entered one.
    """

    instances = weakref.WeakSet()

    def __init__(self, device, address=None, polling=False):
        self.device = device
        self.gid = gid_of(address or device.ip)
        self.gid_index = (device.wait_for_gid(address) if address
                          else device.gid_index)
        if polling:
            os.environ['RIVET_POLL'] = '1'
        try:
            home = not Namespace.current and device.namespace
            with home.entered() if home else contextlib.nullcontext():
                self.context = Context(name=device.name)
        finally:
            if polling:
                del os.environ['RIVET_POLL']
        self.regions = []
        self.windows = []
        self._objects = []
        self._events = []
        self.pd = self.new_pd()
        self.instances.add(self)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        for window in self.windows:
            window.close()
        for region in self.regions:
            region.deregister()
        self.context.close()

    def keep(self, verbs_object):
        """Stop the garbage collector from destroying an object early."""
        self._objects.append(verbs_object)
        return verbs_object

    def forget(self):
        """For a long run: let go of the objects that are destroyed, and of old events."""
        self._objects = [it for it in self._objects if native.pointer(it)]
        self.events().clear()

    def qps(self):
        """Those that have been kept, and are not destroyed."""
        return [it for it in self._objects if isinstance(it, QP) and native.pointer(it)]

    def port(self):
        return self.context.query_port(PORT)

    def limits(self):
        return self.context.query_device()

    def new_pd(self):
        return self.keep(PD(self.context))

    def channel(self):
        return self.keep(CompChannel(self.context))

    def cq(self, entries=256, channel=None):
        return self.keep(CQ(self.context, entries, None, channel))

    def srq(self, max_wr=16, max_sge=1, pd=None):
        attr = SrqInitAttr(SrqAttr(max_wr=max_wr, max_sge=max_sge))
        return self.keep(SRQ(pd or self.pd, attr))

    def path_to(self, gid, hop_limit=HOP_LIMIT, **route):
        route.setdefault('sgid_index', self.gid_index)
        return AHAttr(is_global=1, port_num=PORT, dlid=self.device.lid_of(gid_of(gid)),
                      gr=GlobalRoute(dgid=GID(gid_text(gid)), hop_limit=hop_limit, **route))

    def ah(self, gid, pd=None, **route):
        return self.keep(AH(pd or self.pd, attr=self.path_to(gid, **route)))

    def blank(self, size, pd=None, kind=Region, **options):
        """A region to move data into."""
        self.regions.append(kind(pd or self.pd, size, **options))
        return self.regions[-1]

    def filled(self, size, **options):
        """A region to move data out of."""
        region = self.blank(size, **options)
        region.data = noise(size)
        return region

    def events(self):
        """The asynchronous events not yet taken, as (type, element)."""
        while readable(native.async_fd(self.context)):
            event = self.context.get_async_event()
            self._events.append((event.event_type,
                                 native.event_element(event)))
            event.ack()
        return self._events

    def take_event(self, kind, about=None):
        """Whether such an event has come, about a QP, CQ or SRQ if given."""
        for event in self.events():
            if event[0] == kind and (about is None or
                                     event[1] == native.pointer(about)):
                self._events.remove(event)
                return True
        return False
