# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Memory windows, and local and remote invalidation."""
import errno

import pyverbs.enums as e

from lib.case import LinkCase
from lib.endpoint import ERR, UC, UD
from lib.env import LINK, not_on_rxe
from lib.memory import (ALL_ACCESS, KIB, LOCAL_WRITE, MW_BIND, REMOTE_ALL, REMOTE_READ,
                        REMOTE_WRITE, ZERO_BASED)
from lib.windows import Bind, Invalidate, SendInvalidate, bindable, window
from lib.work import FetchAdd, Read, Send, Write


class Windows(LinkCase):
    kind = None

    def setUp(self):
        super().setUp()
        self.a, self.b = self.pair()
        self.region = bindable(self.far, 256 * KIB)
        self.mw = window(self.far, self.kind)

    def post_bind(self, *arguments, **options):
        bind = Bind(self.mw, *arguments, **options)
        return bind.by_verb(self.b) if self.kind == e.IBV_MW_TYPE_1 else self.b.post(bind)

    def bind(self, part=None, **options):
        bind = self.post_bind(self.region, part, **options)
        self.assert_done(bind)
        return bind.remote

    def assert_writes(self, remote, a=None):
        write = (a or self.a).post(Write(self.near.filled(remote.length), remote))
        self.assert_done(write)
        self.assert_data(remote.data, write.spans[0].data)

    def assert_no_access(self, remote, a=None):
        before = self.region.data
        self.assert_status((a or self.a).post(Write(self.near.filled(remote.length), remote)),
                           e.IBV_WC_REM_ACCESS_ERR)
        self.assert_data(self.region.data, before)

    def assert_bind_fails(self, *arguments, **options):
        self.assert_status(self.post_bind(*arguments, **options), e.IBV_WC_MW_BIND_ERR)
        self.assert_state(self.b, ERR)


class EitherType:
    def test_window_gives_rights_that_its_region_lacks(self):
        remote = self.bind(self.region[1000:200000])
        self.assert_writes(remote)
        sink, word = self.a.blank(remote.length), remote[8 - remote.addr % 8:][:8]
        self.assert_done(self.a.post(Read(sink, remote)))
        self.assert_data(sink.data, remote.data)
        old = word.value
        self.assert_done(self.a.post(FetchAdd(self.a.blank(8), word, 5)))
        self.assertEqual(word.value, (old + 5) % (1 << 64))
        self.assert_blank(self.region[:1000], self.region[200000:])
        self.assert_no_access(self.region[1000:1008])

    def test_access_past_its_end_is_refused(self):
        self.assert_no_access(self.region[100:201].but(rkey=self.bind(self.region[100:200]).rkey))

    def test_access_before_its_start_is_refused(self):
        self.assert_no_access(self.region[99:101].but(rkey=self.bind(self.region[100:200]).rkey))

    def test_right_that_it_lacks_is_refused(self):
        self.assert_no_access(self.bind(access=REMOTE_READ))

    def test_unbound_window_is_refused(self):
        self.assert_no_access(self.region[:8].but(rkey=self.mw.rkey))

    def test_deallocated_window_is_refused(self):
        remote = self.bind()
        self.mw.close()
        self.assert_no_access(remote)

    def test_its_key_is_no_lkey(self):
        source = self.region[:8].but(lkey=self.bind().rkey)
        self.assert_status(self.b.post(Write(source, self.a.blank(8))), e.IBV_WC_LOC_PROT_ERR)

    @not_on_rxe('gives EINVAL')
    def test_region_stays_while_a_window_is_bound(self):
        remote = self.bind()
        with self.assert_errno(errno.EBUSY):
            self.region.deregister()
        self.assert_writes(remote)
        self.mw.close()
        self.region.deregister()

    def test_region_must_allow_binding(self):
        self.assert_bind_fails(bindable(self.far, 64, ALL_ACCESS))

    def test_writable_window_needs_a_writable_region(self):
        self.assert_bind_fails(bindable(self.far, 64, MW_BIND), access=REMOTE_WRITE)

    def test_window_must_lie_in_its_region(self):
        self.assert_bind_fails(self.region, self.region.but(length=self.region.length + 1))

    def test_qp_must_be_in_its_domain(self):
        pd = self.far.new_pd()
        self.mw = window(self.far, self.kind, pd)
        self.assert_bind_fails(bindable(self.far, 64, LOCAL_WRITE | MW_BIND, pd=pd))


