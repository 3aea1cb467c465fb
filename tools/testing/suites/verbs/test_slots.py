# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A request keeps its slot until a completion at or after it has been polled."""
import errno

import pyverbs.enums as e

from lib.case import LinkCase
from lib.endpoint import ERR, RESET, TYPES, UD, XRC_RECV, XRC_SEND, Endpoint, connect
from lib.env import not_on_rxe, wait_for
from lib.memory import PAGE
from lib.paging import OnDemand
from lib.work import Recv, Send, Write, post_list
from lib.xrc import Mailbox, open_domain

DEPTH = 16

frees_early = not_on_rxe('frees a slot as soon as its request is complete')


class SlotCase(LinkCase):
    def room(self, post):
        """Posts until the queue is full. Returns the requests that it took."""
        taken = []
        with self.assert_errno(errno.ENOMEM):
            while len(taken) < 200:
                taken.append(post())
        return taken

    def send_room(self, a, **flags):
        return self.room(lambda: a.post(Write([], a.blank(8), **flags)))

    def arrive(self, a, count):
        """Returns once so many messages have been received, and none has been polled there."""
        sends = a.post_all(Send([]) for _ in range(count))
        self.assert_done(*sends)
        return sends


@frees_early
class SendQueue(SlotCase):
    def test_a_queue_that_is_never_signalled_fills_up(self):
        for name, qp_type in TYPES.items():
            with self.subTest(name):
                a, b = self.pair(qp_type, max_send_wr=DEPTH)
                recvs = [b.expect(0) for _ in range(DEPTH)]
                sends = self.room(lambda: a.post(Send([], signaled=False)))
                self.assertEqual(len(sends), DEPTH)
                for recv in recvs:
                    self.assert_status(recv, e.IBV_WC_SUCCESS)
                self.assert_empty(a.send_cq)
                self.assert_refused(a, Send([]), errno.ENOMEM)

    def test_unsignalled_writes_fill_it_though_their_data_has_arrived(self):
        a, b = self.pair(max_send_wr=DEPTH)
        source, target = a.filled(DEPTH), b.blank(DEPTH)
        a.post_all(Write(source[i:i + 1], target[i:i + 1], signaled=False) for i in range(DEPTH))
        wait_for(lambda: target.data == source.data, 'the data')
        self.assert_refused(a, Write(source, target), errno.ENOMEM)

    def test_the_peers_reply_frees_no_slot(self):
        a, b = self.pair(max_send_wr=DEPTH)
        sends = []
        for _ in range(DEPTH):
            request, reply = b.expect(0), a.expect(0)
            sends.append(a.post(Send([])))
            self.assert_received(request, sends[-1])
            self.assert_done(answer := b.post(Send([])))
            self.assert_received(reply, answer)
        self.assertEqual(self.send_room(a), [])
        self.assert_done(sends[0])
        self.assertEqual(len(self.send_room(a)), 1)

    def test_a_completion_frees_the_slots_up_to_its_own_and_no_further(self):
        a, b = self.pair(max_send_wr=DEPTH)
        writes = a.post_all(Write([], b.blank(8), signaled=i in (4, 11)) for i in range(DEPTH))
        for write, freed in ((writes[4], 5), (writes[11], 7)):
            self.assert_done(write)
            self.assertEqual(len(self.send_room(a, signaled=False)), freed)

    def test_flushed_requests_keep_their_slots_until_they_are_polled(self):
        a, _ = self.pair(max_send_wr=DEPTH)
        a.move_to(ERR)
        writes = self.send_room(a, signaled=False)
        self.assertEqual(len(writes), DEPTH)
        self.assert_flushed(*writes[:3])
        self.assertEqual(len(self.send_room(a)), 3)

    def test_a_reset_frees_every_slot(self):
        a, b = self.pair(max_send_wr=DEPTH)
        for _ in range(3):
            a.post_all([Write([], b.blank(8)), Write([], b.blank(8), signaled=False), Send([])])
            self.assertEqual(len(self.send_room(a)), DEPTH - 3)
            for endpoint in (a, b):
                endpoint.move_to(RESET)
            connect(a, b)

    def test_qps_that_share_a_cq_get_only_their_own_slots(self):
        options = dict(max_send_wr=DEPTH, near=dict(send_cq=self.near.cq()))
        (first, _), (second, _) = self.pair(**options), self.pair(**options)
        self.assert_done(*self.send_room(first)[:DEPTH])
        second.post_all(Write([], first.blank(8), signaled=False) for _ in range(DEPTH))
        self.assertEqual(self.send_room(second), [])
        self.assertEqual(len(self.send_room(first)), DEPTH)

    def test_a_resized_cq_frees_them_as_the_old_one_would(self):
        a, b = self.pair(max_send_wr=DEPTH)
        recv = b.expect(0)
        requests = a.post_all([*(Write([], b.blank(8)) for _ in range(DEPTH - 1)), Send([])])
        self.assert_received(recv, requests[-1])
        a.send_cq.resize(1000)
        self.assert_done(*requests[:5])
        self.assertEqual(len(self.send_room(a)), 5)


