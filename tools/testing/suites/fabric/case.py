# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Fabrics for the length of a test or of a class, and traffic that goes by LID alone."""
import re

import pyverbs.enums as e
from pyverbs.addr import AH, AHAttr

from lib import mad
from lib.adapter import PORT
from lib.case import Case
from lib.endpoint import RC, UD, Endpoint, introduce
from lib.fabric import Fabric
from lib.work import Send
from manage.observe import rivet_json, rivet_only

# Directed routes from any adapter. The switch's ports go to adapters in the order of their making.
SELF, SWITCH = (), (1,)

# The shortest timeout that a device takes. With a shorter one a QP would also probe.
IMPATIENT = dict(timeout=16, retry_cnt=1)


def through(switch_port):
    return (*SWITCH, switch_port)


def fields_of(text):
    """The `Name:....value` lines of infiniband-diags."""
    return dict(re.findall(r'(?m)^([\w ]+):\.+(.*)$', text))


@rivet_only
class FabricCase(Case):
    def make(self, count=2):
        self.fabric = self.enter(Fabric())
        return [self.fabric.add() for _ in range(count)]

    def umad(self, adapter, **options):
        return self.enter(mad.Port(adapter, **options))

    def by_lid(self, near, far, qp_type=RC, sl=0, bits=(0, 0), attrs=({}, {}), **both):
        """Two QPs in RTS on two open adapters. Each sends from its LID plus its `bits`."""
        ends = introduce(*(Endpoint(adapter, qp_type, **both | own)
                           for adapter, own in zip((near, far), attrs)))
        for end, peer, own, other in zip(ends, ends[::-1], bits, bits[::-1]):
            path = AHAttr(dlid=peer.adapter.device.lid + other, src_path_bits=own, sl=sl,
                          port_num=PORT)
            end.attrs['ah_attr'] = path
            if qp_type == UD:
                end.route = (end.adapter.keep(AH(end.adapter.pd, attr=path)), *end.route[1:])
            end.bring_up()
        return ends

    def assert_datagram(self, a, b, **options):
        """Without a GRH, whose room must stay as it was. Returns the completion."""
        recv, source = b.expect(100), a.filled(100)
        self.assert_done(a.post(Send(source, **options)))
        wc = self.assert_status(recv, e.IBV_WC_SUCCESS)
        self.assertEqual((wc.byte_len, wc.wc_flags, wc.src_qp), (b.header_size + 100, 0, a.qpn))
        self.assert_blank(recv.spans[0][:b.header_size])
        self.assert_data(recv.spans[0].data[b.header_size:], source.data)
        return wc

    def assert_lost(self, a, b, reason, size=8):
        """A send runs out of retries for that reason. Returns what `rivet why` says."""
        b.expect(size)
        self.assert_status(a.post(Send(a.filled(size))), e.IBV_WC_RETRY_EXC_ERR)
        self.assert_empty(b.recv_cq)
        found, = [qp for qp in rivet_json('why', a.adapter.device.name) if qp['qp_num'] == a.qpn]
        self.assertEqual((found['failure']['reason'], found['transport']), (reason, 'fabric'))
        self.assertNotIn(reason, found['explanation'])
        return found


class ManagedCase(FabricCase):
    """The class shares the adapters `a`, `b` and `c`, and OpenSM runs on `a`."""

    options, partitions = (), ''

    @classmethod
    def setUpClass(cls):
        cls.fabric = cls.enterClassContext(Fabric())
        cls.a, cls.b, cls.c = (cls.fabric.add() for _ in range(3))
        cls.manager = cls.fabric.manage(cls.a, *cls.options, partitions=cls.partitions.format(
            a=cls.a.guid, b=cls.b.guid, c=cls.c.guid))
        cls.switch_lid = rivet_json('fabric', 'list', cls.a.name)[0]['switch_lid']

    def switch_counters(self, port):
        return {name: int(value, 0) for name, value in
                fields_of(self.a.diag('perfquery', self.switch_lid, port)).items()}
