# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A path MTU above a port's active MTU carries no larger packet."""
import pyverbs.enums as e

from lib import reasons
from lib.case import Case
from lib.endpoint import UC, Endpoint, connect
from lib.env import LINK
from lib.net import Device, ip
from lib.work import Read, Send, Write
from manage.observe import rivet_json, rivet_only

ACTIVE_MTU = 1024   # of a 1500-byte netdev


@rivet_only
class PathMtu(Case):
    def setUp(self):
        self.small = self.open(self.enter(Device()))
        ip(f'link set {self.small.device.netdev} mtu 1500')
        self.assertEqual(self.small.port().active_mtu, e.IBV_MTU_1024)

    def pair(self, near, far, **options):
        """The path MTU is 4096."""
        return connect(*(Endpoint(adapter, timeout=8, retry_cnt=0, **options)
                         for adapter in (near, far)))

    def explanation(self, endpoint):
        found, = (qp for qp in rivet_json('why', endpoint.adapter.device.name)
                  if qp['qp_num'] == endpoint.qpn)
        return found['explanation']

    def assert_too_long(self, near, far, kind):
        a, b = self.pair(near, far)
        local, remote = a.blank(ACTIVE_MTU + 1), b.blank(ACTIVE_MTU + 1)
        untouched = local if kind is Read else remote
        (remote if kind is Read else local).data = bytes(ACTIVE_MTU + 1)
        wc = self.assert_status(a.post(kind(local, remote)), e.IBV_WC_RETRY_EXC_ERR)
        self.assert_blank(untouched)
        return a, wc

    def test_on_one_device_a_longer_message_fails_and_the_mtu_is_named(self):
        for mode in ('on', 'off'):
            self.small.device.set_direct(mode)
            self.assert_delivers(*self.pair(self.small, self.small), ACTIVE_MTU)
            for kind in (Write, Read):
                with self.subTest(direct=mode, kind=kind.__name__):
                    a, _ = self.assert_too_long(self.small, self.small, kind)
                    self.assertIn("the port's active MTU of 1024 bytes", self.explanation(a))

    def test_the_responders_port_counts_too(self):
        large = self.open(self.enter(Device()))
        for kind in (Write, Read):
            with self.subTest(kind=kind.__name__):
                a, wc = self.assert_too_long(large, self.small, kind)
                if LINK != 'wire':
                    self.assertEqual(wc.vendor_err, reasons.OVER_MTU)
                    self.assertIn('the MTU of 1024 bytes', self.explanation(a))
        self.assertEqual(self.small.device.counter('drop_over_mtu'), 2)

    def test_uc_loses_the_message_and_goes_on(self):
        a, b = self.pair(self.small, self.small, qp_type=UC)
        recv = b.expect(2 * ACTIVE_MTU)
        long, short = a.post_all([Send(a.filled(ACTIVE_MTU + 1)), Send(a.filled(ACTIVE_MTU))])
        self.assert_done(long, short)
        self.assert_received(recv, short)
        self.assertIn("the port's active MTU", self.explanation(a))
