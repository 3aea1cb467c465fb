# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""rivet and stock rxe at the two ends of a cable, with every byte checked."""
import pyverbs.enums as e

from harness.guest import driver
from lib import placement
from lib.endpoint import PSN_COUNT, UC, UD, Endpoint, connect
from lib.env import scaled
from lib.memory import MIB
from lib.windows import Bind, SendInvalidate, bindable, window
from lib.work import CompareSwap, Read, Send, Write
from wire.traffic import CableCase


class Rxe(CableCase):
    near_driver = 'rxe'

    @classmethod
    def setUpClass(cls):
        driver.load('rxe')
        cls.addClassCleanup(driver.unload, 'rxe')

    def both_ways(self, *arguments, **options):
        yield self.pair(*arguments, **options)
        yield self.pair(*arguments, **options)[::-1]

    def test_every_operation_at_every_mtu_and_across_the_psn_wrap(self):
        for mtu in range(e.IBV_MTU_256, e.IBV_MTU_4096 + 1):
            for a, b in self.both_ways(path_mtu=mtu, sq_psn=PSN_COUNT - 9):
                self.assert_mixed_traffic(a, b, 3, seed=mtu)
                result, word = a.blank(8), b.filled(8)
                old = word.value
                self.assert_done(a.post(CompareSwap(result, word, old, 0x0102030405060708)))
                self.assertEqual((result.value, word.value), (old, 0x0102030405060708))

    def test_long_transfers(self):
        for a, b in self.both_ways():
            source, remote, sink = a.filled(3 * MIB), b.blank(3 * MIB), a.blank(3 * MIB)
            self.assert_done(*a.post_all([Write(source, remote), Read(sink, remote)]))
            self.assert_data(sink.data, source.data)

    def test_send_with_invalidate(self):
        for size in (8, 10000):
            for a, b in self.both_ways():
                bind = b.post(Bind(window(b.adapter), bindable(b.adapter, 8)))
                self.assert_done(bind)
                recv = b.expect(size)
                send = a.post(SendInvalidate(a.filled(size), bind.remote.rkey))
                self.assert_done(send)
                self.assertEqual(self.assert_received(recv, send).imm_data, bind.remote.rkey)
                self.assert_status(a.post(Write(a.filled(8), bind.remote)), e.IBV_WC_REM_ACCESS_ERR)

    @placement.needs_flush
    def test_atomic_write(self):
        """Not a flush: rxe's ICRC sums that packet's headers a second time, as its payload."""
        for a, b in self.both_ways(**placement.options()):
            word = b.blank(8)
            self.assert_done(*a.post_batch(placement.AtomicWrite(b'12345678', word)))
            self.assertEqual(word.data, b'12345678')

    def test_unreliable(self):
        for qp_type, size in ((UC, 3000), (UD, 1001)):
            for a, b in self.both_ways(qp_type):
                self.assert_delivers(a, b, size, imm=7)

    def test_ipv6(self):
        near = self.open(self.cable.near, address=self.cable.near_ipv6)
        far = self.open(self.cable.far, address=self.cable.far_ipv6)
        self.assert_traffic(near, far)
        self.assert_mixed_traffic(*connect(Endpoint(far), Endpoint(near)), 3)

    def test_naks_are_understood(self):
        for a, b in self.both_ways():
            send = a.post(Send(a.filled(8)))
            self.assert_waits_for_receive(a)
            self.assert_received(b.expect(8), send)
            self.assert_done(send)
            self.assert_status(a.post(Write(a.filled(8), b.blank(8).but(rkey=0xbad00))),
                               e.IBV_WC_REM_ACCESS_ERR)

    def test_loss(self):
        pairs = list(self.both_ways(timeout=16))
        self.cable.impair('loss 2%')
        for a, b in pairs:
            self.assert_mixed_traffic(a, b, scaled(20) + 2)
