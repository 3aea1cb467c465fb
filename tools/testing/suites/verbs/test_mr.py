# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Memory regions: any address, any alignment, and the life of a key."""
import errno
import mmap
import pathlib

import pyverbs.enums as e

from lib import native, rxe
from lib.case import LinkCase
from lib.env import not_on_rxe
from lib.memory import (KIB, LOCAL_WRITE, MIB, PAGE, REMOTE_ATOMIC,
                        REMOTE_READ, REMOTE_WRITE, noise)
from lib.process import Child, become_nobody, proc_bytes
from lib.work import FetchAdd, Read, Recv, Send, Write

MAP_HUGETLB = 0x40000
HUGE_PAGES = pathlib.Path('/proc/sys/vm/nr_hugepages')


class Addressing(LinkCase):
    def assert_usable(self, a, b, source, target):
        """Write, read and send all find the right bytes of both spans."""
        for kind in (Write, Read):
            request = kind(source, target)
            origin = source if kind is Write else target
            origin.data = expected = noise(source.length)
            self.assert_done(a.post(request))
            self.assert_data(source.data, expected)
            self.assert_data(target.data, expected)
        source.data = noise(source.length)
        recv, send = b.post(Recv(target)), a.post(Send(source))
        self.assert_received(recv, send)
        self.assert_done(send)

    def test_any_alignment_at_either_end(self):
        a, b = self.pair()
        for here, there, size in ((0, 0, PAGE), (1, 0, PAGE), (0, 3, PAGE),
                                  (PAGE - 1, PAGE - 1, 1), (PAGE - 1, 7, 2),
                                  (PAGE - 3, 1, 3 * PAGE + 5),
                                  (13, PAGE - 9, 130 * KIB)):
            with self.subTest(here=here, there=there, size=size):
                self.assert_usable(a, b, a.blank(size, offset=here),
                                   b.blank(size, offset=there))

    def test_any_iova(self):
        # The RDMA core wants an iova to keep the offset into the page.
        a, b = self.pair()
        for iova, offset in ((0, 0), (PAGE, 0), (0xdead000000123, 0x123),
                             (2**64 - 4 * PAGE, 0)):
            with self.subTest(iova=hex(iova), offset=offset):
                source, target = (x.blank(3 * PAGE, iova=iova, offset=offset)
                                  for x in (a, b))
                self.assert_usable(a, b, source, target)
                self.assert_usable(a, b, source[5000:9000], target[99:4099])

    def test_region_may_not_be_reached_by_its_virtual_address(self):
        a, b = self.pair()
        target = b.blank(8, iova=0, offset=0)
        virtual = target.but(addr=native.address_of(target.view))
        self.assert_status(a.post(Write(a.filled(8), virtual)),
                           e.IBV_WC_REM_ACCESS_ERR)
        self.assert_blank(target)

    def test_atomic_finds_its_word_through_an_iova(self):
        a, b = self.pair()
        region, result = b.blank(2 * PAGE, iova=0, offset=0), a.blank(8)
        word = region[PAGE + 8:PAGE + 16]
        before = word.value
        self.assert_done(a.post(FetchAdd(result, word, 3)))
        self.assertEqual((result.value, word.value), (before, before + 3))
        self.assert_blank(region[:PAGE + 8], region[PAGE + 16:])

    def test_huge_pages(self):
        if not HUGE_PAGES.exists():
            self.skipTest('the kernel has no hugetlbfs')
        size = proc_bytes('/proc/meminfo', 'Hugepagesize')
        self.addCleanup(HUGE_PAGES.write_text, HUGE_PAGES.read_text())
        HUGE_PAGES.write_text('2')
        a, b = self.pair()
        huge = b.blank(size + 100 * KIB, offset=size - 200 * KIB + 1,
                       mapping=mmap.mmap(-1, 2 * size,
                                         mmap.MAP_PRIVATE | MAP_HUGETLB))
        self.assert_usable(a, b, a.blank(huge.length), huge)

    def test_pages_that_are_scattered_in_physical_memory(self):
        mapping = mmap.mmap(-1, 64 * PAGE, mmap.MAP_PRIVATE)
        for page in range(64):
            mapping[page * 37 % 64 * PAGE] = 1
        a, b = self.pair()
        target = b.blank(63 * PAGE, offset=100, mapping=mapping)
        self.assert_usable(a, b, a.blank(target.length), target)

    def test_overlapping_regions_are_independent(self):
        a, b = self.pair()
        mapping = mmap.mmap(-1, PAGE)
        first, second = (b.blank(PAGE, offset=0, mapping=mapping)
                         for _ in range(2))
        self.assertNotEqual(first.rkey, second.rkey)
        first.deregister()
        self.assert_usable(a, b, a.blank(PAGE), second)


class Registration(LinkCase):
    def test_remote_changes_need_local_write(self):
        for access in (REMOTE_WRITE, REMOTE_ATOMIC):
            with self.assert_errno(errno.EINVAL):
                self.near.blank(8, access=access)

    def test_source_needs_no_right_but_to_be_read(self):
        a, b = self.pair()
        self.assert_received(b.expect(8), a.post(Send(a.filled(8, access=0))))
        source, sink = a.filled(8, access=REMOTE_READ), b.blank(8)
        self.assert_done(b.post(Read(sink, source)))
        self.assert_data(sink.data, source.data)

    def test_unmapped_memory_is_refused(self):
        with self.assert_errno(errno.EFAULT):
            native.reg_mr(self.near.pd, PAGE, PAGE, PAGE, LOCAL_WRITE)

    @not_on_rxe(rxe.SEND_ERROR)
    def test_key_that_was_in_use_dies_with_its_region(self):
        for end, status in (('source', e.IBV_WC_LOC_PROT_ERR),
                            ('target', e.IBV_WC_REM_ACCESS_ERR)):
            with self.subTest(end):
                a, b = self.pair()
                source, target = a.filled(8), b.blank(8)
                self.assert_done(a.post(Write(source, target)))
                written = target.data
                (source if end == 'source' else target).deregister()
                source.data = noise(8)
                self.assert_status(a.post(Write(source, target)), status)
                self.assert_data(target.data, written)

    @not_on_rxe(rxe.RECV_ERROR)
    def test_posted_receive_does_not_keep_its_region(self):
        a, b = self.pair()
        sink = b.blank(8)
        recv = b.post(Recv(sink))
        sink.deregister()
        self.assert_status(a.post(Send(a.filled(8))), e.IBV_WC_REM_OP_ERR)
        self.assert_status(recv, e.IBV_WC_LOC_PROT_ERR)
        self.assert_blank(sink)

    def test_key_is_not_given_out_again_soon(self):
        keys = set()
        for _ in range(100):
            region = self.near.blank(8)
            keys.add(region.rkey)
            region.deregister()
        self.assertEqual(len(keys), 100)

    def test_region_is_pinned_for_its_lifetime(self):
        before = proc_bytes('/proc/self/status', 'VmPin')
        region = self.near.blank(MIB, offset=0)
        self.assertEqual(proc_bytes('/proc/self/status', 'VmPin'),
                         before + MIB)
        region.deregister()
        self.assertEqual(proc_bytes('/proc/self/status', 'VmPin'), before)

    def test_memory_lock_limit_bounds_registration(self):
        def register(ready):
            become_nobody(memlock=MIB)
            with self.link.open_near() as adapter:
                first = adapter.blank(768 * KIB)
                with self.assert_errno(errno.ENOMEM):
                    adapter.blank(768 * KIB)
                first.deregister()
                adapter.blank(768 * KIB)

        self.assertEqual(self.enter(Child(register)).exit_code(), 0)
