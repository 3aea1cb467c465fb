# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Device memory, dma-bufs, relaxed ordering, and sharing with another process."""
import errno
import fcntl
import mmap
import os
import re
import struct
import unittest

import pyverbs.enums as e
from pyverbs.device import DM, AllocDmAttr, Context
from pyverbs.mr import DMMR, MR
from pyverbs.pd import PD

from lib import native
from lib.adapter import Adapter
from lib.case import LinkCase
from lib.endpoint import Endpoint, connect
from lib.env import not_on_rxe
from lib.kmod import module
from lib.memory import ALL_ACCESS, MIB, PAGE, ZERO_BASED, Span, noise
from lib.process import Child
from lib.work import FetchAdd, Read, Write

UDMABUF_CREATE, UDMABUF_CLOEXEC = 0x40187542, 1
SYSTEM_HEAP, HEAP_ALLOC = '/dev/dma_heap/system', 0xc0184800
LINUX = tuple(map(int, re.findall(r'\d+', os.uname().release)[:3]))
UDMABUF_WARNS = (6, 11) <= LINUX < (6, 12, 48) or (6, 13) <= LINUX < (6, 16, 1)


def span_of(mr, addr, size):
    """For memory that this process cannot see."""
    return Span(bytes(size), addr, mr.lkey, mr.rkey)


class Memory(LinkCase):
    def setUp(self):
        super().setUp()
        self.a, self.b = self.pair()

    def write_to(self, remote):
        source = self.a.filled(remote.length)
        self.assert_done(self.a.post(Write(source, remote)))
        return source.data

    def read_from(self, remote):
        sink = self.a.blank(remote.length)
        self.assert_done(self.a.post(Read(sink, remote)))
        return sink.data

    def device_memory(self, size):
        return self.far.keep(DM(self.far.context, AllocDmAttr(length=size)))

    def region_in(self, dm, offset, size):
        mr = self.far.keep(DMMR(self.far.pd, size, ALL_ACCESS | ZERO_BASED, dm, offset))
        return span_of(mr, 0, size)


class RelaxedOrdering(Memory):
    def test_the_flag_is_accepted(self):
        remote = self.b.blank(MIB, access=ALL_ACCESS | e.IBV_ACCESS_RELAXED_ORDERING)
        self.assert_data(self.write_to(remote), remote.data)


@not_on_rxe('has no device memory')
class DeviceMemory(Memory):
    def test_program_and_peer_see_the_same_bytes(self):
        dm = self.device_memory(MIB)
        remote = self.region_in(dm, 4104, 200000)
        self.assertEqual(self.read_from(remote), bytes(remote.length))
        data = self.write_to(remote)
        self.assert_data(dm.copy_from_dm(0, MIB), (bytes(4104) + data).ljust(MIB, b'\0'))

        dm.copy_to_dm(4104, struct.pack('Q', 40), 8)
        self.assert_done(self.a.post(FetchAdd(self.a.blank(8), remote[:8], 2)))
        self.assertEqual(dm.copy_from_dm(4104, 8), struct.pack('Q', 42))

    def test_region_ends_where_it_was_told_to(self):
        remote = self.region_in(self.device_memory(PAGE), 0, 100)
        self.assert_status(self.a.post(Write(self.a.filled(8), remote.but(addr=96))),
                           e.IBV_WC_REM_ACCESS_ERR)

    def test_region_takes_no_window(self):
        with self.assert_errno(errno.EINVAL):
            DMMR(self.far.pd, 8, ALL_ACCESS | ZERO_BASED | e.IBV_ACCESS_MW_BIND,
                 self.device_memory(PAGE), 0)

    def test_copy_must_be_of_whole_words_within_it(self):
        dm = self.device_memory(PAGE)
        for offset, code in ((PAGE - 4, errno.EFAULT), (2, errno.EINVAL)):
            with self.assert_errno(code):
                dm.copy_to_dm(offset, bytes(8), 8)

    def test_the_limit_is_true(self):
        limit = self.far.context.query_device_ex().max_dm_size
        self.device_memory(limit).copy_to_dm(limit - 4, b'last', 4)
        with self.assert_errno(errno.EINVAL):
            self.device_memory(limit + 1)


