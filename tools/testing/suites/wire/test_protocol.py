# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What rivet puts on the wire, and how it takes what a peer puts there."""
import struct
import time

import pyverbs.enums as e

from lib.endpoint import ERR, GRH_SIZE, PSN_COUNT, QKEY, RTS, UC, UD
from lib.memory import KIB, MIB, noise
from lib.net import tc
from lib.work import IMM, CompareSwap, FetchAdd, Read, Send, Write
from wire import roce
from wire.puppet import MTU, PUPPET_QPN, RQ_PSN, SQ_PSN, PuppetCase
from wire.roce import (ACK, ATOMIC_ACK, CNP, FETCH_ADD, NAK_SEQUENCE, READ, RESPONSE_FIRST,
                       RESPONSE_LAST, RESPONSE_MIDDLE, RESPONSE_ONLY, SEND_FIRST, SEND_LAST,
                       SEND_MIDDLE, SEND_ONLY, WRITE_ONLY, aeth, reth)


class Requests(PuppetCase):
    def test_message_is_cut_at_every_mtu(self):
        for code in range(e.IBV_MTU_256, e.IBV_MTU_4096 + 1):
            mtu, qp = 128 << code, self.qp(path_mtu=code)
            source = qp.filled(2 * mtu + 1)
            send = qp.post(Send(source, solicited=True))
            packets = self.assert_hear((SEND_FIRST, SQ_PSN), (SEND_MIDDLE, SQ_PSN + 1),
                                       (SEND_LAST, SQ_PSN + 2))
            self.assertEqual([(len(p.body), p.ack, p.solicited, p.qpn) for p in packets],
                             [(mtu, False, False, PUPPET_QPN), (mtu, False, False, PUPPET_QPN),
                              (1, True, True, PUPPET_QPN)])
            self.assert_data(b''.join(packet.body for packet in packets), source.data)
            self.assert_empty(qp.send_cq)
            self.answer(qp, SQ_PSN + 2)
            self.assert_done(send)

    def test_headers_of_each_operation(self):
        qp = self.qp()
        local, remote, imm = qp.filled(8), qp.blank(8), struct.pack('I', IMM)
        qp.post_all([Send(local, imm=IMM), Write(local, remote, imm=IMM), Read(local, remote),
                     CompareSwap(local, remote, 3, 4), FetchAdd(local, remote, 5)])
        self.assertEqual([(packet.opcode, packet.body) for packet in self.hear(5)], [
            (roce.SEND_ONLY_IMM, imm + local.data),
            (roce.WRITE_ONLY_IMM, reth(remote) + imm + local.data), (READ, reth(remote)),
            (roce.COMPARE_SWAP, roce.atomic_eth(remote, 4, 3)),
            (FETCH_ADD, roce.atomic_eth(remote, 5))])

    def test_unreliable_packets_ask_for_nothing(self):
        uc, ud = self.qp(UC), self.qp(UD)
        source = uc.filled(5)
        self.assert_done(uc.post(Send(source)), ud.post(Send(source)))
        self.assertEqual([(p.opcode, p.ack, p.body) for p in self.hear(2)], [
            (roce.UC_BIT | SEND_ONLY, False, source.data),
            (roce.UD_SEND, False, roce.deth(QKEY, ud.qpn) + source.data)])

    def test_one_ack_serves_a_run_of_messages(self):
        qp = self.qp()
        sends = qp.post_all(Send(qp.filled(8)) for _ in range(10))
        self.assertEqual([packet.ack for packet in self.hear(10)], [False] * 9 + [True])
        self.answer(qp, SQ_PSN + 9)
        self.assert_done(*sends)

    def test_run_that_ends_in_a_bad_request_still_asks(self):
        qp = self.qp()
        good, bad = qp.post_all([Send(qp.filled(8)), Send(qp.filled(8).but(lkey=0xbad00))])
        self.assertEqual([(p.psn, p.ack) for p in self.hear_all()][-1], (SQ_PSN, True))
        self.answer(qp, SQ_PSN)
        self.assert_done(good)
        self.assert_status(bad, e.IBV_WC_LOC_PROT_ERR)

    def test_sequence_nak_goes_back_once(self):
        qp = self.qp(sq_psn=PSN_COUNT - 2)
        send = qp.post(Send(qp.filled(4 * MTU)))
        self.hear(4)
        with self.assert_counts(packet_seq_err=1):
            for _ in range(3):
                self.answer(qp, PSN_COUNT - 1, NAK_SEQUENCE)
            self.assert_hear((SEND_MIDDLE, PSN_COUNT - 1), (SEND_MIDDLE, 0), (SEND_LAST, 1))
        self.answer(qp, 1)
        self.assert_done(send)

    def test_each_nak_fails_its_own_request(self):
        for syndrome, status in ((roce.NAK_INVALID, e.IBV_WC_REM_INV_REQ_ERR),
                                 (roce.NAK_ACCESS, e.IBV_WC_REM_ACCESS_ERR),
                                 (roce.NAK_OPERATION, e.IBV_WC_REM_OP_ERR)):
            qp = self.qp()
            sends = qp.post_all(Send([]) for _ in range(3))
            self.hear(3)
            self.answer(qp, SQ_PSN + 1, syndrome)
            self.assert_done(sends[0])
            self.assert_status(sends[1], status)
            self.assert_flushed(sends[2])

    def test_rnr_nak_is_waited_out(self):
        qp = self.qp()
        send = qp.post(Send(qp.filled(2 * MTU)))
        self.hear(2)
        start = time.monotonic()
        self.answer(qp, SQ_PSN, roce.RNR | 26)
        packet, = self.hear()
        self.assertGreaterEqual(time.monotonic() - start, 0.08192)
        self.assertEqual((packet.psn, packet.ack), (SQ_PSN, True))
        self.answer(qp, SQ_PSN)
        self.assert_hear((SEND_LAST, SQ_PSN + 1))
        self.answer(qp, SQ_PSN + 1)
        self.assert_done(send)

    def test_silence_brings_probes_and_then_exactly_the_retries(self):
        qp = self.qp(timeout=16, retry_cnt=2)
        probes = self.device.counter('roce_adp_retrans')
        with self.assert_counts(local_ack_timeout_err=2):
            self.assert_status(qp.post(Send([])), e.IBV_WC_RETRY_EXC_ERR)
        probes = self.device.counter('roce_adp_retrans') - probes
        self.assertLessEqual(probes, 3)
        self.assert_hear(*[(SEND_ONLY, SQ_PSN)] * (3 + probes))

    def test_lost_last_packet_does_not_wait_for_the_timeout(self):
        qp = self.qp(timeout=31)
        send = qp.post(Send([]))
        self.assertEqual([packet.psn for packet in self.hear(2)], [SQ_PSN] * 2)
        self.answer(qp, SQ_PSN)
        self.assert_done(send)

    def test_answers_to_what_was_never_sent_are_ignored(self):
        qp = self.qp()
        send = qp.post(Send([]))
        self.hear()
        for psn in (SQ_PSN - 1, SQ_PSN + 1):
            for syndrome in (roce.OK, NAK_SEQUENCE, roce.NAK_ACCESS):
                self.answer(qp, psn, syndrome)
        self.assert_empty(qp.send_cq)
        self.assert_silence()
        self.answer(qp, SQ_PSN)
        self.assert_done(send)

    def test_window_grows_with_acks_and_halves_at_a_loss(self):
        qp = self.qp()
        qp.post(Write(qp.filled(MIB), qp.blank(MIB)))
        first = self.hear_all()
        self.answer(qp, first[-1].psn)
        second = self.hear_all()
        self.answer(qp, second[0].psn, NAK_SEQUENCE)
        third = self.hear_all()
        self.assertEqual([len(packets) for packets in (first, second, third)], [32, 64, 32])
        self.assertEqual(third[0].psn, second[0].psn)

    def test_window_outgrows_256_packets_on_a_long_path(self):
        """This peer takes more than 100 ms to answer."""
        qp, sizes = self.qp(), []
        qp.post(Write(qp.filled(MIB), qp.blank(MIB)))
        for _ in range(5):
            packets = self.hear_all()
            sizes.append(len(packets))
            self.answer(qp, packets[-1].psn)
        self.assertEqual(sizes, [32, 64, 128, 256, 480])
        self.hear_all()