class Type1(EitherType, Windows):
    kind = e.IBV_MW_TYPE_1

    def test_any_qp_of_the_domain_can_use_it(self):
        self.assert_writes(self.bind(), self.pair()[0])

    def test_binding_again_ends_the_old_key(self):
        old, new = self.bind(self.region[:8]), self.bind(self.region[8:16])
        self.assert_writes(new)
        self.assert_no_access(old)

    def test_empty_binding_frees_the_region(self):
        remote = self.bind()
        key = self.bind(self.region.but(length=0)).rkey
        self.assert_no_access(remote.but(rkey=key))
        self.region.deregister()

    def test_it_cannot_be_invalidated(self):
        self.assert_status(self.b.post(Invalidate(self.bind().rkey)), e.IBV_WC_MW_BIND_ERR)

    def test_it_cannot_be_zero_based(self):
        with self.assert_errno(errno.EINVAL):
            self.bind(access=REMOTE_ALL | ZERO_BASED)
        self.assert_writes(self.bind())


class Type2(EitherType, Windows):
    kind = e.IBV_MW_TYPE_2

    def test_only_its_qp_can_use_it(self):
        self.assert_no_access(self.bind(), self.pair()[0])

    def test_only_its_qp_can_invalidate_it(self):
        remote = self.bind()
        self.assert_status(self.pair()[1].post(Invalidate(remote.rkey)), e.IBV_WC_MW_BIND_ERR)
        self.assert_writes(remote)

    def test_zero_based(self):
        remote = self.bind(self.region[4097:9000], access=REMOTE_ALL | ZERO_BASED)
        self.assertEqual(remote.addr, 0)
        self.assert_writes(remote)

    def test_it_must_be_invalidated_before_it_is_bound_again(self):
        self.assert_done(self.b.post(Invalidate(self.bind().rkey)))
        self.assert_writes(self.bind(self.region[:8]))
        self.assert_bind_fails(self.region)

    def test_local_invalidation(self):
        remote = self.bind()
        self.assert_done(self.b.post(Invalidate(remote.rkey)))
        self.assert_no_access(remote)
        self.region.deregister()

    def test_remote_invalidation_comes_with_the_last_byte(self):
        for size in (0, 100, 200 * KIB):
            remote = self.bind()
            recv = self.b.expect(size or 1)
            write, send = self.a.post_all([
                Write(self.a.filled(remote.length), remote),
                SendInvalidate(self.a.filled(size) if size else [], remote.rkey)])
            self.assert_done(write, send)
            wc = self.assert_received(recv, send)
            self.assertEqual((wc.wc_flags, wc.imm_data), (e.IBV_WC_WITH_INV, remote.rkey))
        self.assert_no_access(remote)

    def test_a_failed_remote_invalidation_fails_the_receive_and_gets_no_answer(self):
        target = self.b.blank(8)
        for name, rkey in (('region', target.rkey), ('unknown', 0xbad00),
                           ("another QP's window", self.bind().rkey)):
            with self.subTest(name):
                a, b = self.pair(timeout=17, retry_cnt=2)
                recvs = [b.expect(8) for _ in range(3)]
                good, bad = a.post_all([Send(a.filled(8)), SendInvalidate(a.filled(8), rkey)])
                self.assert_received(recvs[0], good)
                self.assert_status(recvs[1], e.IBV_WC_MW_BIND_ERR)
                self.assert_flushed(recvs[2])
                if LINK != 'lossy':     # where the only ACK of the good send can be lost
                    self.assert_done(good)
                    self.assert_status(bad, e.IBV_WC_RETRY_EXC_ERR)
        self.assert_writes(target)

    def test_local_requests_complete_in_their_turn(self):
        first = Bind(self.mw, self.region)
        blocked, *local = self.b.post_all([
            Send(self.b.filled(8)), first, Invalidate(first.remote.rkey),
            Write(self.b.filled(100 * KIB), self.a.blank(100 * KIB)), Bind(self.mw, self.region)])
        self.assert_waits_for_receive(self.b)
        self.a.expect(8)
        self.assert_done(blocked, *local)
        self.assert_writes(local[-1].remote)

    def test_failed_binding_waits_for_its_turn_and_flushes_the_rest(self):
        good, bad, late = self.b.post_all([
            Write(self.b.filled(100 * KIB), self.a.blank(100 * KIB)),
            Bind(self.mw, self.region, self.region.but(length=0)), Send(self.b.filled(8))])
        self.assert_done(good)
        self.assert_status(bad, e.IBV_WC_MW_BIND_ERR)
        self.assert_flushed(late)

    def test_send_after_a_binding_finds_it_in_place(self):
        recv = self.a.expect(8)
        bind, send = self.b.post_all([Bind(self.mw, self.region), Send(self.b.filled(8))])
        self.assert_received(recv, send)
        self.assert_writes(bind.remote)

    def test_uc_can_bind(self):
        self.a, self.b = self.pair(UC)
        remote, recv = self.bind(self.region[:100]), self.b.expect(1)
        write = self.a.post(Write(self.a.filled(100), remote, imm=1))
        self.assert_received(recv, write)
        self.assert_data(remote.data, write.spans[0].data)

    def test_ud_cannot(self):
        self.assert_status(self.pair(UD)[1].post(Invalidate(self.mw.rkey)),
                           e.IBV_WC_LOC_QP_OP_ERR)
