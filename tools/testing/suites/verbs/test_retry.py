# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""RC retries: a receiver that is not ready, lost packets, and PSNs."""
import signal
import time

import pyverbs.enums as e

from lib.case import LinkCase
from lib.endpoint import (ERR, INIT, MTU, PSN_COUNT, RESET, RTR, RTS, UC,
                          Endpoint, connect)
from lib.engine import catch_up
from lib.env import not_on_rxe, not_when_lossy
from lib.memory import KIB, data_of, noise
from lib.net import run
from lib.process import Child, wait_for_idle_machine
from lib.work import IMM, FetchAdd, Read, Recv, Send, Write

# Seconds that some values of min_rnr_timer stand for.
RNR_DELAY = {1: 0.00001, 22: 0.02048, 26: 0.08192, 0: 0.65536}

IMPATIENT = dict(timeout=10, retry_cnt=1)


def ack_timeout(timeout):
    return 4.096e-6 * 2 ** timeout


class RetryCase(LinkCase):
    def time_to_fail(self, a, status):
        send = Send(a.filled(8))
        start = time.monotonic()
        _, later = a.post_all([send, Send([])])
        self.assert_status(send, status)
        elapsed = time.monotonic() - start
        self.assert_flushed(later)
        self.assert_state(a, ERR)
        return elapsed


class ReceiverNotReady(RetryCase):
    def test_finite_retries_wait_for_the_responders_timer(self):
        for retries, timer in ((0, 1), (6, 22), (2, 26), (1, 0)):
            with self.subTest(rnr_retry=retries, min_rnr_timer=timer):
                a, b = self.pair(near=dict(rnr_retry=retries, min_rnr_timer=1),
                                 far=dict(min_rnr_timer=timer))
                self.assertGreaterEqual(
                    self.time_to_fail(a, e.IBV_WC_RNR_RETRY_EXC_ERR),
                    retries * RNR_DELAY[timer])
                self.assertEqual(b.state, RTS)

    def test_seven_retries_are_endless(self):
        a, b = self.pair(min_rnr_timer=1)
        send = a.post(Send(a.filled(100 * KIB)))
        self.assert_waits_for_receive(a)
        self.assert_received(b.expect(100 * KIB), send)
        self.assert_done(send)

    def test_write_with_immediate_waits_for_a_receive(self):
        a, b = self.pair()
        source, target = a.filled(100 * KIB), b.blank(100 * KIB)
        write = a.post(Write(source, target, imm=IMM))
        self.assert_waits_for_receive(a)
        self.assert_received(b.post(Recv([])), write)
        self.assert_done(write)
        self.assert_data(target.data, source.data)

    def test_later_requests_wait_behind_the_send(self):
        a, b = self.pair()
        source, target = a.filled(8), b.blank(8)
        send, write = a.post_all([Send(source), Write(source, target)])
        self.assert_waits_for_receive(a)
        self.assert_blank(target)
        self.assert_received(b.expect(8), send)
        self.assert_done(send, write)
        self.assert_data(target.data, source.data)

    def test_retry_sends_the_inline_data_of_the_post(self):
        a, b = self.pair()
        source = a.filled(64)
        message = source.data
        send = a.post(Send(source, inline=True))
        source.data = noise(64)
        self.assert_waits_for_receive(a)
        self.assert_received(b.expect(64), send, message)

    @not_when_lossy('a QP without retries fails')
    def test_waiting_spends_no_transport_retry(self):
        a, b = self.pair(retry_cnt=0, min_rnr_timer=1)
        send = a.post(Send(a.filled(8)))
        self.assert_waits_for_receive(a)
        self.assert_received(b.expect(8), send)
        self.assert_done(send)

    def test_waiting_qp_still_responds(self):
        a, b = self.pair()
        a.post(Send(a.filled(8)))
        self.assert_delivers(b, a)

    def test_waiting_send_fails_when_the_peer_goes(self):
        a, b = self.pair(timeout=16, retry_cnt=1)
        send = a.post(Send(a.filled(8)))
        self.assert_waits_for_receive(a)
        b.destroy()
        self.assert_status(send, e.IBV_WC_RETRY_EXC_ERR)

    @not_on_rxe('retries as fast as the shortest timer allows')
    def test_endless_wait_costs_almost_no_cpu_and_can_be_killed(self):
        def sender(ready):
            a, _ = connect(Endpoint(self.link.open_near()),
                           Endpoint(self.link.open_far(), min_rnr_timer=1))
            a.post(Send(a.filled(8)))
            ready()
            signal.pause()

        child = self.enter(Child(sender))
        child.wait_until_ready()
        wait_for_idle_machine()
        child.signal(signal.SIGKILL)
        self.assertEqual(child.exit_code(), -signal.SIGKILL)


