# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The limits that the device reports are the ones that it keeps."""
import errno
import mmap
import os

import pyverbs.enums as e
from pyverbs.addr import AH

from lib.adapter import PORT
from lib.case import LinkCase, next_completion, poll
from lib.endpoint import ERR, TYPES, Endpoint
from lib.env import DEBUG_KERNEL, LINK, not_on_rxe
from lib.memory import GIB, MIB
from lib.work import Recv, Send, Write

OWN_LIMITS = 'has other limits'
MAX_INLINE = 1024
PKEYS = 64 if LINK == 'fabric' else 1


class Reported(LinkCase):
    @not_on_rxe(OWN_LIMITS)
    def test_device_limits(self):
        expected = dict(max_qp=262144, max_qp_wr=32768, max_sge=32,
                        max_sge_rd=32, max_cqe=4194303, max_srq_wr=32768,
                        max_srq_sge=32, max_qp_rd_atom=128,
                        max_qp_init_rd_atom=128, max_pkeys=PKEYS, phys_port_cnt=1)
        limits = self.near.limits()
        self.assertEqual({name: getattr(limits, name) for name in expected},
                         expected)
        self.assertEqual(self.near.port().max_msg_sz, 2 * GIB)

    def test_extended_query_agrees(self):
        plain = self.near.limits()
        extended = self.near.context.query_device_ex().orig_attr
        for name in ('node_guid', 'max_qp', 'max_cqe', 'device_cap_flags'):
            self.assertEqual(getattr(extended, name), getattr(plain, name))

    def test_only_pkey_is_the_default_one(self):
        self.assertEqual(self.near.port().pkey_tbl_len, PKEYS)
        self.assertEqual([self.near.context.query_pkey(PORT, index) for index in range(PKEYS)],
                         [0xffff] + [0] * (PKEYS - 1))

    def test_only_port_is_port_one(self):
        for port in (0, 2):
            with self.assert_errno(errno.EINVAL):
                self.near.context.query_port(port)

    def test_qp_is_at_least_as_large_as_asked_and_query_agrees(self):
        asked = dict(max_send_wr=37, max_recv_wr=11, max_send_sge=3,
                     max_recv_sge=5, max_inline_data=77)
        for qp_type in TYPES.values():
            a = Endpoint(self.near, qp_type, **asked)
            queried = a.query().cap
            for name, size in asked.items():
                with self.subTest(type=qp_type, cap=name):
                    self.assertGreaterEqual(getattr(a.cap, name), size)
                    self.assertEqual(getattr(queried, name),
                                     getattr(a.cap, name))

    @not_on_rxe(OWN_LIMITS)
    def test_inline_bytes_are_those_asked_for_and_at_least_those_of_mlx5(self):
        for asked, granted in ((0, 60), (61, 61)):
            a, b = self.pair(max_inline_data=asked, max_send_sge=8)
            self.assertEqual(a.cap.max_inline_data, granted)
            self.assert_delivers(a, b, granted, inline=True)
            self.assert_refused(a, Send(a.filled(granted + 1), inline=True), errno.ENOMEM)

    @not_on_rxe(OWN_LIMITS)
    def test_receive_has_at_least_one_entry(self):
        self.assert_delivers(*self.pair(max_recv_sge=0))

    @not_on_rxe('takes any rate')
    def test_static_rate_must_be_a_rate(self):
        path = self.near.path_to(self.far.gid)
        path.static_rate = 3    # 10 Gb/s
        AH(self.near.pd, attr=path).close()
        for path.static_rate in (1, 63):
            with self.assert_errno(errno.EINVAL):
                AH(self.near.pd, attr=path)

    def test_reported_sge_and_inline_sizes_are_usable(self):
        for asked in (dict(max_send_sge=1, max_inline_data=100),
                      dict(max_send_sge=7, max_inline_data=1)):
            with self.subTest(**asked):
                a, b = self.pair(max_recv_sge=3, **asked)
                self.assert_delivers(a, b, a.cap.max_inline_data, inline=True)
                recv = b.post(Recv(b.blank(64)
                                   for _ in range(b.cap.max_recv_sge)))
                send = a.post(Send(a.filled(2)
                                   for _ in range(a.cap.max_send_sge)))
                self.assert_received(recv, send)


