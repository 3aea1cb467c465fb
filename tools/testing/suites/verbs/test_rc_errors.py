# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Each RC error gives the specified status at both ends, then flushes."""
import functools

import pyverbs.enums as e

from lib import reasons, rxe
from lib.case import LinkCase
from lib.endpoint import ERR, MTU, RTS
from lib.env import not_on_rxe
from lib.memory import (ALL_ACCESS, KIB, LOCAL_WRITE, REMOTE_ALL,
                        REMOTE_ATOMIC, REMOTE_READ, REMOTE_WRITE)
from lib.work import IMM, CompareSwap, FetchAdd, Read, Recv, Send, Write

RIGHTS = {Write: REMOTE_WRITE, Read: REMOTE_READ, FetchAdd: REMOTE_ATOMIC,
          CompareSwap: REMOTE_ATOMIC}


def stale(region):
    region.deregister()
    return region


# Ways to name eight bytes that a QP of the adapter's own PD may not touch.
BAD_SPANS = {
    'unknown key': lambda x: x.blank(8).but(lkey=0xbad00, rkey=0xbad00),
    'key zero': lambda x: x.blank(8).but(lkey=0, rkey=0),
    'stale key': lambda x: stale(x.blank(8)),
    'other PD': lambda x: x.blank(8, pd=x.new_pd()),
    'before the start': lambda x: (r := x.blank(8)).but(addr=r.addr - 8),
    'past the end': lambda x: (r := x.blank(8)).but(addr=r.addr + 8),
    'one byte too long': lambda x: x.blank(7).but(length=8),
    'address wraps': lambda x: x.blank(8).but(addr=2**64 - 8),
}


class ErrorCase(LinkCase):
    def assert_fails(self, a, request, status):
        """The request fails, and takes the QP and its other work along."""
        recv = a.expect(8)
        _, later = a.post_all([request, Send([])])
        self.assert_status(request, status)
        self.assert_flushed(later, recv)
        self.assert_state(a, ERR)


class LocalErrors(ErrorCase):
    def assert_stays_local(self, make_request, status=e.IBV_WC_LOC_PROT_ERR):
        a, b = self.pair()
        target = b.blank(8)
        self.assert_fails(a, make_request(target), status)
        self.assertEqual(b.state, RTS)
        return target

    @not_on_rxe(rxe.SEND_ERROR)
    def test_bad_source_of_a_send(self):
        for fault, span in BAD_SPANS.items():
            with self.subTest(fault):
                a, b = self.pair()
                recv = b.expect(8)
                self.assert_fails(a, Send(span(self.near)),
                                  e.IBV_WC_LOC_PROT_ERR)
                self.assertEqual(b.state, RTS)
                b.move_to(ERR)
                self.assert_flushed(recv)

    @not_on_rxe(rxe.SEND_ERROR)
    def test_bad_local_sge_of_an_rdma_operation(self):
        for kind in (Write, Read, FetchAdd):
            for fault, span in BAD_SPANS.items():
                with self.subTest(fault, kind=kind.__name__):
                    self.assert_stays_local(
                        lambda target: kind(span(self.near), target))

    @not_on_rxe(rxe.SEND_ERROR)
    def test_bad_sge_after_a_good_one(self):
        good = self.near.filled(4)
        self.assert_blank(self.assert_stays_local(
            lambda target: Write([good, good.but(lkey=0xbad00)], target)))

    def test_result_needs_local_write(self):
        for kind in (Read, FetchAdd, CompareSwap):
            with self.subTest(kind=kind.__name__):
                sink = self.near.filled(8, access=0)
                before = sink.data
                self.assert_stays_local(lambda target: kind(sink, target))
                self.assert_data(sink.data, before)

    def test_an_atomic_with_a_bad_lkey_has_happened(self):
        for kind, options in ((FetchAdd, dict(add=7)), (CompareSwap, dict(compare=0, swap=7))):
            with self.subTest(kind=kind.__name__):
                a, b = self.pair()
                word, result = b.blank(8), a.blank(8)
                word.data = bytes(8)
                self.assert_status(a.post(kind(result.but(lkey=0xbad00), word, **options)),
                                   e.IBV_WC_LOC_PROT_ERR)
                self.assertEqual(word.value, 7)
                self.assert_blank(result)

    def test_only_a_write_meets_its_lkey_before_its_rkey(self):
        for kind, status, peer in ((Write, e.IBV_WC_LOC_PROT_ERR, RTS),
                                   (Read, e.IBV_WC_REM_ACCESS_ERR, ERR),
                                   (FetchAdd, e.IBV_WC_REM_ACCESS_ERR, ERR)):
            with self.subTest(kind=kind.__name__):
                a, b = self.pair()
                bad = kind(a.blank(8).but(lkey=0xbad00), b.blank(8).but(rkey=0xbad00))
                self.assert_status(a.post(bad), status)
                self.assertEqual(b.state, peer)

    @not_on_rxe('leaves vendor_err zero')
    def test_vendor_err_has_the_reason_and_so_has_each_flush(self):
        a, _ = self.pair()
        recv = a.expect(8)
        bad, later = a.post_all([Send(a.filled(7).but(length=8)), Send([])])
        for request, status in ((bad, e.IBV_WC_LOC_PROT_ERR), (later, e.IBV_WC_WR_FLUSH_ERR),
                                (recv, e.IBV_WC_WR_FLUSH_ERR)):
            self.assertEqual(self.assert_status(request, status).vendor_err,
                             reasons.PAST_REGION_END)

        a, _ = self.pair()
        a.move_to(ERR)
        self.assertEqual(self.assert_status(a.post(Send([])), e.IBV_WC_WR_FLUSH_ERR).vendor_err,
                         reasons.MODIFY_QP)

    @not_on_rxe('does not complete an atomic of another length in error')
    def test_atomic_needs_exactly_eight_bytes(self):
        for size in (4, 16):
            with self.subTest(size=size):
                self.assert_blank(self.assert_stays_local(
                    lambda target: FetchAdd(self.near.blank(size), target),
                    e.IBV_WC_LOC_LEN_ERR))

    @not_on_rxe(rxe.SEND_ERROR)
    def test_unsignalled_error_completes_and_the_rest_flush_in_order(self):
        a, b = self.pair()
        source, early, late = a.filled(8), b.blank(8), b.blank(8)
        requests = a.post_all([
            Write(source, early, signaled=False), Write(source, early),
            Write(source.but(lkey=0xbad00), late, signaled=False),
            Write(source, late, signaled=False), Read(a.blank(8), late),
            Write(source, late)])
        self.assert_done(requests[1])
        self.assert_status(requests[2], e.IBV_WC_LOC_PROT_ERR)
        self.assert_flushed(*requests[3:])
        self.assert_empty(a.send_cq)
        self.assert_data(early.data, source.data)
        self.assert_blank(late)

    @not_on_rxe(rxe.SEND_ERROR)
    def test_error_leaves_other_qps_on_the_same_cq_alone(self):
        options = dict(near=dict(send_cq=self.near.cq()))
        (a, _), healthy = self.pair(**options), self.pair(**options)
        self.assert_fails(a, Send(a.filled(8).but(lkey=0xbad00)),
                          e.IBV_WC_LOC_PROT_ERR)
        self.assert_delivers(*healthy)