class LostPackets(RetryCase):
    def assert_lost(self, a):
        self.assertGreaterEqual(
            self.time_to_fail(a, e.IBV_WC_RETRY_EXC_ERR),
            (a.attrs['retry_cnt'] + 1) * ack_timeout(a.attrs['timeout']))

    def lonely(self, **options):
        """A QP in RTS, and its peer in RESET."""
        a, b = self.endpoints(**options)
        a.bring_up()
        return a, b

    def test_each_try_waits_for_the_timeout(self):
        for retries in (0, 1, 3):
            with self.subTest(retry_cnt=retries):
                self.assert_lost(self.lonely(timeout=14, retry_cnt=retries)[0])

    @not_on_rxe('takes a retry_cnt of 7 as endless')
    def test_seven_retries_are_seven(self):
        self.assert_lost(self.lonely(timeout=13, retry_cnt=7)[0])

    @not_on_rxe('takes any timeout')
    def test_no_timeout_is_shorter_than_the_devices_ack_delay(self):
        least = ack_timeout(self.near.limits().local_ca_ack_delay)
        self.assertGreater(least, 0.26)
        for timeout, retries in ((1, 0), (8, 2), (15, 3)):
            with self.subTest(timeout=timeout, retry_cnt=retries):
                a, _ = self.lonely(timeout=timeout, retry_cnt=retries)
                self.assertGreaterEqual(self.time_to_fail(a, e.IBV_WC_RETRY_EXC_ERR),
                                        (retries + 1) * least)

    @not_on_rxe('takes any timeout')
    def test_peer_that_reaches_rtr_a_second_late_gets_the_message(self):
        a, b = self.lonely(timeout=14, retry_cnt=7)
        b.bring_up(INIT)
        recv, attributes = b.expect(8), b.required(RTR)
        send = a.post(Send(a.filled(8)))
        time.sleep(1)
        b.move_to(RTR, **attributes)
        self.assert_done(send)
        self.assert_received(recv, send)

    def with_ack_delay(self, delay):
        name = self.near.device.name
        self.addCleanup(run, 'rivet', 'set', name, 'ack-delay',
                        str(self.near.limits().local_ca_ack_delay))
        run('rivet', 'set', name, 'ack-delay', str(delay))

    @not_on_rxe('has no such setting')
    def test_a_long_ack_delay_does_not_slow_the_recovery(self):
        """The first timeout would come after more than an hour."""
        self.with_ack_delay(30)
        a, b = self.lonely(timeout=17, retry_cnt=7)
        b.bring_up(INIT)
        recv = b.expect(8)
        send = a.post(Send(a.filled(8)))
        self.assert_empty(a.send_cq)
        b.bring_up(RTR)
        self.assert_done(send)
        self.assert_received(recv, send)

    @not_on_rxe('has no such setting')
    def test_a_qp_takes_the_ack_delay_of_the_time_when_it_gets_its_timeout(self):
        self.with_ack_delay(30)
        patient, _ = self.lonely(timeout=8, retry_cnt=1)
        patient.post(Send([]))
        self.with_ack_delay(0)
        self.assert_lost(self.lonely(timeout=8, retry_cnt=1)[0])
        self.assert_empty(patient.send_cq)

    def test_timeout_zero_waits_for_ever(self):
        a, _ = self.lonely(timeout=0, retry_cnt=0)
        send = a.post(Send(a.filled(8)))
        # A timer that must never fire leaves no marker, so only time can show that.
        time.sleep(0.3)
        catch_up()
        self.assertEqual(a.state, RTS)
        a.move_to(ERR)
        self.assert_flushed(send)

    def test_peer_that_reaches_rtr_in_time_gets_the_message_once(self):
        a, b = self.lonely(timeout=17)
        b.bring_up(INIT)
        recv, _ = b.expect(8), b.expect(8)
        send = a.post(Send(a.filled(8)))
        self.assert_empty(a.send_cq, b.recv_cq)
        b.bring_up(RTR)
        self.assert_done(send)
        self.assert_received(recv, send)
        self.assert_empty(b.recv_cq)

    def test_peer_in_a_state_that_does_not_receive(self):
        for state in (INIT, ERR, RESET):
            with self.subTest(state=state):
                a, b = self.lonely(**IMPATIENT)
                b.bring_up(INIT if state == INIT else RTS)
                recv = b.expect(8)
                b.move_to(state)
                self.assert_lost(a)
                self.assert_blank(*recv.spans)

    def test_destroyed_peer(self):
        a, b = self.pair(**IMPATIENT)
        b.destroy()
        self.assert_lost(a)

    def test_qp_number_that_nobody_has(self):
        for qpn in (0xfffffe, 1):
            with self.subTest(qpn=qpn):
                a, _ = self.endpoints(**IMPATIENT)
                a.attrs['dest_qp_num'] = qpn
                a.bring_up()
                self.assert_lost(a)

    def test_address_that_nobody_has(self):
        a, b = self.endpoints(**IMPATIENT)
        a.attrs['ah_attr'] = self.near.path_to(self.link.vacant_address)
        a.bring_up()
        b.bring_up()
        recv = b.expect(8)
        self.assert_lost(a)
        self.assert_blank(*recv.spans)

    def test_peer_connected_to_another_qp(self):
        a, b = self.lonely(**IMPATIENT)
        connect(Endpoint(self.near, sq_psn=a.attrs['sq_psn']), b)
        b.expect(8)
        self.assert_lost(a)

    def test_peer_of_another_type(self):
        a, b = connect(Endpoint(self.near, **IMPATIENT),
                       Endpoint(self.far, UC))
        recv = b.expect(8)
        self.assert_lost(a)
        self.assert_blank(*recv.spans)

    def test_psn_ahead_of_what_the_peer_expects(self):
        a, b = self.lonely(sq_psn=1000, **IMPATIENT)
        b.attrs['rq_psn'] = 900
        b.bring_up()
        recv = b.expect(8)
        self.time_to_fail(a, e.IBV_WC_RETRY_EXC_ERR)
        self.assert_blank(*recv.spans)
        self.assertEqual(b.state, RTS)


