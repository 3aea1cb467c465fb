# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Wireshark decodes captures of every transport."""
from lib.env import LINK
from lib.net import run
from run.case import MISTAKES, RunCase

WRITE_ONLY, READ, RESPONSE_ONLY, ACK = '10', '12', '16', '17'


class Tshark(RunCase):
    def test_requests_answers_and_connection_management(self):
        path = self.folder / 'capture.pcapng'
        names = 'wrong-key read-depth' + ' connect-rejected' * (LINK != 'fabric')
        self.watch(['sh', '-c', f'for it in {names}; do {MISTAKES} $it; done'], '--pcap', path)
        fields = ('infiniband.bth.opcode', 'infiniband.aeth.syndrome.error_code',
                  '_ws.expert.message', '_ws.col.Info')
        # On the wire a packet shows when it leaves, and again when it arrives.
        leaving = ('-Y', 'frame.packet_flags_direction == 2 || infiniband.mad.attributeid == 0x12'
                   ) * (LINK == 'wire')
        rows = [line.split('\t') for line in run(
            'tshark', '-n', '-r', str(path), '-o', 'ip.check_checksum:TRUE', '-T', 'fields',
            *leaving, *(f'-e{field}' for field in fields)).splitlines()]

        self.assertEqual([row[:3] for row in rows[:4]], [
            [WRITE_ONLY, '', ''], [ACK, '2', ''], [READ, '', ''], [RESPONSE_ONLY, '', '']])
        if LINK != 'fabric':
            self.assertEqual([row[2:] for row in rows[4:]],
                             [['', 'CM: ConnectRequest'], ['', 'CM: ConnectReject']])
