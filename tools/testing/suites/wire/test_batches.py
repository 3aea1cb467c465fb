# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Packets that arrive as one GSO buffer mean what they would mean one by one."""
import errno
import socket
import struct
from pathlib import Path

import pyverbs.enums as e

from lib.endpoint import GRH_SIZE, PSN_COUNT, QKEY, RTS, UD
from lib.engine import catch_up
from lib.env import wait_for
from lib.memory import noise
from lib.paging import OnDemand
from lib.work import Read, Recv
from wire import roce
from wire.puppet import (ETH_P_IP, ETH_P_IPV6, MAC, MTU, PUPPET_MAC, PUPPET_QPN, RQ_PSN, SQ_PSN,
                         PuppetCase)
from wire.roce import (ACK, NAK_INVALID, NAK_SEQUENCE, READ, RESPONSE_FIRST, RESPONSE_LAST,
                       RESPONSE_MIDDLE, SEND_FIRST, SEND_LAST, SEND_MIDDLE, WRITE_FIRST,
                       WRITE_LAST, WRITE_MIDDLE, aeth, reth)

SOL_PACKET, PACKET_VNET_HDR = 263, 15
NEEDS_CHECKSUM, GSO_UDP_L4 = 1, 5
ETHERNET = 14
FIRST_ID = 0xfffd   # so that the identification wraps within a batch
COUNT = 10


