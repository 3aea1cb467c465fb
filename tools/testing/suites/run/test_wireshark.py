# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Wireshark decodes captures of every transport."""
import time

from lib.env import LINK
from lib.net import run
from run.case import MISTAKES, RunCase

WRITE_ONLY, READ, RESPONSE_ONLY, ACK = '10', '12', '16', '17'


class Tshark(RunCase):
    def decoded(self, command, fields, *options):
        path = self.folder / 'capture.pcapng'
        self.watch(command, '--pcap', path, *options)
        # On the wire a packet shows when it leaves, and again when it arrives.
        leaving = ('-Y', 'frame.packet_flags_direction == 2 || infiniband.mad.attributeid == 0x12'
                   ) * (LINK == 'wire')
        return [line.split('\t') for line in run(
            'tshark', '-n', '-r', str(path), '-o', 'ip.check_checksum:TRUE', '-T', 'fields',
            *leaving, *(f'-e{field}' for field in fields)).splitlines()]

    def test_requests_answers_and_connection_management(self):
        names = 'wrong-key read-depth' + ' connect-rejected' * (LINK != 'fabric')
        rows = self.decoded(['sh', '-c', f'for it in {names}; do {MISTAKES} $it; done'], (
            'infiniband.bth.opcode', 'infiniband.aeth.syndrome.error_code', '_ws.expert.message',
            '_ws.col.Info'))

        self.assertEqual([row[:3] for row in rows[:4]], [
            [WRITE_ONLY, '', ''], [ACK, '2', ''], [READ, '', ''], [RESPONSE_ONLY, '', '']])
        if LINK != 'fabric':
            self.assertEqual([row[2:] for row in rows[4:]],
                             [['', 'CM: ConnectRequest'], ['', 'CM: ConnectReject']])

    def test_time_and_lengths_of_a_packet_that_is_cut_short(self):
        before = time.time()
        (opcode, when, length, kept), _ = self.decoded([MISTAKES, 'wrong-key'], (
            'infiniband.bth.opcode', 'frame.time_epoch', 'frame.len', 'frame.cap_len'),
            '--snaplen', '1')
        self.assertEqual(opcode, WRITE_ONLY)
        self.assertTrue(before < float(when) < time.time(), when)
        # The LRH and the GRH, or the IP and UDP headers. Then the BTH, the RETH and one byte.
        self.assertEqual(int(kept), (48 if LINK == 'fabric' else 28) + 12 + 16 + 1)
        self.assertGreater(int(length), int(kept))
