# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""On-demand paging."""
import ctypes
import errno
import mmap
import os
import pathlib
import re
import signal
import tempfile
import threading
import time

import pyverbs.enums as e
from pyverbs.wr import SGE

from lib import native, paging
from lib.case import LinkCase
from lib.endpoint import RESET, UC, UD
from lib.engine import catch_up
from lib.env import not_on_rxe, not_when_lossy, only_64_bit, scaled, wait_for
from lib.memory import (ALL_ACCESS, LOCAL_WRITE, MIB, MW_BIND, ON_DEMAND, PAGE, REMOTE_READ, Span,
                        noise, reserve_huge_pages)
from lib.paging import Gate, OnDemand
from lib.process import Child, become_nobody, proc_bytes
from lib.windows import Bind, bindable, window
from lib.work import FetchAdd, Read, Recv, Send, Write

MAP_FIXED, MAP_NORESERVE, MAP_HUGETLB, HUGE_PAGE = 0x10, 0x4000, 0x40000, 2 * MIB
PROT_NONE, PROT_RW = 0, mmap.PROT_READ | mmap.PROT_WRITE
PREFETCH, PREFETCH_WRITE, PREFETCH_NO_FAULT = range(3)
WAIT = 1
USER_FAULTS = 128
MEMINFO = pathlib.Path('/proc/meminfo')

libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
HAS_THP = os.path.exists('/sys/kernel/mm/transparent_hugepage')     # PREEMPT_RT has none


def map_anew(span):
    assert libc.mmap(span.addr, span.length, PROT_RW,
                     mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED, -1, 0) == span.addr


@not_on_rxe('has on-demand paging only in part')
class Paging(LinkCase):
    def setUp(self):
        super().setUp()
        self.a, self.b = self.pair()

    def region(self, adapter, size, **options):
        return adapter.blank(size, kind=OnDemand, **options)

    def assert_writes(self, remote):
        write = self.a.post(Write(self.a.filled(remote.length), remote))
        self.assert_done(write)
        self.assert_data(remote.data, write.spans[0].data)

    def assert_reads(self, remote):
        read = self.a.post(Read(self.a.blank(remote.length), remote))
        self.assert_done(read)
        self.assert_data(read.spans[0].data, remote.data)


