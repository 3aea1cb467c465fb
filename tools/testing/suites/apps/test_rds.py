# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Reliable Datagram Sockets."""
import socket
import struct
import unittest

from apps.case import AppCase
from lib.env import DEBUG_KERNEL, wait_for
from lib.memory import KIB, noise
from lib.net import Device, ip, neighbour, rdma, run

SOL_RDS, SO_RDS_TRANSPORT, RDS_TRANS_IB = 276, 8, 0


@unittest.skipIf(DEBUG_KERNEL, 'the debug kernel has no RDS')
class Rds(AppCase):
    def socket_at(self, device):
        end = self.enter(socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET))
        end.setsockopt(SOL_RDS, SO_RDS_TRANSPORT, struct.pack('i', RDS_TRANS_IB))
        end.settimeout(60)
        end.bind((device.ip, 0))
        return end

    def disconnect(self, *devices):
        """The unloading of Linux 7.3's rds_rdma does not wait for its connections to end."""
        for device in devices:
            ip(f'address flush dev {device.netdev}')
        for device in devices:
            run('rivet', 'event', device.name, 'fatal')
        wait_for(lambda: all('state LISTEN' in line
                             for line in rdma('resource show cm_id').splitlines()),
                 'RDS to end its connections')

    def test_messages_arrive_whole_and_in_order(self):
        other = self.enter(Device(address=neighbour(self.device.ip)))
        run('modprobe', 'rds_rdma')
        self.addCleanup(run, 'modprobe', '-r', 'rds_rdma')
        self.addCleanup(self.disconnect, self.device, other)
        sender, receiver = self.socket_at(other), self.socket_at(self.device)
        messages = [noise(size) for size in (1, 4 * KIB, 4 * KIB + 1, 100 * KIB) * 20]
        with self.assert_moves(sum(map(len, messages))):
            for message in messages:
                sender.sendto(message, receiver.getsockname())
                self.assert_data(receiver.recv(128 * KIB), message)