class Reads(PuppetCase):
    def respond(self, qp, opcode, psn, data):
        self.say(qp, opcode, psn, (b'' if opcode == RESPONSE_MIDDLE else aeth()) + data)

    def test_read_depth_and_fence_hold_requests_back(self):
        qp = self.qp(max_rd_atomic=2)
        remote = qp.blank(4)
        requests = qp.post_all([*(Read(qp.blank(4), remote) for _ in range(3)),
                                Send([], fence=True)])
        self.assert_hear((READ, SQ_PSN), (READ, SQ_PSN + 1))
        self.respond(qp, RESPONSE_ONLY, SQ_PSN, b'zero')
        self.assert_hear((READ, SQ_PSN + 2))
        self.respond(qp, RESPONSE_ONLY, SQ_PSN + 1, b'one.')
        self.assert_silence()
        self.respond(qp, RESPONSE_ONLY, SQ_PSN + 2, b'two.')
        self.assert_hear((SEND_ONLY, SQ_PSN + 3))
        self.assert_done(*requests[:3])
        self.assertEqual([read.spans[0].data for read in requests[:3]], [b'zero', b'one.', b'two.'])

    def test_only_what_is_missing_is_asked_for_again(self):
        qp, data = self.qp(), noise(3 * MTU)
        sink, remote = qp.blank(3 * MTU), qp.blank(3 * MTU)
        read = qp.post(Read(sink, remote))
        self.hear()
        with self.assert_counts(implied_nak_seq_err=1):
            self.respond(qp, RESPONSE_FIRST, SQ_PSN, data[:MTU])
            self.respond(qp, RESPONSE_LAST, SQ_PSN + 2, data[2 * MTU:])
            self.assertEqual(self.assert_hear((READ, SQ_PSN + 1))[0].body, reth(remote[MTU:]))
        self.respond(qp, RESPONSE_FIRST, SQ_PSN + 1, data[MTU:2 * MTU])
        self.respond(qp, RESPONSE_LAST, SQ_PSN + 2, data[2 * MTU:])
        self.assert_done(read)
        self.assert_data(sink.data, data)

    def test_ack_cannot_complete_a_read(self):
        qp = self.qp()
        qp.post_all([Read(qp.blank(4), qp.blank(4)), Send([])])
        self.hear(2)
        self.answer(qp, SQ_PSN + 1)
        self.assert_hear((READ, SQ_PSN), (SEND_ONLY, SQ_PSN + 1))
        self.assert_empty(qp.send_cq)

    def test_response_that_does_not_fit_is_a_bad_response(self):
        for kind, opcode, size in ((Read, RESPONSE_ONLY, 12), (Read, RESPONSE_ONLY, 4),
                                   (Read, ATOMIC_ACK, 8), (FetchAdd, RESPONSE_ONLY, 8),
                                   (Write, RESPONSE_ONLY, 8)):
            qp = self.qp()
            sink = qp.blank(8)
            request = qp.post(kind(sink, qp.blank(8)))
            self.hear()
            self.respond(qp, opcode, SQ_PSN, noise(size))
            self.assert_status(request, e.IBV_WC_BAD_RESP_ERR)
            self.assert_blank(sink)