class Transfers(Paging):
    def assert_every_operation_works(self, size):
        source, remote, sink, inbox = (self.region(adapter, size) for adapter in
                                       (self.near, self.far, self.near, self.far))
        word, old = self.region(self.far, PAGE)[:8], self.region(self.near, PAGE)[:8]
        source.data, word.data = noise(size), bytes(8)
        recv = self.b.post(Recv(inbox))
        requests = self.a.post_all([Write(source, remote), Read(sink, remote), Send(source),
                                    FetchAdd(old, word, 3)])
        self.assert_done(*requests)
        self.assert_received(recv, requests[2])
        self.assert_data(sink.data, source.data)
        self.assertEqual((old.value, word.value), (0, 3))

    def test_every_operation_with_both_sides_absent(self):
        for size in (1, 3 * PAGE + 5, 5 * MIB):
            self.assert_every_operation_works(size)

    @not_when_lossy('a loss needs a retry')
    def test_fault_spends_no_retry(self):
        self.a, self.b = self.pair(retry_cnt=0, rnr_retry=0, timeout=22)
        self.assert_every_operation_works(MIB)

    def test_lists_that_mix_kinds_of_region(self):
        def pieces(adapter):
            return [self.region(adapter, 5000)[3:] if i % 2 else adapter.blank(4997)
                    for i in range(32)]

        a, b = self.pair(max_send_sge=32, max_recv_sge=32)
        sources = pieces(self.near)
        for source in sources:
            source.data = noise(source.length)
        recv, send = b.post(Recv(pieces(self.far))), a.post(Send(sources))
        self.assert_done(send)
        self.assert_received(recv, send)

    def test_unreliable_senders(self):
        for qp_type in (UC, UD):
            a, b = self.pair(qp_type)
            source = self.region(self.near, 1000)
            source.data = noise(1000)
            recv = b.expect(1000)
            self.assert_received(recv, a.post(Send(source)))

    def test_datagram_for_an_absent_page_is_dropped_and_holds_up_no_sender(self):
        a, b = self.pair(UD)
        inbox = self.region(self.far, PAGE)
        with Gate(inbox) as gate:
            b.post(Recv(inbox))
            self.assert_done(a.post(Send(a.filled(8))))
            gate.wait_for_fault()
        self.assert_empty(b.recv_cq)
        wait_for(lambda: self.assert_done(a.post(Send(a.filled(8)))) or b.recv_cq.poll(1)[0],
                 'a later datagram')

    def test_implicit_region_covers_what_is_mapped_later(self):
        mr = native.reg_mr(self.far.pd, None, ctypes.c_size_t(-1).value, 0, ALL_ACCESS | ON_DEMAND)
        self.addCleanup(native.dereg_mr, mr)
        for _ in range(3):
            with mmap.mmap(-1, MIB, mmap.MAP_PRIVATE) as mapping, memoryview(mapping) as view:
                span = Span(view, native.address_of(mapping), mr.lkey, mr.rkey)
                self.assert_writes(span)
                self.assert_reads(span)
        self.assert_status(self.a.post(Write(self.a.filled(8), span.but(addr=0))),
                           e.IBV_WC_REM_ACCESS_ERR)

    def test_implicit_region_has_no_huge_pages_and_no_other_address(self):
        for iova, access in ((0, e.IBV_ACCESS_HUGETLB), (PAGE, e.IBV_ACCESS_ZERO_BASED)):
            with self.assert_errno(errno.EINVAL):
                native.reg_mr(self.far.pd, None, ctypes.c_size_t(-1).value, iova,
                              ON_DEMAND | int(access))

    def test_implicit_region_has_no_tagged_addresses(self):
        """On arm64 such a page could be found, and would never be invalidated."""
        mr = native.reg_mr(self.far.pd, None, ctypes.c_size_t(-1).value, 0, ALL_ACCESS | ON_DEMAND)
        self.addCleanup(native.dereg_mr, mr)
        tagged = self.b.blank(8)
        tagged = tagged.but(addr=tagged.addr | 1 << 56, rkey=mr.rkey)
        self.assert_status(self.a.post(Write(self.a.filled(8), tagged)), e.IBV_WC_REM_ACCESS_ERR)

    def test_window_on_it(self):
        region = bindable(self.far, MIB, LOCAL_WRITE | MW_BIND | ON_DEMAND)
        bind = self.b.post(Bind(window(self.far), region, region[5000:900000]))
        self.assert_done(bind)
        self.assert_writes(bind.remote)

    def test_other_iova(self):
        self.assert_writes(self.region(self.far, 3 * PAGE, iova=7 * PAGE))

    def test_nothing_is_pinned_or_limited(self):
        def register(ready):
            adapter = self.link.open_far()
            become_nobody(memlock=0)
            mapping = mmap.mmap(-1, 256 * MIB, mmap.MAP_PRIVATE)
            native.reg_mr(adapter.pd, native.address_of(mapping), len(mapping), 0,
                          ALL_ACCESS | ON_DEMAND)
            self.assertEqual(proc_bytes('/proc/self/status', 'VmPin'), 0)

        with Child(register) as child:
            self.assertEqual(child.exit_code(), 0)


