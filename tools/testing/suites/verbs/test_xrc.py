# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""XRC: one connection reaches any SRQ of a domain, in any process."""
import errno
import os
import struct
import tempfile

import pyverbs.enums as e

from lib import placement
from lib.case import LinkCase
from lib.endpoint import ERR, RC, RESET, XRC_RECV, XRC_SEND, Endpoint, connect, introduce
from lib.env import not_on_rxe
from lib.memory import ALL_ACCESS, KIB, MIB, PAGE, noise
from lib.paging import Gate, OnDemand
from lib.process import Child
from lib.work import IMM, CompareSwap, FetchAdd, Read, Recv, Send, Write
from lib.xrc import Mailbox, open_domain


@not_on_rxe('has no XRC')
class Xrc(LinkCase):
    def setUp(self):
        super().setUp()
        self.file = self.enter(tempfile.TemporaryFile())
        self.xrcd = open_domain(self.far, self.file)
        self.connect()
        self.box = self.mailbox()

    def connect(self, **options):
        self.a, self.b = connect(Endpoint(self.near, XRC_SEND, **options),
                                 Endpoint(self.far, XRC_RECV, xrcd=self.xrcd, **options))

    def mailbox(self, xrcd=None):
        """The sender's requests go to it from now on."""
        box = Mailbox(self.far, xrcd or self.xrcd, self.b.qpn)
        self.a.srqn = box.number
        return box

    def assert_invalid(self):
        self.assert_status(self.a.post(Send(self.a.filled(8))), e.IBV_WC_REM_INV_REQ_ERR)
        self.assert_event(self.far, e.IBV_EVENT_QP_REQ_ERR, self.b.qp)

    def test_each_send_goes_to_the_srq_that_it_names(self):
        other = self.mailbox()
        for size in (1, 4097, MIB):
            for box in (self.box, other):
                self.a.srqn = box.number
                self.assert_delivers(self.a, box, size, imm=IMM)
        self.assert_empty(self.box.recv_cq, other.recv_cq)

    def test_rdma_reaches_the_domain_of_the_srq(self):
        remote, source, sink = self.box.blank(MIB), self.a.filled(MIB), self.a.blank(MIB)
        word, old = self.box.blank(8), self.a.blank(8)
        word.data = bytes(8)
        recv = self.box.expect(1)
        requests = self.a.post_all([Write(source, remote, imm=IMM), Read(sink, remote),
                                    FetchAdd(old, word, 7), CompareSwap(old, word, 7, 9)])
        self.assert_done(*requests)
        self.assert_received(recv, requests[0])
        self.assert_data(sink.data, source.data)
        self.assertEqual((old.value, word.value), (7, 9))

    def test_rdma_reaches_no_other_domain(self):
        remote = self.box.blank(8)
        self.mailbox()
        self.assert_status(self.a.post(Write(self.a.filled(8), remote)), e.IBV_WC_REM_ACCESS_ERR)
        self.assert_blank(remote)

    @placement.needs_flush
    def test_flush_and_atomic_write(self):
        self.connect(**placement.options())
        word = self.mailbox().blank(8, access=ALL_ACCESS | placement.GLOBAL_ACCESS)
        self.assert_done(*self.a.post_batch(placement.AtomicWrite(b'12345678', word),
                                            placement.Flush(word)))
        self.assertEqual(word.data, b'12345678')

    def test_srq_of_another_xrc_domain_is_refused(self):
        recv = self.mailbox(open_domain(self.far)).expect(8)
        self.assert_invalid()
        self.assert_blank(*recv.spans)

    def test_destroyed_srq_is_refused(self):
        self.box.srq.close()
        self.assert_invalid()

    def test_send_waits_for_a_receive(self):
        send = self.a.post(Send(self.a.filled(100)))
        self.assert_waits_for_receive(self.a)
        self.assert_received(self.box.expect(100), send)
        self.assert_done(send)

    def test_short_receive_fails_and_the_others_stay(self):
        short, spare = self.box.expect(7), self.box.expect(8)
        self.assert_status(self.a.post(Send(self.a.filled(8))), e.IBV_WC_REM_INV_REQ_ERR)
        self.assert_status(short, e.IBV_WC_LOC_LEN_ERR)
        self.assert_state(self.b, ERR)

        self.connect()
        self.a.srqn, self.box.qpn = self.box.number, self.b.qpn
        self.assert_received(spare, self.a.post(Send(self.a.filled(8))))

    def stall_in_mid_message(self):
        buffer = self.box.blank(16 * PAGE, kind=OnDemand)
        gate = self.enter(Gate(buffer))
        recv = self.box.post(Recv([self.box.blank(64 * KIB), buffer]))
        send = self.a.post(Send(self.a.filled(recv.length)))
        gate.wait_for_fault()
        return gate, recv, send

    def test_receive_in_use_is_flushed_to_its_srqs_cq(self):
        _, recv, _ = self.stall_in_mid_message()
        self.b.move_to(ERR)
        self.assert_flushed(recv)

    def test_srq_can_go_in_mid_message(self):
        gate, _, send = self.stall_in_mid_message()
        self.box.srq.close()
        gate.open()
        self.assert_status(send, e.IBV_WC_REM_INV_REQ_ERR)
        self.assert_empty(self.box.recv_cq)

    def test_each_end_has_only_its_own_half(self):
        self.assert_refused(self.a, Recv(self.a.blank(8)), errno.ENOMEM)
        self.assert_refused(self.b, Recv(self.b.blank(8)), errno.ENOMEM)
        self.assert_refused(self.b, Send(self.b.filled(8)), errno.ENOMEM)

    def test_only_a_target_takes_a_senders_requests(self):
        for qp_type in (XRC_SEND, RC):
            a, b = connect(Endpoint(self.near, XRC_SEND, timeout=10, retry_cnt=1),
                           Endpoint(self.far, qp_type))
            a.srqn = self.box.number
            self.assert_status(a.post(Write(a.filled(8), self.box.blank(8))),
                               e.IBV_WC_RETRY_EXC_ERR)

    def test_ends_can_be_reset_and_used_again(self):
        self.assert_delivers(self.a, self.box)
        for end in introduce(self.a, self.b):
            end.move_to(RESET)
            end.bring_up()
        self.assert_delivers(self.a, self.box)

    def test_ordinary_qp_cannot_use_its_srq(self):
        with self.assert_errno(errno.EINVAL):
            Endpoint(self.far, RC, srq=self.box.srq)

    def test_another_process_receives_through_our_target(self):
        data, (numbers, tell) = noise(10000), os.pipe()
        self.addCleanup(os.close, numbers)
        self.addCleanup(os.close, tell)

        def receive(ready):
            adapter = self.link.open_far()
            box = Mailbox(adapter, open_domain(adapter, self.file), self.b.qpn)
            recv = box.expect(len(data))
            os.write(tell, struct.pack('I', box.number))
            ready()
            self.assert_status(recv, e.IBV_WC_SUCCESS)
            self.assert_data(recv.spans[0].data, data)
            os.read(numbers, 1)

        with Child(receive) as child:
            child.wait_until_ready()
            self.a.srqn, = struct.unpack('I', os.read(numbers, 4))
            source = self.a.blank(len(data))
            source.data = data
            self.assert_done(self.a.post(Send(source)))
            os.write(tell, b'.')
            self.assertEqual(child.exit_code(), 0)