class Batches(PuppetCase):
    def setUp(self):
        super().setUp()
        self.offload = self.enter(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        self.offload.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
        self.offload.bind((self.rig.tap, 0))
        # A capture of all protocols would clone each batch, and the stack would then cut it up.
        self.protocol = ETH_P_IP if self.family == 'ipv4' else ETH_P_IPV6
        self.socket.bind((self.rig.tap, self.protocol))
        self.udp = 20 if self.family == 'ipv4' else 40
        self.data = noise(COUNT * MTU)

    def sealed(self, payloads):
        """Each with the ICRC that it would have as a packet of the batch."""
        return [self.packet(payload, ident=(FIRST_ID + i) % (1 << 16))[self.udp + 8:]
                for i, payload in enumerate(payloads)]

    def inject_batch(self, payloads):
        frame = (bytes.fromhex((MAC + PUPPET_MAC).replace(':', ''))
                 + struct.pack('!H', self.protocol)
                 + roce.datagram(self.puppet_address, self.address, b''.join(payloads),
                                 ident=FIRST_ID))
        catch_up()
        udp, before = ETHERNET + self.udp, self.datagrams_delivered()
        try:
            self.offload.send(struct.pack('BBHHHH', NEEDS_CHECKSUM, GSO_UDP_L4, udp + 8,
                                          len(payloads[0]), udp, 6) + frame)
        except OSError as error:
            if error.errno == errno.EINVAL and self.lacks_udp_offload():
                self.skipTest('before Linux 6.2 a packet socket cannot send a UDP batch')
            raise
        self.assertEqual(wait_for(lambda: self.datagrams_delivered() - before, 'the batch'), 1,
                         'the batch was not delivered whole')

    @staticmethod
    def lacks_udp_offload():
        return Path('/proc/sys/kernel/osrelease').read_text().startswith('6.1.')

    def part(self, i):
        return self.data[i * MTU:(i + 1) * MTU]

    def start_write(self, psn=RQ_PSN, **options):
        """Sends its first packet, which has a longer header than the rest."""
        qp = self.qp(rq_psn=psn)
        target = qp.blank(COUNT * MTU, **options)
        self.say(qp, WRITE_FIRST, psn, reth(target) + self.part(0))
        return qp, target

    def rest_of_write(self, qp, numbers=range(1, COUNT), psn=RQ_PSN, ack=()):
        return self.sealed(
            roce.transport(WRITE_LAST if i == COUNT - 1 else WRITE_MIDDLE, qp.qpn, psn + i,
                           self.part(i), ack=i == COUNT - 1 or i in ack) for i in numbers)

    def assert_written(self, target, psn=RQ_PSN):
        self.assert_answer((psn + COUNT - 1) % PSN_COUNT)
        self.assert_data(target.data, self.data)

    def datagrams_delivered(self):
        if self.family == 'ipv4':
            return int([line for line in Path('/proc/net/snmp').read_text().splitlines()
                        if line.startswith('Udp:')][1].split()[1])
        words = Path('/proc/net/snmp6').read_text().split()
        return int(words[words.index('Udp6InDatagrams') + 1])

    def test_batch_is_acknowledged_once(self):
        qp, target = self.start_write(PSN_COUNT - 4)
        self.assert_silence()
        with self.assert_counts(rx_write_requests=1, rx_write_bytes=(COUNT - 1) * MTU):
            self.inject_batch(self.rest_of_write(qp, psn=PSN_COUNT - 4))
            self.assert_written(target, PSN_COUNT - 4)

    def test_each_ackreq_gets_its_ack(self):
        qp, _ = self.start_write()
        self.inject_batch(self.rest_of_write(qp, ack=(1, 4, 5)))
        self.assert_hear(*((ACK, RQ_PSN + i) for i in (1, 4, 5, COUNT - 1)))

    def test_bad_icrc_loses_its_packet_and_not_those_before(self):
        for bad in (1, 2, 5):
            qp, target = self.start_write()
            packets = self.rest_of_write(qp)
            packets[bad - 1] = packets[bad - 1][:100] + b'bad!' + packets[bad - 1][104:]
            with self.assert_counts(drop_bad_icrc=1, out_of_sequence=COUNT - 1 - bad):
                self.inject_batch(packets)
                self.assert_answer(RQ_PSN + bad, NAK_SEQUENCE)
            self.assert_data(target[:bad * MTU].data, self.data[:bad * MTU])
            self.assert_blank(target[bad * MTU:])

    def test_gap_inside_a_batch(self):
        qp, target = self.start_write()
        self.inject_batch(self.rest_of_write(qp, (1, 2, 3, 5, 6)))
        self.assert_answer(RQ_PSN + 4, NAK_SEQUENCE)
        self.assert_blank(target[4 * MTU:])

    def test_batch_that_starts_with_duplicates(self):
        qp, target = self.start_write()
        self.inject_batch(self.rest_of_write(qp, range(1, 4)))
        with self.assert_counts(duplicate_request=2):
            self.inject_batch(self.rest_of_write(qp, range(2, COUNT)))
            self.assert_written(target)

    def test_packets_of_two_qps_in_one_batch(self):
        (one, first), (other, second) = self.start_write(), self.start_write()
        self.inject_batch(self.sealed(
            roce.transport(WRITE_MIDDLE, qp.qpn, RQ_PSN + i, self.part(i))
            for qp, i in ((one, 1), (one, 2), (other, 3))))
        self.assert_answer(RQ_PSN + 1, NAK_SEQUENCE)
        self.assert_data(first[:3 * MTU].data, self.data[:3 * MTU])
        self.assert_blank(first[3 * MTU:], second[MTU:])

    def test_short_packets_do_not_add_up_to_a_full_one(self):
        qp, target = self.start_write()
        self.inject_batch(self.sealed(
            roce.transport(WRITE_MIDDLE, qp.qpn, RQ_PSN + i, bytes(MTU // 2)) for i in (1, 2)))
        self.assert_answer(RQ_PSN + 1, NAK_INVALID)
        self.assert_blank(target[MTU:])

    def test_send_that_outgrows_its_receive_is_refused_at_that_packet(self):
        qp = self.qp()
        recv = qp.expect(4 * MTU)
        self.inject_batch(self.sealed(
            roce.transport(SEND_MIDDLE if i else SEND_FIRST, qp.qpn, RQ_PSN + i, self.part(i))
            for i in range(COUNT)))
        self.assert_answer(RQ_PSN + 4, NAK_INVALID)
        self.assert_status(recv, e.IBV_WC_LOC_LEN_ERR)

    def test_batch_waits_for_a_page_fault(self):
        qp = self.qp()
        # The first packet fits into the receive's first entry, whose page is there.
        head, tail = qp.blank(MTU), qp.blank((COUNT - 1) * MTU, kind=OnDemand)
        recv = qp.post(Recv([head, tail]))
        opcodes = [SEND_FIRST, *[SEND_MIDDLE] * (COUNT - 2), SEND_LAST]
        self.inject_batch(self.sealed(roce.transport(opcode, qp.qpn, RQ_PSN + i, self.part(i))
                                      for i, opcode in enumerate(opcodes)))
        packets = self.hear_all()
        self.assertEqual({packet.body[0] for packet in packets}, {roce.OK})
        self.assertEqual(self.assert_status(recv, e.IBV_WC_SUCCESS).byte_len, COUNT * MTU)
        self.assert_data(head.data + tail.data, self.data)

    def responses(self, qp, numbers):
        self.inject_batch(self.sealed(
            roce.transport(RESPONSE_MIDDLE, qp.qpn, SQ_PSN + i, self.part(i)) for i in numbers))

    def test_responses_to_a_read_with_a_gap_and_with_duplicates(self):
        qp = self.qp()
        sink = qp.blank(COUNT * MTU)
        read = qp.post(Read(sink, qp.blank(COUNT * MTU)))
        self.assert_hear((READ, SQ_PSN))
        self.say(qp, RESPONSE_FIRST, SQ_PSN, aeth() + self.part(0))
        self.responses(qp, (1, 2, 3, 5, 6))
        self.assert_hear((READ, SQ_PSN + 4))
        self.assert_blank(sink[4 * MTU:])
        self.responses(qp, range(2, COUNT - 1))
        self.say(qp, RESPONSE_LAST, SQ_PSN + COUNT - 1, aeth() + self.part(COUNT - 1))
        self.assert_done(read)
        self.assert_data(sink.data, self.data)

    def test_each_datagram_has_its_own_ip_header(self):
        qp = self.qp(UD)
        recvs = [qp.expect(8) for _ in range(3)]
        payloads = [roce.transport(roce.UD_SEND, qp.qpn, 0, roce.deth(QKEY, PUPPET_QPN) + body)
                    for body in (b'12345678', b'abcdefgh', b'last')]
        self.inject_batch(self.sealed(payloads))
        for i, (recv, payload) in enumerate(zip(recvs, payloads)):
            length = self.assert_status(recv, e.IBV_WC_SUCCESS).byte_len
            header = self.packet(payload, ident=FIRST_ID + i)[:self.udp]
            self.assertEqual(recv.spans[0][GRH_SIZE - self.udp:length].data, header + payload[20:])

    def test_batch_of_rubbish_is_counted_by_the_packet(self):
        qp = self.qp()
        with self.assert_counts(drop_truncated=40):
            self.inject_batch([b'\x04\0\xff\xff'] * 40)
        self.assertEqual(qp.state, RTS)


class Ipv6Batches(Batches):
    family = 'ipv6'
