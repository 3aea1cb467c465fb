# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The packets of XRC, invalidation, flush and atomic write, and those that wait for a page."""
import struct

import pyverbs.enums as e

from lib import placement
from lib.endpoint import XRC_RECV, XRC_SEND
from lib.memory import ALL_ACCESS, PAGE, Span, noise
from lib.paging import Gate, OnDemand
from lib.windows import SendInvalidate
from lib.work import Read, Send, Write
from lib.xrc import Mailbox, open_domain
from wire import roce
from wire.puppet import MTU, RQ_PSN, SQ_PSN, PuppetCase

ELSEWHERE = Span(bytes(8), 0x1122334455667788, 0, 0xaabbccdd)


def word(value):
    return struct.pack('!I', value)


class Formats(PuppetCase):
    def test_every_xrc_request_names_its_srq_first(self):
        qp = self.qp(XRC_SEND)
        qp.srqn = 0x123456
        write = qp.post(Write(qp.filled(MTU + 4), ELSEWHERE))
        first, last = self.assert_hear((roce.XRC_BITS | roce.WRITE_FIRST, SQ_PSN),
                                       (roce.XRC_BITS | roce.WRITE_LAST, SQ_PSN + 1))
        data = write.spans[0].data
        self.assertEqual(first.body, word(0x123456) + roce.reth(ELSEWHERE, MTU + 4) + data[:MTU])
        self.assertEqual(last.body, word(0x123456) + data[MTU:])

        self.answer(qp, SQ_PSN + 1)
        self.assert_empty(qp.send_cq)
        self.say(qp, roce.XRC_BITS | roce.ACK, SQ_PSN + 1, roce.aeth())
        self.assert_done(write)

    def test_xrc_message_cannot_change_its_srq(self):
        xrcd = open_domain(self.adapter)
        qp = self.qp(XRC_RECV, xrcd=xrcd)
        one, other = (Mailbox(self.adapter, xrcd, qp.qpn) for _ in range(2))
        recv, spare = one.expect(1000), other.expect(1000)
        self.say(qp, roce.XRC_BITS | roce.SEND_FIRST, RQ_PSN, word(one.number) + bytes(MTU))
        self.say(qp, roce.XRC_BITS | roce.SEND_LAST, RQ_PSN + 1, word(other.number) + bytes(4))
        nak, = self.assert_hear((roce.XRC_BITS | roce.ACK, RQ_PSN + 1))
        self.assertEqual(nak.body[0], roce.NAK_INVALID)
        self.assert_flushed(recv)
        self.assert_blank(*spare.spans)

    def test_key_to_invalidate_comes_in_the_last_packet(self):
        qp = self.qp()
        short, _ = qp.post_all([SendInvalidate(qp.filled(size), 0xaabbccdd)
                                for size in (4, MTU + 4)])
        only, _, last = self.assert_hear((roce.SEND_ONLY_INV, SQ_PSN),
                                         (roce.SEND_FIRST, SQ_PSN + 1),
                                         (roce.SEND_LAST_INV, SQ_PSN + 2))
        self.assertEqual(only.body, word(0xaabbccdd) + short.spans[0].data)
        self.assertEqual(last.body[:4], word(0xaabbccdd))

    @placement.needs_flush
    def test_flush_and_atomic_write_are_answered_as_empty_reads(self):
        qp = self.qp(**placement.options())
        requests = qp.post_batch(placement.Flush(ELSEWHERE),
                                 placement.AtomicWrite(b'12345678', ELSEWHERE))
        flush, write = self.assert_hear((roce.FLUSH, SQ_PSN), (roce.ATOMIC_WRITE, SQ_PSN + 1))
        self.assertEqual(flush.body, word(placement.GLOBAL) + roce.reth(ELSEWHERE))
        self.assertEqual(write.body, roce.reth(ELSEWHERE) + b'12345678')
        for psn in (SQ_PSN, SQ_PSN + 1):
            self.say(qp, roce.RESPONSE_ONLY, psn, roce.aeth())
        self.assert_done(*requests)

    @placement.needs_flush
    def test_repeated_atomic_write_is_answered_and_not_done_again(self):
        qp, target = self.qp(**placement.options()), self.adapter.blank(8, access=ALL_ACCESS)
        for found in (b'12345678', b'own data'):
            self.say(qp, roce.ATOMIC_WRITE, RQ_PSN, roce.reth(target) + b'12345678')
            response, = self.assert_hear((roce.RESPONSE_ONLY, RQ_PSN))
            self.assertEqual((len(response.body), target.data), (4, found))
            target.data = b'own data'

    def test_read_response_does_not_complete_a_send(self):
        qp = self.qp()
        send = qp.post(Send([]))
        self.hear()
        self.say(qp, roce.RESPONSE_ONLY, SQ_PSN, roce.aeth())
        self.assert_status(send, e.IBV_WC_BAD_RESP_ERR)


class AbsentPage(PuppetCase):
    def setUp(self):
        super().setUp()
        self.target = self.adapter.blank(PAGE, kind=OnDemand)
        self.gate = self.enter(Gate(self.target))
        self.data = noise(12)

    def write(self, qp, index):
        part = self.target[4 * index:][:4]
        self.say(qp, roce.WRITE_ONLY, RQ_PSN + index, roce.reth(part) + self.data[4 * index:][:4],
                 ack=index == 2)

    def test_packets_wait_and_need_not_come_again(self):
        qp = self.qp(timeout=25)
        for index in (0, 1, 0, 2):
            self.write(qp, index)
        self.assert_answer(RQ_PSN - 1)
        self.gate.open()
        self.assertEqual(self.hear_all()[-1].psn, RQ_PSN + 2)
        self.assertEqual(self.target[:12].data, self.data)

    def test_repeat_that_comes_late_gets_an_rnr_nak(self):
        qp = self.qp(timeout=10, min_rnr_timer=9)
        self.write(qp, 0)
        self.hear_all()
        self.write(qp, 0)
        self.assert_answer(RQ_PSN, roce.RNR | 9)

    def test_answers_that_pass_a_held_read_spend_no_retry(self):
        qp, data = self.qp(retry_cnt=0), noise(2 * MTU)
        sink = self.adapter.blank(PAGE, kind=OnDemand)
        requests = qp.post_all([Read(sink[:2 * MTU], qp.blank(2 * MTU)), Send([])])
        self.hear(2)
        sink.discard()
        with self.assert_counts(implied_nak_seq_err=0):
            for _ in ('thrown away', 'taken'):
                self.say(qp, roce.RESPONSE_FIRST, SQ_PSN, roce.aeth() + data[:MTU])
                self.answer(qp, SQ_PSN + 2)
                self.hear_all()
        self.say(qp, roce.RESPONSE_LAST, SQ_PSN + 1, roce.aeth() + data[MTU:])
        self.answer(qp, SQ_PSN + 2)
        self.assert_done(*requests)
        self.assert_data(sink[:2 * MTU].data, data)
