# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Taking things away while data moves, and connecting again."""
import signal

import pyverbs.enums as e

from lib import rxe
from lib.case import LinkCase, next_completion, poll
from lib.endpoint import ERR, PSN_COUNT, RESET, Endpoint, connect
from lib.env import not_on_rxe, scaled
from lib.memory import BLANK, KIB, MIB, noise
from lib.process import Child, wait_for_idle_machine
from lib.work import Read, Recv, Send, Write


class MidTransfer(LinkCase):
    def start(self, kind, a, b):
        """Queue more than the engine moves in the time of a system call."""
        local, remote = a.filled(4 * MIB), b.filled(4 * MIB)
        requests = a.post_all(kind(local, remote) for _ in range(60))
        self.assert_done(requests.pop(0))
        return requests, local, remote

    def assert_cut_short(self, requests, status):
        """Some requests succeed, one fails, and the others are flushed."""
        first = requests[0]
        requests.append(first.endpoint.post(type(first)(first.spans,
                                                        first.remote)))
        while True:
            wc = next_completion(first.cq)
            self.assertEqual(wc.wr_id, requests.pop(0).wr_id)
            if wc.status != e.IBV_WC_SUCCESS:
                break
        self.assertEqual(wc.status, status)
        self.assert_flushed(*requests)

    def check_target_is_left_alone(self, kind, revoke, status):
        a, b = self.pair(timeout=16, retry_cnt=3)
        requests, local, remote = self.start(kind, a, b)
        target = remote if kind is Write else local
        revoke(a, b, target)
        target.data = BLANK * target.length
        self.assert_cut_short(requests, status)
        self.assert_blank(target)

    def test_deregistered_target_is_not_written_again(self):
        for kind, status in ((Write, e.IBV_WC_REM_ACCESS_ERR),
                             (Read, e.IBV_WC_LOC_PROT_ERR)):
            with self.subTest(kind=kind.__name__):
                self.check_target_is_left_alone(
                    kind, lambda a, b, target: target.deregister(), status)

    @not_on_rxe(rxe.SEND_ERROR)
    def test_deregistered_source_fails_the_transfer(self):
        for kind, status in ((Write, e.IBV_WC_LOC_PROT_ERR),
                             (Read, e.IBV_WC_REM_ACCESS_ERR)):
            with self.subTest(kind=kind.__name__):
                requests, local, remote = self.start(kind, *self.pair())
                (local if kind is Write else remote).deregister()
                self.assert_cut_short(requests, status)

    def test_responder_that_is_gone_is_not_written_again(self):
        for name, end in (('destroy', lambda a, b, _: b.destroy()),
                          ('reset', lambda a, b, _: b.move_to(RESET)),
                          ('error', lambda a, b, _: b.move_to(ERR))):
            with self.subTest(name):
                self.check_target_is_left_alone(Write, end,
                                                e.IBV_WC_RETRY_EXC_ERR)

    def test_reader_in_err_is_not_written_again(self):
        self.check_target_is_left_alone(Read, lambda a, b, _: a.move_to(ERR),
                                        e.IBV_WC_WR_FLUSH_ERR)

    def test_destroyed_reader_is_not_written_again(self):
        a, b = self.pair()
        _, local, _ = self.start(Read, a, b)
        a.destroy()
        local.data = BLANK * local.length
        self.assert_no_events(self.near)
        self.assert_blank(local)

    def test_killed_program_leaves_nothing_running(self):
        for polling in (False, True):
            def program(ready):
                self.start(Write, *connect(
                    Endpoint(self.link.open_near(polling=polling)),
                    Endpoint(self.link.open_far(polling=polling))))
                ready()
                signal.pause()

            child = self.enter(Child(program))
            child.wait_until_ready()
            child.signal(signal.SIGKILL)
            self.assertEqual(child.exit_code(), -signal.SIGKILL)
        wait_for_idle_machine()
        self.assert_traffic(self.near, self.far)


@not_on_rxe(rxe.OLD_COMPLETIONS)
class Reconnecting(LinkCase):
    rounds = 2000
    time_limit = 600

    def test_old_work_never_shows_in_a_new_connection(self):
        a, b = self.pair()
        greeting, inbox = a.blank(16), b.blank(16)
        bulk, sink = a.filled(300 * KIB), b.blank(300 * KIB)
        for number in range(scaled(self.rounds)):
            greeting.data = noise(16)
            recv, _ = b.post_all([Recv(inbox), Recv(sink)])
            # The last send finds no receive, so work is always left over.
            send, *_ = a.post_all([Send(greeting, imm=number), Send(bulk),
                                   Send(bulk[:16])])
            self.assert_done(send)
            self.assert_received(recv, send)
            for endpoint in (a, b) if number % 2 else (b, a):
                endpoint.move_to(RESET)
            self.assertEqual(poll(a.send_cq) + poll(b.recv_cq), [])
            a.attrs['sq_psn'] = (a.attrs['sq_psn'] + 0x1234) % PSN_COUNT
            connect(a, b)


class Farewell(LinkCase):
    def test_a_message_that_was_received_is_acknowledged_though_the_qp_goes_at_once(self):
        """On the wire an ACK can be held back behind the response to a read."""
        source, sink = self.far.filled(MIB), self.near.blank(MIB)
        for _ in range(scaled(50)):
            a, b = self.pair(timeout=17, retry_cnt=2)
            recv = b.expect(0)
            read, send = a.post_all([Read(sink, source), Send([], fence=True)])
            self.assert_status(recv, e.IBV_WC_SUCCESS)
            b.destroy()
            self.assert_done(read, send)


class PolledReconnecting(Reconnecting):
    polling = True
    rounds = 200
