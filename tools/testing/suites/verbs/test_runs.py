# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Small requests on a connection and regions that are in use already.

On the direct path those go in runs, which a connection's or a region's first request never does.
"""
import os

import pyverbs.enums as e

from lib.case import LinkCase
from lib.endpoint import ERR, PSN_COUNT, RC, RESET, UC, Endpoint, connect
from lib.env import not_on_rxe
from lib.memory import LOCAL_WRITE, PAGE, REMOTE_READ, REMOTE_WRITE, noise
from lib.work import IMM, FetchAdd, Read, Recv, Send, Write

SIZE = 4 * PAGE


class WarmCase(LinkCase):
    def setUp(self):
        super().setUp()
        # Each CPU has its own cache of regions.
        cpus = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, cpus)
        os.sched_setaffinity(0, {min(cpus)})

    def warm(self, a, b, **options):
        """Returns a region at each end that has carried a message, and is otherwise unused."""
        local, remote = a.filled(SIZE, offset=0), b.blank(SIZE, offset=0, **options)
        self.assert_sends(a, b, local[-8:], remote[-8:])
        return local, remote

    def assert_sends(self, a, b, source, target):
        recv, send = b.post(Recv(target)), a.post(Send(source))
        self.assert_done(send)
        self.assert_received(recv, send)

    def warm_pair(self, **options):
        a, b = self.pair(**options)
        return (a, b, *self.warm(a, b))


class Lists:
    def test_each_size_and_alignment_arrives_in_order(self):
        a, b, local, remote = self.warm_pair(path_mtu=e.IBV_MTU_256, sq_psn=PSN_COUNT - 9)
        expected, writes = bytearray(remote.data), []
        for i, (start, size) in enumerate((
                (0, 64), (1, 1), (3, 7), (60, 12), (100, 257), (PAGE - 8, 8), (PAGE - 8, 9),
                (PAGE, PAGE), (2 * PAGE - 1, PAGE), (8, 0), (5, 1000))):
            source = local[i:i + size] if size < PAGE else local[PAGE:2 * PAGE]
            expected[start:start + size] = source.data
            writes.append(Write(source, remote[start:start + size], signaled=i % 3 == 0,
                                inline=size == 12))
        recv = b.post(Recv([]))
        *writes, last = a.post_all([*writes, Write(local[:0], remote, imm=IMM)])
        self.assert_done(*writes[::3], last)
        self.assert_received(recv, last)
        self.assert_data(remote.data, bytes(expected))
        self.assertEqual(a.query().sq_psn, b.query().rq_psn)

    def test_sends_and_immediates_take_their_receives_in_order(self):
        a, b, local, remote = self.warm_pair()
        recvs = b.post_all([Recv(remote[:64]), Recv(remote[64:100]), Recv([]),
                            Recv([remote[200:204], remote[300:400]]), Recv(remote[500:600])])
        sent = a.post_all([Send(local[:64]), Send(local[7:9], imm=IMM),
                           Write(local[9:20], remote[1000:1011], imm=IMM), Send(local[30:50]),
                           Send(local[3:33], inline=True)])
        self.assert_done(*sent)
        for recv, send in zip(recvs, sent):
            self.assert_received(recv, send)
        self.assert_data(remote[1000:1011].data, local[9:20].data)

    def test_unsignalled_requests_free_their_slots_with_a_later_completion(self):
        a, _, local, remote = self.warm_pair()
        depth = a.cap.max_send_wr
        for _ in range(3):
            self.assert_done(a.post_all(Write(local[:8], remote[:8], signaled=i == depth - 1)
                                        for i in range(depth))[-1])
        self.assert_empty(a.send_cq)


class UcLists(Lists, WarmCase):
    qp_type = UC


class RcLists(Lists, WarmCase):
    qp_type = RC

    def test_reads_and_atomics_see_the_writes_before_them(self):
        a, _, local, remote = self.warm_pair()
        local[:8].data = bytes(8)
        requests = a.post_all([Write(local[:72], remote[:72]), Read(local[100:164], remote[8:72]),
                               FetchAdd(local[200:208], remote[:8], 5),
                               Read(local[300:308], remote[:8], fence=True)])
        self.assert_done(*requests)
        self.assert_data(local[100:164].data, local[8:72].data)
        self.assertEqual(local[300:308].value, 5)

    def test_sends_take_the_receives_of_an_srq(self):
        srq = self.far.srq()
        a, b = self.pair(far=dict(srq=srq))
        local, remote = a.filled(SIZE), b.blank(SIZE)
        for at in range(0, 300, 100):
            recv = Recv(remote[at:at + 100])
            recv.endpoint = b
            srq.post_recv(recv.build())
            send = a.post(Send(local[at:at + 50]))
            self.assert_done(send)
            self.assert_received(recv, send)

    def test_qp_sends_to_itself(self):
        qp = Endpoint(self.near)
        local, remote = self.warm(*connect(qp, qp))
        self.assert_sends(qp, qp, local[:64], remote[:64])

    def test_list_waits_in_the_middle_for_a_receive(self):
        a, b, local, remote = self.warm_pair()
        first = b.post(Recv(remote[:8]))
        sends = a.post_all([Send(local[:8]), Send(local[8:16]), Write(local[:8], remote[100:108])])
        self.assert_done(sends[0])
        self.assert_waits_for_receive(a)
        self.assert_blank(remote[100:108])
        second = b.post(Recv(remote[8:16]))
        self.assert_done(*sends[1:])
        self.assert_received(first, sends[0])
        self.assert_received(second, sends[1])


@not_on_rxe('has its own statuses for some of these')
class Errors(WarmCase):
    def assert_fails_in_a_list(self, a, local, remote, bad, status):
        """The requests before it succeed, and those behind it move nothing."""
        local.data = noise(SIZE)
        before, _, after = a.post_all([Write(local[:8], remote[:8]), bad,
                                       Write(local[:8], remote[8:16], fence=True)])
        self.assert_done(before)
        self.assert_status(bad, status)
        self.assert_flushed(after)
        self.assert_data(remote[:8].data, local[:8].data)
        self.assert_blank(remote[8:-8])

    def test_bad_keys_and_ranges(self):
        refused, protection = e.IBV_WC_REM_ACCESS_ERR, e.IBV_WC_LOC_PROT_ERR
        for name, status, request in (
                ('rkey', refused, lambda s, t: Write(s[:8], t[64:72].but(rkey=t.rkey ^ 1))),
                ('end', refused, lambda s, t: Write(s[:8], t.but(addr=t.addr + SIZE - 7))),
                ('start', refused, lambda s, t: Write(s[:8], t.but(addr=t.addr - 8))),
                ('wrap', refused, lambda s, t: Read(s[64:72], t.but(addr=t.addr + SIZE))),
                ('lkey', protection, lambda s, t: Write(s[:8].but(lkey=s.lkey ^ 1), t[64:72])),
                ('local end', protection,
                 lambda s, t: Write(s[-7:].but(length=8), t[64:72]))):
            with self.subTest(name):
                a, _, local, remote = self.warm_pair()
                self.assert_fails_in_a_list(a, local, remote, request(local, remote), status)

    def test_region_without_the_right(self):
        for access, kind in ((REMOTE_READ, Write), (REMOTE_WRITE, Read)):
            a, b, local, remote = self.warm_pair()
            _, other = self.warm(a, b, access=LOCAL_WRITE | access)
            self.assert_fails_in_a_list(a, local, remote, kind(local[64:72], other[:8]),
                                        e.IBV_WC_REM_ACCESS_ERR)
            self.assert_blank(other[:8])

    def test_read_into_a_read_only_region(self):
        a, b, local, remote = self.warm_pair()
        constant = a.blank(8, access=0)
        self.assert_sends(a, b, constant, remote[-8:])
        self.assert_fails_in_a_list(a, local, remote, Read(constant, remote[:8]),
                                    e.IBV_WC_LOC_PROT_ERR)
        self.assert_blank(constant)

    def test_region_that_is_deregistered(self):
        a, b, local, remote = self.warm_pair()
        _, gone = self.warm(a, b)
        gone.deregister()
        self.assert_fails_in_a_list(a, local, remote, Write(local[:8], gone[:8]),
                                    e.IBV_WC_REM_ACCESS_ERR)
        self.assert_blank(gone[:8])

    def test_region_of_another_pd(self):
        pd = self.far.new_pd()
        _, foreign = self.warm(*self.pair(far=dict(pd=pd)), pd=pd)
        a, _, local, remote = self.warm_pair()
        self.assert_fails_in_a_list(a, local, remote, Write(local[:8], foreign[:8]),
                                    e.IBV_WC_REM_ACCESS_ERR)
        self.assert_blank(foreign[:8])

    def test_qp_without_the_right(self):
        a, _, local, remote = self.warm_pair(qp_access_flags=REMOTE_WRITE)
        self.assert_fails_in_a_list(a, local, remote, Read(local[64:72], remote[:8]),
                                    e.IBV_WC_REM_INV_REQ_ERR)

    def test_receive_that_is_too_short(self):
        a, b, local, remote = self.warm_pair()
        recv = b.post(Recv(remote[64:71]))
        self.assert_fails_in_a_list(a, local, remote, Send(local[:8]), e.IBV_WC_REM_INV_REQ_ERR)
        self.assert_status(recv, e.IBV_WC_LOC_LEN_ERR)

    def test_peer_that_has_stopped_or_has_another_peer_takes_nothing(self):
        def reconnect(b):
            b.move_to(RESET)
            connect(Endpoint(self.near), b)

        for change in (lambda b: b.move_to(ERR), reconnect):
            a, b, local, remote = self.warm_pair(timeout=12, retry_cnt=1)
            change(b)
            self.assert_status(a.post(Write(local[:8], remote[:8])), e.IBV_WC_RETRY_EXC_ERR)
            self.assert_blank(remote[:8])

    def test_overrun_of_the_senders_cq(self):
        cq = self.near.cq(4)
        a, _, local, remote = self.warm_pair(near=dict(send_cq=cq))
        a.post_all(Write(local[:8], remote[:8]) for _ in range(cq.cqe + 3))
        self.assert_event(self.near, e.IBV_EVENT_CQ_ERR, cq)
        self.assert_event(self.near, e.IBV_EVENT_QP_FATAL, a.qp)

    def test_overrun_of_the_receivers_cq(self):
        cq = self.far.cq(4)
        a, b, local, remote = self.warm_pair(far=dict(recv_cq=cq))
        b.post_all(Recv(remote[:8]) for _ in range(cq.cqe + 1))
        sends = a.post_all(Send(local[:8]) for _ in range(cq.cqe + 1))
        self.assert_done(*sends[:-1])
        self.assert_event(self.far, e.IBV_EVENT_CQ_ERR, cq)
        self.assert_event(self.far, e.IBV_EVENT_QP_FATAL, b.qp)