@not_on_rxe('has no dma-buf regions')
@unittest.skipUnless(os.path.exists('/dev/udmabuf'), 'the kernel lacks udmabuf')
class DmaBuf(Memory):
    SIZE = 64 * PAGE

    def setUp(self):
        super().setUp()
        self.memfd = os.memfd_create('buffer', os.MFD_ALLOW_SEALING)
        self.addCleanup(os.close, self.memfd)
        os.ftruncate(self.memfd, self.SIZE)
        fcntl.fcntl(self.memfd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        self.view = memoryview(mmap.mmap(self.memfd, self.SIZE))

    def register(self, offset, length, iova):
        """The region alone keeps the dma-buf."""
        with open('/dev/udmabuf') as maker:
            fd = fcntl.ioctl(maker, UDMABUF_CREATE, bytearray(
                struct.pack('IIQQ', self.memfd, UDMABUF_CLOEXEC, 0, self.SIZE)))
        try:
            mr = native.reg_dmabuf_mr(self.far.pd, offset, length, iova, fd, ALL_ACCESS)
        finally:
            os.close(fd)
        self.addCleanup(native.dereg_mr, mr)
        return Span(self.view[offset:offset + length], iova, mr.lkey, mr.rkey)

    @unittest.skipUnless(UDMABUF_WARNS, "this kernel's udmabuf can map its pages")
    def test_udmabuf_is_refused_where_mapping_it_would_make_the_kernel_warn(self):
        with self.assert_errno(errno.EOPNOTSUPP):
            self.register(0, PAGE, 0)

    @unittest.skipIf(UDMABUF_WARNS, "this kernel's udmabuf cannot map its pages")
    def test_peer_reaches_the_exporters_memory(self):
        remote = self.register(PAGE + 8, 200000, 0x7008)
        data = self.write_to(remote)
        self.assert_data(bytes(self.view), (bytes(PAGE + 8) + data).ljust(self.SIZE, b'\0'))
        remote.data = noise(remote.length)
        self.assert_data(self.read_from(remote), remote.data)

    @unittest.skipUnless(os.path.exists(SYSTEM_HEAP), 'the kernel lacks the system heap')
    def test_buffer_from_the_system_heap(self):
        request = bytearray(struct.pack('QIIQ', self.SIZE, 0, os.O_RDWR, 0))
        with open(SYSTEM_HEAP) as heap:
            fcntl.ioctl(heap, HEAP_ALLOC, request)
        fd = struct.unpack('QIIQ', request)[1]
        self.addCleanup(os.close, fd)
        mr = native.reg_dmabuf_mr(self.far.pd, 0, self.SIZE, 0, fd, ALL_ACCESS)
        self.addCleanup(native.dereg_mr, mr)
        data = self.write_to(span_of(mr, 0, self.SIZE))
        with mmap.mmap(fd, self.SIZE) as mapping:
            self.assert_data(mapping[:], data)

    def test_range_must_lie_in_the_buffer(self):
        for offset, length in ((0, self.SIZE + 1), (self.SIZE, 1), (0, 0), (1 << 63, PAGE)):
            with self.assert_errno(errno.EINVAL):
                self.register(offset, length, 0)

    def test_buffer_that_has_no_mapping_or_might_move_is_refused(self):
        """The exporter can be unloaded only if the refusal has let go of its buffers."""
        with module('rivet_exporter'), open('/dev/rivet_exporter') as exporter:
            for mappable in (0, 1):
                with open(fcntl.ioctl(exporter, 0, mappable), 'rb', buffering=0) as buffer:
                    with self.assert_errno(errno.EOPNOTSUPP):
                        native.reg_dmabuf_mr(self.far.pd, 0, PAGE, 0, buffer.fileno(), ALL_ACCESS)

    def test_other_files_are_refused(self):
        for fd, code in ((self.memfd, errno.EINVAL), (9999, errno.EBADF)):
            with self.assert_errno(code):
                native.reg_dmabuf_mr(self.far.pd, 0, PAGE, 0, fd, ALL_ACCESS)


class Imported(Adapter):
    """Another process's view of an adapter and its PD."""

    def __init__(self, original):
        vars(self).update(vars(original), regions=[], windows=[], _objects=[], _events=[])
        self.context = Context(cmd_fd=os.dup(original.context.cmd_fd))
        self.pd = PD(self.context, handle=original.pd.handle)


@not_on_rxe('imports nothing')
class Import(Memory):
    def in_child(self, body):
        with Child(lambda ready: body(Imported(self.far))) as child:
            self.assertEqual(child.exit_code(), 0)

    def test_importer_sends_from_our_region_on_qps_of_its_own(self):
        ours = self.far.filled(10000)
        expected = ours.data

        def use(imported):
            ours.data = bytes(ours.length)
            mr = MR(imported.pd, handle=ours.mr.handle)
            self.assertEqual((mr.lkey, mr.rkey, mr.length), (ours.lkey, ours.rkey, ours.length))
            a, b = connect(Endpoint(imported), Endpoint(self.link.open_near()))
            write = a.post(Write(span_of(mr, ours.addr, ours.length), b.blank(ours.length)))
            self.assert_done(write)
            self.assert_data(write.remote.data, expected)
            mr.unimport()

        self.in_child(use)
        self.assert_data(self.read_from(ours), expected)

    def test_device_memory_is_shared(self):
        dm = self.device_memory(PAGE)
        dm.copy_to_dm(0, b'ours', 4)

        def use(imported):
            theirs = DM(imported.context, handle=dm.handle)
            self.assertEqual(theirs.copy_from_dm(0, 4), b'ours')
            theirs.copy_to_dm(PAGE - 4, b'mine', 4)
            theirs.unimport()

        self.in_child(use)
        self.assertEqual(self.read_from(self.region_in(dm, PAGE - 4, 4)), b'mine')

    def test_handle_of_something_else_is_refused(self):
        handle = self.far.blank(8).mr.handle
        for kind in (PD, DM):
            with self.assert_errno(errno.EINVAL):
                kind(self.far.context, handle=handle)
