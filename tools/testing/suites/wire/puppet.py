# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A peer that the test plays itself, packet by packet, at the far end of a veth pair."""
import contextlib
import functools
import socket
import unittest

import pyverbs.enums as e

from lib.case import Case
from lib.endpoint import QKEY, RC, UD, Endpoint
from lib.engine import SETTLE, catch_up
from lib.env import DEADLINE, not_on_rxe, wait_for
from lib.mad import GSI_QKEY
from lib.net import (NETDEV_MTU, Device, Netdev, ip, neighbour, unique_ipv4, unique_ipv6,
                     unique_name)
from wire import roce

ETH_P_ALL, ETH_P_IP, ETH_P_IPV6 = 3, 0x0800, 0x86dd
SO_RCVBUFFORCE = 33

MAC, PUPPET_MAC = '02:00:00:00:00:0a', '02:00:00:00:00:0b'
PUPPET_QPN = 0xabcdef
SQ_PSN, RQ_PSN = 1000, 5000
MTU = 256


class Rig(contextlib.ExitStack):
    def __enter__(self):
        self.tap = unique_name('tap')
        self.ipv4, self.ipv6 = unique_ipv4(), unique_ipv6()
        self.netdev = self.enter_context(Netdev(
            f'address {MAC} mtu {NETDEV_MTU} gso_max_segs 1 type veth '
            f'peer name {self.tap} address {PUPPET_MAC} mtu {NETDEV_MTU}', self.ipv4)).name
        ip(f'link set {self.tap} up', f'address add {self.ipv6}/64 dev {self.netdev} nodad',
           *(f'neighbour add {neighbour(address)} lladdr {PUPPET_MAC} dev {self.netdev}'
             for address in (self.ipv4, self.ipv6)))
        self.device = self.enter_context(Device(netdev=self.netdev, address=self.ipv4))
        self.device.wait_until_active()
        return self


@functools.cache
def _shared_rig():
    rig = Rig().__enter__()
    unittest.addModuleCleanup(rig.close)
    return rig


@not_on_rxe("is not held to rivet's choices")
class PuppetCase(Case):
    """Its QPs have no timeout unless asked, so they send nothing that was not provoked."""

    family = 'ipv4'

    def get_rig(self):
        return _shared_rig()

    def setUp(self):
        self.rig = self.get_rig()
        self.device = self.rig.device
        self.address = getattr(self.rig, self.family)
        self.puppet_address = neighbour(self.address)
        self.adapter = self.open(self.device, address=self.address)
        self.socket = self.enter(socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM))
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 25)
        self.socket.bind((self.rig.tap, ETH_P_ALL))
        self._at_sender = False

    def listen_at_the_sender(self):
        """A qdisc runs on any CPU, and veth keeps order only within each."""
        self.socket.bind((self.rig.netdev, ETH_P_ALL))
        self._at_sender = True

    def qp(self, qp_type=RC, route=None, **options):
        options = {'timeout': 0, 'sq_psn': SQ_PSN, 'rq_psn': RQ_PSN, 'path_mtu': e.IBV_MTU_256,
                   'dest_qp_num': PUPPET_QPN, **options}
        qp = Endpoint(self.adapter, qp_type, **options,
                      ah_attr=self.adapter.path_to(self.puppet_address, **route or {}))
        if qp_type == UD:
            qp.route = (self.adapter.ah(self.puppet_address, **route or {}), PUPPET_QPN, QKEY)
        qp.bring_up()
        return qp

    def inject(self, packet):
        protocol = ETH_P_IP if packet[0] >> 4 == 4 else ETH_P_IPV6
        self.socket.sendto(packet, (self.rig.tap, protocol, 0, 0,
                                    bytes.fromhex(MAC.replace(':', ''))))

    def packet(self, payload, **fields):
        return roce.packet(self.puppet_address, self.address, payload, **fields)

    def say(self, qp, opcode, psn, body=b'', tos=0, **fields):
        self.inject(self.packet(roce.transport(opcode, qp.qpn, psn, body, **fields), tos=tos))

    def send_mad(self, mad):
        self.inject(self.packet(roce.transport(roce.UD_SEND, 1, 0,
                                               roce.deth(GSI_QKEY, PUPPET_QPN) + mad)))

    def answer(self, qp, psn, syndrome=roce.OK):
        self.say(qp, roce.ACK, psn, roce.aeth(syndrome))

    def _next(self, seconds):
        self.socket.settimeout(seconds)
        with contextlib.suppress(TimeoutError, BlockingIOError):
            while True:
                data, (_, protocol, kind, *_) = self.socket.recvfrom(1 << 16)
                if ((kind == socket.PACKET_OUTGOING) == self._at_sender
                        and protocol in (ETH_P_IP, ETH_P_IPV6) and (packet := roce.parse(data))):
                    return packet
        return None

    def _straggler(self, seconds):
        """The next packet, if one comes in that time or when the engine has caught up."""
        if packet := self._next(seconds):
            return packet
        catch_up()
        return self._next(0)

    def hear(self, count=1):
        """The next packets."""
        packets = [self._next(DEADLINE) for _ in range(count)]
        self.assertNotIn(None, packets, 'a packet is missing')
        return packets

    def hear_all(self):
        """At least one packet, and those that follow it without a pause."""
        return [*self.hear(), *iter(lambda: self._straggler(4 * SETTLE), None)]

    def assert_silence(self):
        self.assertIsNone(self._straggler(2 * SETTLE))

    def assert_hear(self, *expected):
        """Each is an opcode and a PSN. Nothing else follows."""
        packets = self.hear(len(expected))
        self.assertEqual([(packet.opcode, packet.psn) for packet in packets], list(expected))
        self.assert_silence()
        return packets

    def assert_answer(self, psn, syndrome=roce.OK):
        packet, = self.assert_hear((roce.ACK, psn))
        self.assertEqual((packet.qpn, hex(packet.body[0])), (PUPPET_QPN, hex(syndrome)))
        return packet

    @contextlib.contextmanager
    def assert_counts(self, **expected):
        def counts():
            return {name: self.device.counter(name) - before[name] for name in expected}

        before = {name: self.device.counter(name) for name in expected}
        yield
        wait_for(lambda: all(counts()[name] >= expected[name] for name in expected),
                 f'the counts {expected}')
        self.assertEqual(counts(), expected)