class RemoteErrors(ErrorCase):
    def assert_rejected(self, kind, target, status=e.IBV_WC_REM_ACCESS_ERR,
                        size=8, **options):
        """Both QPs end in ERR, and no byte moves either way."""
        a, b = self.pair(**options)
        local, recv = a.filled(size), b.expect(8)
        before = local.data
        self.assert_fails(a, kind(local, target), status)
        self.assert_flushed(recv)
        self.assert_state(b, ERR)
        self.assert_blank(target)
        self.assert_data(local.data, before)
        return b

    def test_bad_remote_address_or_key(self):
        for kind in (Write, Read, FetchAdd):
            for fault, span in BAD_SPANS.items():
                with self.subTest(fault, kind=kind.__name__):
                    self.assert_rejected(kind, span(self.far))

    def test_long_transfer_that_ends_past_the_region_moves_nothing(self):
        for kind in (Write, Read):
            with self.subTest(kind=kind.__name__):
                self.assert_rejected(kind, self.far.blank(200 * KIB),
                                     size=200 * KIB + 1)

    def test_region_lacks_the_right(self):
        for kind, right in RIGHTS.items():
            with self.subTest(kind=kind.__name__):
                self.assert_rejected(
                    kind, self.far.blank(8, access=ALL_ACCESS & ~right))

    def test_operation_that_the_qp_forbids_is_an_invalid_request(self):
        for kind, right in RIGHTS.items():
            with self.subTest(kind=kind.__name__):
                b = self.assert_rejected(
                    kind, self.far.blank(8), e.IBV_WC_REM_INV_REQ_ERR,
                    far=dict(qp_access_flags=REMOTE_ALL & ~right))
                self.assert_event(self.far, e.IBV_EVENT_QP_REQ_ERR, b.qp)

    def test_the_one_right_is_enough(self):
        for kind, right in RIGHTS.items():
            with self.subTest(kind=kind.__name__):
                a, b = self.pair(near=dict(qp_access_flags=0),
                                 far=dict(qp_access_flags=right))
                target = b.blank(8, access=right | LOCAL_WRITE)
                self.assert_done(a.post(kind(a.blank(8), target)))

    def test_access_error_raises_one_event_at_the_responder(self):
        for kind in RIGHTS:
            b = self.assert_rejected(kind, self.far.blank(8).but(rkey=0xbad00))
            self.assert_event(self.far, e.IBV_EVENT_QP_ACCESS_ERR, b.qp)
        self.assert_no_events(self.near, self.far)

    @not_on_rxe('flushes the receive')
    def test_write_with_immediate_and_a_bad_key_fails_the_receive(self):
        a, b = self.pair()
        target = b.blank(MTU).but(rkey=0xbad00)
        recv, later = b.expect(8), b.expect(8)
        self.assert_fails(a, Write(a.filled(MTU), target, imm=IMM), e.IBV_WC_REM_ACCESS_ERR)
        self.assertEqual(self.assert_status(recv, e.IBV_WC_LOC_ACCESS_ERR).vendor_err,
                         reasons.UNKNOWN_REGION)
        self.assert_flushed(later)
        self.assert_state(b, ERR)
        self.assert_blank(target)
        self.assert_no_events(self.far)

    def test_the_first_of_several_packets_does_not_show_the_immediate_data(self):
        b = self.assert_rejected(functools.partial(Write, imm=IMM),
                                 self.far.blank(MTU + 1).but(rkey=0xbad00), size=MTU + 1)
        self.assert_event(self.far, e.IBV_EVENT_QP_ACCESS_ERR, b.qp)

    @not_on_rxe('refuses a misaligned atomic at the post')
    def test_misaligned_atomic(self):
        for kind, offset in ((FetchAdd, 4), (CompareSwap, 1)):
            with self.subTest(kind=kind.__name__):
                b = self.assert_rejected(kind, self.far.blank(16)[offset:],
                                         e.IBV_WC_REM_INV_REQ_ERR)
                self.assert_event(self.far, e.IBV_EVENT_QP_REQ_ERR, b.qp)

    @not_on_rxe('raises no event for an invalid request')
    def test_responder_without_read_resources(self):
        for kind in (Read, FetchAdd):
            with self.subTest(kind=kind.__name__):
                b = self.assert_rejected(kind, self.far.blank(8),
                                         e.IBV_WC_REM_INV_REQ_ERR,
                                         far=dict(max_dest_rd_atomic=0))
                self.assert_event(self.far, e.IBV_EVENT_QP_REQ_ERR, b.qp)