class ChangingMemory(Paging):
    def setUp(self):
        super().setUp()
        self.remote = self.region(self.far, 16 * PAGE)
        self.assert_writes(self.remote)

    def assert_write_refused(self):
        self.assert_status(self.a.post(Write(self.a.filled(8), self.remote)),
                           e.IBV_WC_REM_ACCESS_ERR)

    def test_madvise(self):
        self.remote.discard()
        self.assert_reads(self.remote)
        self.assertEqual(self.remote.data, bytes(self.remote.length))
        self.assert_writes(self.remote)

    def test_munmap_and_a_new_mapping(self):
        libc.munmap(self.remote.addr, self.remote.length)
        map_anew(self.remote)
        self.assert_writes(self.remote)

    def test_munmap_refuses_the_peer(self):
        source = self.a.filled(8)
        libc.munmap(self.remote.addr, PAGE)
        self.addCleanup(map_anew, self.remote)
        self.assert_status(self.a.post(Write(source, self.remote)), e.IBV_WC_REM_ACCESS_ERR)
        self.assert_event(self.far, e.IBV_EVENT_QP_ACCESS_ERR, self.b.qp)

    def hide_a_page(self):
        libc.mprotect(self.remote.addr + 9 * PAGE, PAGE, PROT_NONE)
        self.addCleanup(libc.mprotect, self.remote.addr, self.remote.length, PROT_RW)

    def test_hole_fails_a_read_of_it_and_no_other(self):
        self.hide_a_page()
        self.assert_reads(self.remote[:9 * PAGE])
        self.assert_status(self.a.post(Read(self.a.blank(self.remote.length), self.remote)),
                           e.IBV_WC_REM_ACCESS_ERR)

    def test_hole_fails_a_send_from_it(self):
        self.hide_a_page()
        self.a.expect(self.remote.length)
        self.assert_status(self.b.post(Send(self.remote)), e.IBV_WC_LOC_PROT_ERR)

    def test_hole_fails_a_receive_into_it(self):
        self.hide_a_page()
        recv = self.b.post(Recv(self.remote))
        self.assert_status(self.a.post(Send(self.a.filled(recv.length))), e.IBV_WC_REM_OP_ERR)
        self.assert_status(recv, e.IBV_WC_LOC_PROT_ERR)

    def test_read_only_pages_can_only_be_read(self):
        libc.mprotect(self.remote.addr, self.remote.length, mmap.PROT_READ)
        self.assert_reads(self.remote)
        self.assert_write_refused()

    def test_fork_keeps_the_childs_copy_apart(self):
        before = self.remote.data

        def hold(ready):
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
            ready()
            signal.sigwait([signal.SIGUSR1])
            self.assert_data(self.remote.data, before)

        with Child(hold) as child:
            child.wait_until_ready()
            self.assert_reads(self.remote)
            self.assert_writes(self.remote)
            child.signal(signal.SIGUSR1)
            self.assertEqual(child.exit_code(), 0)

    def test_huge_pages(self):
        self.enter(reserve_huge_pages(4))
        for flags in (MAP_HUGETLB, 0) if HAS_THP else (MAP_HUGETLB,):
            mapping = mmap.mmap(-1, 2 * HUGE_PAGE, mmap.MAP_PRIVATE | flags)
            if not flags:
                mapping.madvise(mmap.MADV_HUGEPAGE)
            region = self.region(self.far, len(mapping), mapping=mapping, offset=0)
            self.assert_writes(region[PAGE + 1:])
            region.discard()
            self.assert_reads(region)
            self.assert_writes(region[HUGE_PAGE - 5:HUGE_PAGE + 5])

    def test_file_gets_what_is_written(self):
        file = self.enter(tempfile.TemporaryFile())
        file.truncate(4 * PAGE)
        region = self.region(self.far, 4 * PAGE, mapping=mmap.mmap(file.fileno(), 0), offset=0)
        self.assert_writes(region)
        self.assert_data(file.read(), region.data)

    def test_pages_that_keep_going_never_show_anothers_bytes(self):
        stop = threading.Event()
        source, sink = self.a.blank(self.remote.length), self.a.blank(self.remote.length)
        source.data = b'\1' * source.length
        self.remote.discard()

        def churn():
            while not stop.wait(0.002):
                self.remote.discard()
                with mmap.mmap(-1, self.remote.length, mmap.MAP_PRIVATE) as other:
                    other.write(b'\2' * len(other))
                    time.sleep(0)
                    strays.update(other[:].replace(b'\2', b''))

        strays, thread = set(), threading.Thread(target=churn)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(stop.set)
        for _ in range(scaled(100)):
            self.assert_done(*self.a.post_all([Write(source, self.remote),
                                               Read(sink, self.remote)]))
            self.assertNotIn(b'\2', sink.data)
        self.assertEqual(strays, set())


class SlowFaults(Paging):
    def gated(self, adapter):
        region = self.region(adapter, 4 * PAGE)
        return region, self.enter(Gate(region))

    def stalls(self):
        """For each place where a fault can be: the request and its gate."""
        for local in (True, False):
            for kind in (Write, Read):
                a, b = self.pair(timeout=16, retry_cnt=7)
                region, gate = self.gated(self.near if local else self.far)
                other = (self.far if local else self.near).filled(region.length)
                request = a.post(kind(*((region, other) if local else (other, region))))
                gate.wait_for_fault()
                yield request, gate

    def test_other_qps_go_on_and_the_request_outlasts_its_timeouts(self):
        stalls = list(self.stalls())
        self.assert_writes(self.region(self.far, PAGE))
        # Longer than all of their retries take.
        time.sleep(3)
        self.assert_empty(*(request.cq for request, _ in stalls))
        for request, gate in stalls:
            gate.open()
            self.assert_done(request)
            self.assert_data(request.spans[0].data, request.remote.data)

    def test_earlier_requests_complete_meanwhile(self):
        for local in (True, False):
            region, gate = self.gated(self.near if local else self.far)
            early, late = self.a.post_all([
                Write(self.a.filled(8), self.b.blank(8)),
                Write(region[:8], self.b.blank(8)) if local else Write(self.a.filled(8), region)])
            self.assert_done(early)
            self.assert_empty(self.a.send_cq)
            gate.open()
            self.assert_done(late)

    def test_one_user_cannot_take_every_worker(self):
        region = self.region(self.near, (USER_FAULTS + 8) * PAGE)
        gate, sink = self.enter(Gate(region)), self.b.blank(8)
        requests = [self.pair()[0].post(Write(region[at:at + 8], sink))
                    for at in range(0, region.length, PAGE)]
        wait_for(lambda: gate.count_faults() >= USER_FAULTS, 'the faults')
        catch_up()
        # Every QP has met its page by now. A fault that is held back leaves no marker.
        time.sleep(0.2)
        self.assertEqual(gate.count_faults(), USER_FAULTS)
        gate.open()
        for request in requests:
            self.assert_done(request)

    def test_nothing_waits_to_be_torn_down(self):
        for request, _ in self.stalls():
            request.endpoint.move_to(RESET)
            request.endpoint.destroy()
        self.near.close()
        self.far.close()