class Psns(LinkCase):
    def test_every_operation_crosses_the_wrap(self):
        size = 20 * MTU
        for kind in (Write, Read):
            with self.subTest(kind=kind.__name__):
                a, b = self.pair(sq_psn=PSN_COUNT - 3)
                request = a.post(kind(a.filled(size), b.filled(size)))
                self.assert_done(request)
                self.assert_data(data_of(request.spans), request.remote.data)
                self.assert_delivers(a, b)
        a, b = self.pair(sq_psn=PSN_COUNT - 1)
        self.assert_done(a.post(FetchAdd(a.blank(8), b.blank(8))))
        self.assert_delivers(a, b)
        self.assert_delivers(b, a, size)

    def test_query_counts_one_psn_for_each_packet(self):
        psn = PSN_COUNT - 4
        a, b = self.pair(sq_psn=psn, path_mtu=e.IBV_MTU_1024)
        local, remote = a.blank(100 * KIB), b.blank(100 * KIB)
        b.expect(1025)
        for request, packets in ((Write([], remote), 1),
                                 (Write(local[:1024], remote), 1),
                                 (Send(local[:1025]), 2),
                                 (Read(local[:3000], remote), 3),
                                 (FetchAdd(local[:8], remote), 1),
                                 (Write(local, remote), 100)):
            self.assert_done(a.post(request))
            psn = (psn + packets) % PSN_COUNT
            self.assertEqual((a.query().sq_psn, b.query().rq_psn), (psn, psn))