@frees_early
class ReceiveQueue(SlotCase):
    def test_a_filled_receive_keeps_its_slot_until_it_is_polled(self):
        a, b = self.pair(max_recv_wr=DEPTH)
        recvs = self.room(lambda: b.expect(0))
        sends = self.arrive(a, 3)
        self.assert_refused(b, Recv([]), errno.ENOMEM)
        self.assert_received(recvs[0], sends[0])
        self.assertEqual(len(self.room(lambda: b.expect(0))), 1)

    def test_a_flush_frees_slots_when_it_is_polled_and_a_reset_at_once(self):
        _, b = self.pair(max_recv_wr=DEPTH)
        recvs = self.room(lambda: b.expect(0))
        b.move_to(ERR)
        self.assert_refused(b, Recv([]), errno.ENOMEM)
        self.assert_flushed(*recvs[:2])
        self.assertEqual(len(self.room(lambda: b.expect(0))), 2)
        b.move_to(RESET)
        b.bring_up()
        self.assertEqual(len(self.room(lambda: b.expect(0))), DEPTH)


@frees_early
class SharedReceiveQueue(SlotCase):
    def setUp(self):
        super().setUp()
        self.srq = self.far.srq(DEPTH)

    def srq_room(self):
        return len(self.room(lambda: post_list(self.srq.post_recv, [Recv([])])))

    def shared_pair(self, qp_type=None, **far):
        return self.pair(qp_type, far=dict(srq=self.srq, **far))

    def poll(self, endpoint, count):
        for _ in range(count):
            self.assertEqual(wait_for(lambda: endpoint.recv_cq.poll(1)[1], 'a receive')[0].status,
                             e.IBV_WC_SUCCESS)

    def test_each_cq_frees_the_slots_of_its_own_completions(self):
        (a, b), (c, d) = self.shared_pair(), self.shared_pair()
        self.assertEqual(self.srq_room(), DEPTH)
        self.arrive(a, 3)
        self.arrive(c, 2)
        self.assertEqual(self.srq_room(), 0)
        self.poll(d, 2)
        self.assertEqual(self.srq_room(), 2)
        self.poll(b, 1)
        self.assertEqual(self.srq_room(), 1)

    def test_a_qp_that_ends_frees_its_slots_though_another_qps_completion_is_in_front(self):
        cq = self.far.cq()
        for end in (Endpoint.destroy, lambda endpoint: endpoint.move_to(RESET)):
            (a, b), (c, d) = self.shared_pair(recv_cq=cq), self.shared_pair(recv_cq=cq)
            self.srq_room()
            self.arrive(a, 1)
            self.arrive(c, 3)
            end(d)
            self.assertEqual(self.srq_room(), 3)
            self.poll(b, 1)
            self.assert_empty(cq)
            self.assertEqual(self.srq_room(), 1)

    def test_a_receive_that_a_qp_holds_is_freed_with_that_qp(self):
        a, b = self.shared_pair(UD)
        absent = b.blank(PAGE, kind=OnDemand)
        absent.discard()
        post_list(self.srq.post_recv, [Recv(absent)])
        self.srq_room()
        before = self.far.device.counter('drop_page_absent')
        self.assert_done(a.post(Send(a.filled(8))))
        wait_for(lambda: self.far.device.counter('drop_page_absent') > before, 'the drop')
        self.assertEqual(self.srq_room(), 0)
        b.destroy()
        self.assertEqual(self.srq_room(), 1)

    def test_unpolled_receives_keep_their_slots_through_a_resize(self):
        a, b = self.shared_pair()
        self.srq_room()
        self.arrive(a, 10)
        with self.assert_errno(errno.EINVAL):
            self.resize(DEPTH - 1)
        self.resize(DEPTH + 4)
        self.assertEqual(self.srq_room(), 4)
        self.poll(b, 10)
        self.resize(12)
        self.assertEqual(self.srq_room(), 2)

    def resize(self, depth):
        attr = self.srq.query()
        attr.max_wr = depth
        self.srq.modify(attr, e.IBV_SRQ_MAX_WR)


@not_on_rxe('has no XRC')
class XrcReceiveQueue(SlotCase):
    def test_completions_from_any_target_free_its_slots(self):
        xrcd = open_domain(self.far)
        box = Mailbox(self.far, xrcd, 0)
        recvs = self.room(lambda: box.post(Recv([])))
        targets = []
        for _ in range(2):
            a, b = connect(Endpoint(self.near, XRC_SEND), Endpoint(self.far, XRC_RECV, xrcd=xrcd))
            a.srqn = box.number
            self.arrive(a, 2)
            targets += [b.qpn] * 2
        self.assert_refused(box, Recv([]), errno.ENOMEM)
        for recv, box.qpn in zip(recvs, targets[:3]):
            self.assert_status(recv, e.IBV_WC_SUCCESS)
        self.assertEqual(len(self.room(lambda: box.post(Recv([])))), 3)