class Responses(PuppetCase):
    def test_only_a_request_for_one_brings_an_ack(self):
        qp = self.qp()
        target = qp.blank(4)
        for i in range(3):
            self.say(qp, WRITE_ONLY, RQ_PSN + i, reth(target) + b'abcd', ack=i == 2)
        self.assertEqual(self.assert_answer(RQ_PSN + 2).body, aeth(msn=3))

    def test_gap_gets_one_nak(self):
        qp = self.qp()
        recv = qp.expect(4)
        with self.assert_counts(out_of_sequence=3):
            for i in (1, 2, 3):
                self.say(qp, SEND_ONLY, RQ_PSN + i, b'late', ack=True)
        self.assert_answer(RQ_PSN, NAK_SEQUENCE)
        self.say(qp, SEND_ONLY, RQ_PSN, b'good', ack=True)
        self.assert_answer(RQ_PSN)
        self.assertEqual(recv.spans[0].data, b'good')

    def test_missing_receive_gets_the_qps_timer(self):
        qp = self.qp(min_rnr_timer=21)
        for i in range(2):
            self.say(qp, SEND_ONLY, RQ_PSN + i, ack=True)
        self.assert_answer(RQ_PSN, roce.RNR | 21)

    def test_duplicate_send_is_acknowledged_and_not_delivered(self):
        qp = self.qp()
        first, _ = qp.expect(4), qp.expect(4)
        for _ in range(2):
            self.say(qp, SEND_ONLY, RQ_PSN, b'once', ack=True)
            self.assert_answer(RQ_PSN)
        self.assert_status(first, e.IBV_WC_SUCCESS)
        self.assert_empty(qp.recv_cq)

    def test_duplicate_atomic_gets_its_first_result(self):
        qp = self.qp(rq_psn=PSN_COUNT - 1)
        word = qp.blank(8)
        word.data = bytes(8)
        with self.assert_counts(rx_atomic_requests=2, duplicate_request=2):
            for psn, result in ((PSN_COUNT - 1, 0), (0, 7), (PSN_COUNT - 1, 0), (0, 7)):
                self.say(qp, FETCH_ADD, psn, roce.atomic_eth(word, 7))
                packet, = self.assert_hear((ATOMIC_ACK, psn))
                self.assertEqual(packet.body[4:], struct.pack('!Q', result))
        self.assertEqual(word.value, 14)

    def test_old_psn_that_was_no_atomic_runs_none(self):
        qp = self.qp()
        word = qp.blank(8)
        self.say(qp, FETCH_ADD, RQ_PSN - 1, roce.atomic_eth(word, 7))
        self.assert_silence()
        self.assert_blank(word)

    def test_duplicate_read_is_answered_and_counts_once(self):
        qp = self.qp()
        source = qp.filled(2 * MTU + 3)
        with self.assert_counts(rx_read_requests=1, rx_read_bytes=source.length):
            self.say(qp, READ, RQ_PSN, reth(source))
            packets = self.assert_hear((RESPONSE_FIRST, RQ_PSN), (RESPONSE_MIDDLE, RQ_PSN + 1),
                                       (RESPONSE_LAST, RQ_PSN + 2))
            self.assert_data(packets[0].body[4:] + packets[1].body + packets[2].body[4:],
                             source.data)
            self.say(qp, READ, RQ_PSN + 2, reth(source[2 * MTU:]))
            packet, = self.assert_hear((RESPONSE_ONLY, RQ_PSN + 2))
        self.assert_data(packet.body[4:], source.data[2 * MTU:])
        self.assertEqual(qp.query().rq_psn, RQ_PSN + 3)

    def test_old_psn_reads_only_what_was_read_with_it(self):
        qp = self.qp()
        source, other = qp.filled(16), qp.filled(8)
        self.say(qp, READ, RQ_PSN, reth(source[:8]))
        self.hear()
        for psn, span in ((RQ_PSN - 1, source[:8]), (RQ_PSN, source), (RQ_PSN, source[8:]),
                          (RQ_PSN, other), (RQ_PSN, source[:8].but(rkey=0xbad00))):
            self.say(qp, READ, psn, reth(span))
        self.assert_silence()

    def test_late_duplicate_of_a_read_does_not_stop_the_qp(self):
        for revoke in (lambda: qp.modify(qp_access_flags=0), lambda: source.deregister()):
            qp = self.qp()
            source = qp.filled(8)
            self.say(qp, READ, RQ_PSN, reth(source))
            self.hear()
            revoke()
            self.say(qp, READ, RQ_PSN, reth(source))
            self.assert_answer(RQ_PSN, roce.NAK_ACCESS)
            self.assertEqual(qp.state, RTS)

    def test_invalid_requests_get_their_nak_and_stop_the_qp(self):
        target = self.adapter.blank(KIB)
        for opcode, body in ((SEND_MIDDLE, bytes(MTU)), (SEND_FIRST, bytes(MTU - 4)),
                             (SEND_ONLY, bytes(MTU + 4)), (WRITE_ONLY, reth(target, 4) + bytes(8)),
                             (READ, reth(target, 0x80000001))):
            qp = self.qp()
            qp.expect(KIB)
            self.say(qp, opcode, RQ_PSN, body)
            self.assert_answer(RQ_PSN, roce.NAK_INVALID)
            self.assertEqual(qp.state, ERR)
        self.assert_blank(target)

    def stall_a_long_read(self, qp):
        """The netdev's queue fills, and holds the response up until release()."""
        tc(f'qdisc add dev {self.rig.netdev} root tbf rate 8kbit burst 5000 limit 10000000')
        self.addCleanup(tc, f'qdisc delete dev {self.rig.netdev} root')
        self.listen_at_the_sender()
        source = qp.filled(1000 * MTU)
        self.say(qp, READ, RQ_PSN, reth(source))
        self.hear()
        return source

    def release(self):
        """Returns the last packet of the response, and the NAK that follows it."""
        tc(f'qdisc change dev {self.rig.netdev} root tbf rate 10gbit burst 1000000 limit 10000000')
        while (packet := self.hear()[0]).opcode != ACK:
            last = packet
        return last, packet

    def test_read_beyond_the_depth_is_refused_after_the_others(self):
        qp = self.qp(max_dest_rd_atomic=1)
        source = self.stall_a_long_read(qp)
        self.say(qp, READ, RQ_PSN + 1000, reth(source))
        self.assert_state(qp, ERR)
        last, nak = self.release()
        self.assertEqual((last.opcode, last.psn, nak.psn, nak.body[0]),
                         (RESPONSE_LAST, RQ_PSN + 999, RQ_PSN + 1000, roce.NAK_INVALID))

    def test_region_that_goes_in_mid_read_ends_it(self):
        qp = self.qp()
        self.stall_a_long_read(qp).deregister()
        last, nak = self.release()
        self.assertEqual((last.opcode, nak.psn, nak.body[0]),
                         (RESPONSE_MIDDLE, last.psn + 1, roce.NAK_ACCESS))
        self.assert_event(self.adapter, e.IBV_EVENT_QP_ACCESS_ERR, qp.qp)


