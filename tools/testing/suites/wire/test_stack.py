# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The kernel's network tools see rivet's packets, and act on them."""
import contextlib
import pathlib
import socket
import struct
import tempfile

import pyverbs.enums as e

from lib.endpoint import MTU, UC, UD, Endpoint, connect
from lib.env import DEBUG_KERNEL
from lib.memory import KIB
from lib.net import run, tc
from lib.work import CompareSwap, Send, Write
from manage.observe import rivet_json
from wire import roce
from wire.puppet import ETH_P_ALL, SO_RCVBUFFORCE
from wire.traffic import CableCase

ETHERNET_HEADER = 14


class Stack(CableCase):
    time_limit = 300

    def listen(self, netdev):
        tap = self.enter(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 25)
        tap.bind((netdev, ETH_P_ALL))
        tap.setblocking(False)
        return tap

    @staticmethod
    def captured(tap):
        with contextlib.suppress(BlockingIOError):
            while True:
                yield tap.recv(1 << 17)

    def frames(self, tap):
        return [frame for frame in self.captured(tap)
                if frame[12:14] in (b'\x08\x00', b'\x86\xdd')
                and roce.parse(frame[ETHERNET_HEADER:])]

    def traffic_of_every_kind(self):
        ipv6 = (self.open(self.cable.near, address=self.cable.near_ipv6),
                self.open(self.cable.far, address=self.cable.far_ipv6))
        for near, far in ((self.near, self.far), ipv6):
            a, b = connect(Endpoint(near), Endpoint(far))
            self.assert_mixed_traffic(a, b, 4, most=30 * KIB)
            self.assert_done(a.post(CompareSwap(a.blank(8), b.blank(8))))
            self.assert_status(a.post(Write(a.filled(8), b.blank(8).but(rkey=0xbad00))),
                               e.IBV_WC_REM_ACCESS_ERR)
            for qp_type in (UC, UD):
                self.assert_delivers(*connect(Endpoint(near, qp_type), Endpoint(far, qp_type)))

    def test_tshark_decodes_a_capture_with_nothing_malformed(self):
        tap = self.listen(self.cable.near.netdev)
        with self.cable.namespace.entered():
            self.listen(self.cable.far.netdev)
        self.traffic_of_every_kind()
        frames = self.frames(tap)
        capture = self.enter(tempfile.NamedTemporaryFile(buffering=0))
        capture.write(struct.pack('IHHiIII', 0xa1b2c3d4, 2, 4, 0, 0, 1 << 16, 1) + b''.join(
            struct.pack('4I', 0, i, len(frame), len(frame)) + frame
            for i, frame in enumerate(frames)))
        rows = [line.split('\t') for line in run(
            'tshark', '-n', '-r', capture.name, '-T', 'fields', '-e',
            'infiniband.bth.opcode', '-e', '_ws.malformed').splitlines()]
        self.assertEqual(len(rows), len(frames))
        self.assertEqual([row for row in rows if not row[0] or row[1]], [])
        self.assertLessEqual({0, 1, 3, 12, 13, 14, 15, 17, 18, 19, 20, 0x24, 0x64},
                             {int(row[0]) for row in rows})

    def test_batches_are_cut_into_packets_with_good_icrcs(self):
        with self.cable.namespace.entered():
            tap = self.listen(self.cable.far.netdev)
        a, b = self.pair()
        self.assert_delivers(a, b, 200 * KIB + 1)
        self.assertGreater(max(map(len, self.captured(tap))), 4 * MTU, 'nothing was batched')

        # tbf has the stack cut up whatever exceeds its burst.
        tc(f'qdisc add dev {self.cable.near.netdev} root tbf rate 1gbit burst 6000 limit 1m')
        self.assert_delivers(a, b, 200 * KIB + 1)
        packets = [roce.parse(frame[ETHERNET_HEADER:]) for frame in self.frames(tap)]
        self.assertGreaterEqual(len({packet.psn for packet in packets}), 51)

    def test_full_packets_go_when_only_single_pages_are_left(self):
        switch = pathlib.Path('/proc/sys/net/core/high_order_alloc_disable')
        self.addCleanup(switch.write_text, switch.read_text())
        for scarce in '1', '0':
            switch.write_text(scarce)
            for mtu in e.IBV_MTU_1024, e.IBV_MTU_4096:
                self.assert_mixed_traffic(*self.pair(path_mtu=mtu), 4, most=300 * KIB)
            self.assertEqual(self.cable.near.counter('drop_not_sent'), 0)

        with self.cable.namespace.entered():
            tap = self.listen(self.cable.far.netdev)
        self.assert_delivers(*self.pair(), 200 * KIB)
        self.assertGreater(max(map(len, self.captured(tap))), 4 * MTU, 'batches did not return')

    def test_tc_applies(self):
        a, b = self.pair(timeout=12, retry_cnt=1)
        tc(f'qdisc add dev {self.cable.near.netdev} root netem loss 100%')
        self.assert_status(a.post(Send([])), e.IBV_WC_RETRY_EXC_ERR)

    def test_nftables_applies(self):
        if DEBUG_KERNEL:
            self.skipTest('the debug kernel lacks netfilter')
        a, b = self.pair(timeout=12, retry_cnt=1)
        run('nft', '-f', '-', stdin='table inet test { chain out { '
            'type filter hook output priority 0; udp dport 4791 drop; }; }\n')
        self.addCleanup(run, 'nft', 'delete table inet test')
        self.assert_status(a.post(Send([])), e.IBV_WC_RETRY_EXC_ERR)
        self.assertEqual(rivet_json('why', self.cable.near.name)[-1]['failure']['reason'],
                         'not_sent')
