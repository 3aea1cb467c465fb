# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Flush and atomic write."""
import errno

import pyverbs.enums as e

from lib import placement
from lib.case import LinkCase
from lib.endpoint import UC, Endpoint
from lib.env import not_on_rxe
from lib.memory import ALL_ACCESS, KIB, LOCAL_WRITE, REMOTE_ALL, REMOTE_WRITE
from lib.placement import AtomicWrite, Flush
from lib.work import Write

VALUE = b'\x01\x02\x03\x04\x05\x06\x07\x08'
FLUSHABLE = ALL_ACCESS | placement.GLOBAL_ACCESS


@placement.needs_flush
class Placement(LinkCase):
    def setUp(self):
        super().setUp()
        self.a, self.b = self.pair(**placement.options())

    def assert_fails(self, request, status):
        self.assert_status(*self.a.post_batch(request), status)

    def test_data_then_a_flush_then_a_pointer(self):
        log = self.b.blank(200 * KIB, access=FLUSHABLE)
        write = self.a.post(Write(self.a.filled(log.length - 8), log[8:]))
        self.assert_done(write, *self.a.post_batch(Flush(log[8:]), AtomicWrite(VALUE, log[:8])))
        self.assert_data(log.data, VALUE + write.spans[0].data)

    def test_many_in_a_row_keep_their_order(self):
        word = self.b.blank(8)
        self.assert_done(*self.a.post_batch(*(AtomicWrite(bytes([n]) * 8, word)
                                              for n in range(1, 60))))
        self.assertEqual(word.data, bytes([59]) * 8)

    def test_atomic_write_needs_only_the_right_to_write(self):
        a, b = self.pair(**placement.options(), far=dict(qp_access_flags=REMOTE_WRITE))
        word = b.blank(8, access=LOCAL_WRITE | REMOTE_WRITE)
        self.assert_done(*a.post_batch(AtomicWrite(VALUE, word)))
        self.assertEqual(word.data, VALUE)

    def test_atomic_write_without_that_right(self):
        word = self.b.blank(8, access=ALL_ACCESS & ~REMOTE_WRITE)
        self.assert_fails(AtomicWrite(VALUE, word), e.IBV_WC_REM_ACCESS_ERR)
        self.assert_blank(word)

    def test_misaligned_atomic_write(self):
        region = self.b.blank(16)
        self.assert_fails(AtomicWrite(VALUE, region[4:12]), e.IBV_WC_REM_INV_REQ_ERR)
        self.assert_blank(region)

    def test_flush_of_a_whole_region_ignores_the_range(self):
        region = self.b.blank(64, access=FLUSHABLE)
        self.assert_done(*self.a.post_batch(Flush(region.but(addr=1, length=1 << 30), whole=True)))
        self.assert_fails(Flush(region.but(length=65)), e.IBV_WC_REM_ACCESS_ERR)

    def test_flush_needs_the_regions_flag(self):
        self.assert_fails(Flush(self.b.blank(64), whole=True), e.IBV_WC_REM_ACCESS_ERR)

    def test_flush_needs_the_qps_flag(self):
        self.a, b = self.pair(**placement.options(), far=dict(qp_access_flags=REMOTE_ALL))
        self.assert_fails(Flush(b.blank(64, access=FLUSHABLE)), e.IBV_WC_REM_INV_REQ_ERR)

    @not_on_rxe('claims persistence')
    def test_no_region_is_persistent(self):
        with self.assert_errno(errno.EOPNOTSUPP):
            self.b.blank(64, access=ALL_ACCESS | placement.PERSISTENT_ACCESS)
        self.assert_fails(Flush(self.b.blank(64, access=FLUSHABLE), placement.PERSISTENT),
                          e.IBV_WC_REM_ACCESS_ERR)

    def test_uc_has_neither(self):
        with self.assert_errno(errno.EOPNOTSUPP):
            Endpoint(self.near, UC, **placement.options())