class Headers(PuppetCase):
    def test_traffic_class_and_flow_label(self):
        for qp_type, tos in ((UC, 0x68 | roce.ECT), (UD, 0x68)):
            qp = self.qp(qp_type, route=dict(traffic_class=0x68, flow_label=0x12345))
            qp.post(Send([]))
            packet, = self.hear()
            self.assertEqual((packet.tos, packet.ttl, packet.flow_label),
                             (tos, 64, 0x12345 if self.family == 'ipv6' else 0))
            self.assertEqual(packet.source_port, 0xc000 | (0x12345 ^ 0x12345 >> 14) & 0x3fff)

    def test_connections_differ_in_their_source_ports(self):
        for _ in range(8):
            self.qp(UC).post(Send([]))
        ports = {packet.source_port for packet in self.hear(8)}
        self.assertGreater(len(ports), 4)
        self.assertGreaterEqual(min(ports), 0xc000)

    def test_grh_is_the_packets_own_header(self):
        qp = self.qp(UD)
        recv = qp.expect(4)
        packet = self.packet(roce.transport(roce.UD_SEND, qp.qpn, 0,
                                            roce.deth(QKEY, PUPPET_QPN) + b'data'), tos=8, ttl=9)
        self.inject(packet)
        wc = self.assert_status(recv, e.IBV_WC_SUCCESS)
        size, kind = (GRH_SIZE, 0b1001) if self.family == 'ipv6' else (20, 0b1010)
        self.assertEqual((wc.src_qp, wc.sl), (PUPPET_QPN, kind))
        self.assert_data(recv.spans[0].data, bytes(GRH_SIZE - size) + packet[:size] + b'data')

    def test_mark_is_answered_with_a_notification(self):
        for qp_type, opcode, body in ((UC, roce.UC_BIT | SEND_ONLY, b''),
                                      (UD, roce.UD_SEND, roce.deth(QKEY, PUPPET_QPN))):
            qp = self.qp(qp_type)
            self.say(qp, opcode, RQ_PSN, body, tos=roce.ECT)
            self.assert_silence()
            with self.assert_counts(np_ecn_marked_roce_packets=1, np_cnp_sent=1):
                self.say(qp, opcode, RQ_PSN + 1, body, tos=roce.CE)
            packet, = self.assert_hear((CNP, 0))
            self.assertEqual((packet.qpn, packet.becn, packet.body), (PUPPET_QPN, True, bytes(16)))
            self.assertEqual(packet.tos, 48 << 2 | roce.ECT)


class Ipv6Headers(Headers):
    family = 'ipv6'