class Prefetch(Paging):
    def setUp(self):
        super().setUp()
        self.remote = self.region(self.far, 41 * PAGE)
        self.remote.discard()

    def advise(self, advice, span=None, flags=WAIT, pd=None):
        span = span or self.remote
        (pd or self.far.pd).advise_mr(advice, flags, [SGE(span.addr, span.length, span.lkey)])

    def pages(self):
        row = paging.counts(self.far)
        return row['page_faults'], row['page_invalidations'], row['page_prefetch']

    def test_faults_and_invalidations_are_counted_in_pages(self):
        self.assertEqual(self.pages(), (0, 0, 0))
        for _ in range(2):
            self.assert_writes(self.remote)
        self.assertEqual(self.pages(), (41, 0, 0))
        self.remote.discard()
        self.assertEqual(self.pages(), (41, 41, 0))

    def test_prefetched_pages_need_no_fault(self):
        self.advise(PREFETCH_WRITE)
        self.assert_writes(self.remote)
        self.assertEqual(self.pages(), (0, 0, 41))

    def test_in_the_background(self):
        self.advise(PREFETCH, flags=0)
        wait_for(lambda: self.pages() == (0, 0, 41), 'the prefetch')
        self.assert_reads(self.remote)
        self.assertEqual(self.pages(), (0, 0, 41))

    def test_without_faults_it_takes_what_is_there(self):
        for page in (3, 4, 20):
            self.remote.view[page * PAGE] = 1
        self.advise(PREFETCH_NO_FAULT)
        self.assertEqual(self.pages(), (0, 0, 3))

    def test_a_long_range_is_taken_whole(self):
        size = 65 * MIB
        mapping = self.enter(mmap.mmap(-1, size, mmap.MAP_PRIVATE))
        address = native.address_of(mapping)
        mr = native.reg_mr(self.near.pd, address, size, address, ON_DEMAND)
        self.addCleanup(native.dereg_mr, mr)
        if HAS_THP:
            mapping.madvise(mmap.MADV_NOHUGEPAGE)
        mapping[0] = mapping[size - 1] = 1
        self.remote.deregister()
        self.near.pd.advise_mr(PREFETCH_NO_FAULT, WAIT, [SGE(address, size, mr.lkey)])
        self.assertEqual(paging.counts(self.near)['page_prefetch'], 2)

    @only_64_bit('Python cannot map 2 GiB')
    def test_it_ends_with_its_process(self):
        """Its workers must not go on to fill the memory."""
        def body(ready):
            size, adapter = 1 << 31, self.link.open_far()
            mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE | MAP_NORESERVE)
            address = native.address_of(mapping)
            mr = native.reg_mr(adapter.pd, address, size, address, LOCAL_WRITE | ON_DEMAND)
            adapter.pd.advise_mr(PREFETCH_WRITE, 0, [SGE(address, size, mr.lkey)] * 2)
            os._exit(0)

        def available():
            return int(re.search(r'MemAvailable: *(\d+)', MEMINFO.read_text())[1]) << 10

        def mirrors():
            """Each holds the module, as does each open device."""
            return int(pathlib.Path('/sys/module/rivet/refcnt').read_text())

        before, floor = mirrors(), available() - (1 << 30)
        with Child(body) as child:
            self.assertEqual(child.exit_code(), 0)
        wait_for(lambda: self.assertGreater(available(), floor) or mirrors() <= before,
                 'the prefetch to end')

    def test_bad_advice(self):
        read_only = self.region(self.far, PAGE, access=REMOTE_READ)
        libc.mprotect(self.remote.addr, PAGE, PROT_NONE)
        self.addCleanup(libc.mprotect, self.remote.addr, PAGE, PROT_RW)
        for code, advice, span, pd in (
                (errno.ENOENT, PREFETCH, self.remote.but(lkey=1), None),
                (errno.EPERM, PREFETCH, self.remote, self.far.new_pd()),
                (errno.EPERM, PREFETCH_WRITE, read_only, None),
                (errno.ENOENT, PREFETCH, self.far.blank(8), None),
                (errno.EFAULT, PREFETCH, read_only.but(length=PAGE + 1), None),
                (errno.EFAULT, PREFETCH, self.remote, None),
                (errno.EOPNOTSUPP, 3, read_only, None)):
            with self.subTest(code), self.assert_errno(code):
                self.advise(advice, span, pd=pd)