class ReceiveErrors(ErrorCase):
    def assert_both_fail(self, sink, size, send_status, recv_status):
        a, b = self.pair()
        recv, later = b.post(Recv(sink)), b.expect(size)
        self.assert_fails(a, Send(a.filled(size)), send_status)
        self.assert_status(recv, recv_status)
        self.assert_flushed(later)
        self.assert_state(b, ERR)

    @not_on_rxe('reports a short receive as an operational error')
    def test_receive_too_short(self):
        for room in (0, 7, MTU, 64 * KIB):
            with self.subTest(room=room):
                self.assert_both_fail(self.far.blank(room) if room else [],
                                      room + 1, e.IBV_WC_REM_INV_REQ_ERR,
                                      e.IBV_WC_LOC_LEN_ERR)

    @not_on_rxe(rxe.RECV_ERROR)
    def test_receive_with_a_bad_sge(self):
        faults = {**BAD_SPANS, 'read-only': lambda x: x.blank(8, access=0)}
        for fault, span in faults.items():
            with self.subTest(fault):
                sink = span(self.far)
                self.assert_both_fail(sink, 8, e.IBV_WC_REM_OP_ERR,
                                      e.IBV_WC_LOC_PROT_ERR)
                self.assert_blank(sink)

    @not_on_rxe(rxe.RECV_ERROR)
    def test_only_the_part_of_an_entry_that_is_filled_must_be_registered(self):
        for size in (8, 100 * KIB):
            with self.subTest(size=size):
                a, b = self.pair()
                source, sink = a.filled(size), b.blank(size)
                recv = b.post(Recv(sink.but(length=2 * size)))
                self.assert_done(a.post(Send(source)))
                self.assert_status(recv, e.IBV_WC_SUCCESS)
                self.assert_data(sink.data, source.data)
                self.assert_both_fail(sink.but(length=2 * size), size + 1, e.IBV_WC_REM_OP_ERR,
                                      e.IBV_WC_LOC_PROT_ERR)

    def test_message_within_the_smaller_of_two_path_mtus_arrives(self):
        a, b = self.pair(far=dict(path_mtu=e.IBV_MTU_1024))
        self.assert_delivers(a, b, 1024)
        self.assert_delivers(b, a, 1024)

    def test_longer_message_between_different_path_mtus_is_invalid(self):
        for smaller in ('near', 'far'):
            with self.subTest(smaller=smaller):
                a, b = self.pair(**{smaller: dict(path_mtu=e.IBV_MTU_1024)})
                b.expect(1025)
                self.assert_fails(a, Send(a.filled(1025)),
                                  e.IBV_WC_REM_INV_REQ_ERR)
                self.assert_state(b, ERR)
