# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The DSCP and the VLAN priority of captured frames are those that ConnectX gives them."""
import socket
import struct
import subprocess
import unittest

from pyverbs.addr import AH

from harness.guest.netns import Namespace
from lib.endpoint import QKEY, RC, UC, UD, Endpoint
from lib.env import DEADLINE, DEBUG_KERNEL
from lib.net import Device, Netdev, ip, neighbour, unique_ipv4, unique_ipv6
from lib.work import Send
from wire import roce
from wire.puppet import (ETH_P_ALL, ETH_P_IP, ETH_P_IPV6, MAC, PUPPET_MAC, PUPPET_QPN, RQ_PSN,
                         PuppetCase, Rig)

SOL_PACKET, PACKET_AUXDATA = 263, 8
AUXDATA = struct.Struct('=IIIHHHH')
ETH_P_8021Q, ETHERNET_HEADER = 0x8100, 14
VLAN = 7

SAME = 'egress-qos-map ' + ' '.join(f'{n}:{n}' for n in range(8))
REVERSED = 'egress-qos-map ' + ' '.join(f'{n}:{7 - n}' for n in range(8))

needs_hooks = unittest.skipIf(DEBUG_KERNEL, 'it has no netfilter, so the egress map decides')


class Priorities:
    vlan_options = ''
    new_address = staticmethod(unique_ipv4)

    def setUp(self):
        super().setUp()
        self.address = self.new_address()
        self.puppet_address = neighbour(self.address)
        netdev = self.make_netdev().name
        ip(f'address add {self.address}/' + ('64 nodad' if ':' in self.address else '24') +
           f' dev {netdev}',
           f'neighbour add {self.puppet_address} lladdr {PUPPET_MAC} dev {netdev}')
        self.adapter = self.open(self.device, address=self.address)
        self.tap = self.enter(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        self.tap.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        self.tap.settimeout(DEADLINE)
        self.tap.bind((self.rig.tap, ETH_P_ALL))

    def make_netdev(self):
        return self.enter(Netdev(f'link {self.rig.netdev} type vlan id {VLAN} {self.vlan_options}'))

    def inject(self, packet):
        protocol = ETH_P_IP if packet[0] >> 4 == 4 else ETH_P_IPV6
        self.tap.send(bytes.fromhex((MAC + PUPPET_MAC).replace(':', '')) +
                      struct.pack('!3H', ETH_P_8021Q, VLAN, protocol) + packet)

    def qp_at(self, sl, qp_type=RC):
        path = self.adapter.path_to(self.puppet_address, traffic_class=26 << 2)
        path.sl = sl
        qp = Endpoint(self.adapter, qp_type, timeout=0, rq_psn=RQ_PSN, dest_qp_num=PUPPET_QPN,
                      ah_attr=path)
        if qp_type == UD:
            qp.route = (self.adapter.keep(AH(self.adapter.pd, attr=path)), PUPPET_QPN, QKEY)
        qp.bring_up()
        return qp

    def next_marks(self):
        """The opcode, DSCP and priority of the next RoCE frame. The stack takes its tag off."""
        while True:
            frame, ((_, _, extra),), _, (_, protocol, kind, *_) = self.tap.recvmsg(1 << 16, 64)
            if (kind != socket.PACKET_OUTGOING and protocol in (ETH_P_IP, ETH_P_IPV6)
                    and (packet := roce.parse(frame[ETHERNET_HEADER:]))):
                tci = AUXDATA.unpack(extra)[5]
                self.assertEqual(tci & 0x1fff, VLAN)
                return packet.opcode, packet.tos >> 2, tci >> 13

    def test_requests_have_the_low_bits_of_the_service_level(self):
        for qp_type, opcode in ((RC, roce.SEND_ONLY), (UC, roce.UC_BIT | roce.SEND_ONLY),
                                (UD, roce.UD_SEND)):
            for sl in (0, 3, 13):
                self.qp_at(sl, qp_type).post(Send([]))
                self.assertEqual(self.next_marks(), (opcode, 26, sl & 7))

    def test_so_have_acks_and_responses(self):
        qp = self.qp_at(3)
        self.say(qp, roce.WRITE_ONLY, RQ_PSN, roce.reth(qp.blank(8)) + bytes(8), ack=True)
        self.assertEqual(self.next_marks(), (roce.ACK, 26, 3))
        self.say(qp, roce.READ, RQ_PSN + 1, roce.reth(qp.filled(8)))
        self.assertEqual(self.next_marks(), (roce.RESPONSE_ONLY, 26, 3))

    def test_a_cnp_has_dscp_48_and_priority_6(self):
        for qp_type, opcode, body in ((RC, roce.SEND_ONLY, b''),
                                      (UD, roce.UD_SEND, roce.deth(QKEY, PUPPET_QPN))):
            qp = self.qp_at(3, qp_type)
            qp.expect(0)
            self.say(qp, opcode, RQ_PSN, body, tos=roce.CE)
            self.assertEqual(self.next_marks(), (roce.CNP, 48, 6))


class MapThatChangesNothing(Priorities, PuppetCase):
    vlan_options = SAME


@needs_hooks
class NoMap(Priorities, PuppetCase):
    pass


@needs_hooks
class Ipv6(Priorities, PuppetCase):
    new_address = staticmethod(unique_ipv6)


@needs_hooks
class TagInTheFrame(Priorities, PuppetCase):
    vlan_options = 'reorder_hdr off'


@needs_hooks
class NetdevThatHasBeenInAnotherNamespace(Priorities, PuppetCase):
    """Netfilter keeps its hooks by namespace, so the move ends the first one."""

    def get_rig(self):
        rig, abroad = self.enter(Rig()), self.enter(Namespace())
        with Netdev(f'link {rig.netdev} type vlan id {VLAN}', unique_ipv4()) as vlan:
            rig.device.wait_for_gid(vlan.ip)
        rig.device.delete()
        ip(f'link set {rig.netdev} netns {abroad.path}')
        with abroad.entered():
            ip(f'link set {rig.netdev} netns 1')
        ip(f'address add {rig.ipv4}/24 dev {rig.netdev}', f'link set {rig.netdev} up')
        rig.device = self.enter(Device(netdev=rig.netdev, address=rig.ipv4))
        rig.device.wait_until_active()
        return rig


@needs_hooks
class OtherMap(Priorities, PuppetCase):
    vlan_options = REVERSED

    def test_rdma_cm_applies_the_map_once(self):
        """The type of service 0 is the socket priority 0, which this map turns into 7."""
        client = subprocess.Popen(['rping', '-c', '-I', self.address, '-a', self.puppet_address])
        self.addCleanup(client.wait)
        self.addCleanup(client.kill)
        self.assertEqual(self.next_marks(), (roce.UD_SEND, 0, 7))

    def test_other_traffic_keeps_to_the_map(self):
        with socket.socket(type=socket.SOCK_DGRAM) as other:
            other.setsockopt(socket.SOL_SOCKET, socket.SO_PRIORITY, 2)
            other.sendto(b'not ours', (self.puppet_address, roce.PORT + 1))
        while True:
            frame, ((_, _, extra),), _, _ = self.tap.recvmsg(1 << 16, 64)
            if frame.endswith(b'not ours'):
                break
        self.assertEqual(AUXDATA.unpack(extra)[5] >> 13, 5)