class Boundaries(LinkCase):
    def assert_limit(self, create, limit):
        create(limit)
        for beyond in (limit + 1, 2**31 - 1):
            with self.assert_errno(errno.EINVAL):
                create(beyond)

    def test_qp_sizes(self):
        limits = self.near.limits()
        for name, limit in (('max_send_wr', limits.max_qp_wr),
                            ('max_recv_wr', limits.max_qp_wr),
                            ('max_send_sge', limits.max_sge),
                            ('max_recv_sge', limits.max_sge)):
            with self.subTest(cap=name):
                self.assert_limit(
                    lambda n: Endpoint(self.near, **{name: n}).destroy(),
                    limit)

    @not_on_rxe(OWN_LIMITS)
    def test_inline_size(self):
        self.assert_limit(lambda n: Endpoint(self.near, max_inline_data=n),
                          MAX_INLINE)
        a, b = self.pair(max_inline_data=MAX_INLINE)
        self.assert_delivers(a, b, MAX_INLINE, inline=True)

    def test_srq_sizes(self):
        limits = self.near.limits()
        self.assert_limit(lambda n: self.near.srq(max_wr=n).close(),
                          limits.max_srq_wr)
        self.assert_limit(lambda n: self.near.srq(max_sge=n),
                          limits.max_srq_sge)

    def test_cq_size(self):
        limit = self.near.limits().max_cqe
        cq = self.near.cq(limit)
        self.assertEqual(cq.cqe, limit)
        self.assert_delivers(*self.pair(near=dict(send_cq=cq)))
        for entries in (0, limit + 1):
            with self.assert_errno(errno.EINVAL):
                self.near.cq(entries)

    @not_on_rxe(OWN_LIMITS)
    def test_deepest_queues_hold_every_request(self):
        depth = self.near.limits().max_qp_wr
        cq = self.near.cq(2 * depth)
        a, _ = self.pair(near=dict(max_send_wr=depth, max_recv_wr=depth,
                                   send_cq=cq, recv_cq=cq))
        for kind, post in ((Send, a.qp.post_send), (Recv, a.qp.post_recv)):
            wr = a.post(kind([])).build()
            for _ in range(depth - 1):
                post(wr)
            self.assert_refused(a, kind([]), errno.ENOMEM)
        a.move_to(ERR)
        for _ in range(2 * depth):
            self.assertEqual(next_completion(cq).status,
                             e.IBV_WC_WR_FLUSH_ERR)
        self.assertEqual(poll(cq), [])


@not_on_rxe('has these features')
class Unsupported(LinkCase):
    def test_raw_packet_qp(self):
        with self.assert_errno(errno.EOPNOTSUPP):
            Endpoint(self.near, e.IBV_QPT_RAW_PACKET)


@not_on_rxe('needs minutes for a gigabyte')
class HugeMessages(LinkCase):
    """32 SGEs over the same pages make a long message in little memory."""

    time_limit = 600
    part = 4 * MIB if DEBUG_KERNEL or LINK == 'lossy' else GIB // 32

    def test_gigabyte_message_arrives_while_other_qps_go_on(self):
        """A write that is posted later, and is a 32nd as long, completes first.

        It is too long for its doorbell to finish, so it needs the worker that has the gigabyte.
        """
        # A context whose first QP is made on one CPU never gets a second worker. Nor can the
        # worker run on while the host keeps the test's CPU from making the second post.
        cpus = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, cpus)
        os.sched_setaffinity(0, {min(cpus)})

        shared = dict(send_cq=self.near.cq())
        a, b = self.pair(max_send_sge=32, max_recv_sge=32, near=shared)
        source, sink = a.filled(self.part), b.blank(self.part)
        tail, target = b.blank(self.part), b.blank(self.part)
        rival, _ = self.pair(near=shared)
        bystanders = self.pair()
        recv = b.post(Recv([sink] * 31 + [tail]))
        send = a.post(Send([source] * 32))
        write = rival.post(Write(source, target))
        self.assert_delivers(*bystanders)
        # In packets they take longer than the usual wait.
        done = [next_completion(send.cq, deadline=self.time_limit) for _ in range(2)]
        self.assertEqual([wc.status for wc in done], [e.IBV_WC_SUCCESS] * 2)
        self.assertEqual([wc.wr_id for wc in done], [write.wr_id, send.wr_id],
                         'the write had to wait for the whole gigabyte')
        self.assert_data(target.data, source.data)
        wc = self.assert_status(recv, e.IBV_WC_SUCCESS)
        self.assertEqual(wc.byte_len, 32 * self.part)
        self.assert_data(sink.data, source.data)
        self.assert_data(tail.data, source.data)

    def test_message_beyond_max_msg_sz_is_a_length_error(self):
        source = self.near.blank(128 * MIB,
                                 mapping=mmap.mmap(-1, 129 * MIB))
        target = self.far.blank(8)
        # The second length is 0 when it is cut to 32 bits.
        for spans in ([source] * 16 + [source[:1]], [source] * 32):
            a, _ = self.pair(max_send_sge=32)
            self.assert_status(a.post(Write(spans, target)),
                               e.IBV_WC_LOC_LEN_ERR)
        self.assert_blank(target)
