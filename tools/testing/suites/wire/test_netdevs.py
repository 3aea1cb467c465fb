# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Kinds of netdev, IPv6, and routers."""
import pathlib

from harness.guest.netns import Namespace
from lib.endpoint import Endpoint, connect
from lib.net import NETDEV_MTU, Device, Netdev, ip, neighbour, unique_ipv4, unique_ipv6
from wire.traffic import CableCase


class Netdevs(CableCase):
    def assert_works(self, near, far):
        self.assert_traffic(near, far)
        self.assert_mixed_traffic(*connect(Endpoint(near), Endpoint(far)), 3)
        self.assertGreater(far.device.counter('rx_wire_requests'), 0)

    def far_at(self, address, netdev=None):
        with self.cable.namespace.entered():
            ip(f'address add {address}/24 dev {netdev or self.cable.far.netdev}')
        return self.open(self.cable.far, address=address)

    def test_ipv6(self):
        self.assert_works(self.open(self.cable.near, address=self.cable.near_ipv6),
                          self.open(self.cable.far, address=self.cable.far_ipv6))

    def test_ipv6_link_local(self):
        for netdev, address in zip(self.cable.ends(), ('fe80::1', 'fe80::2')):
            ip(f'address add {address}/64 dev {netdev} nodad')
        self.assert_works(self.open(self.cable.near, address='fe80::1'),
                          self.open(self.cable.far, address='fe80::2'))

    def test_vlan_through_its_real_device(self):
        vlan = self.enter(Netdev(f'link {self.cable.near.netdev} type vlan id 7', unique_ipv4()))
        with self.cable.namespace.entered():
            ip(f'link add vlan7 link {self.cable.far.netdev} up type vlan id 7')
        self.assert_works(self.open(self.cable.near, address=vlan.ip),
                          self.far_at(neighbour(vlan.ip), 'vlan7'))

    def test_macvlan_through_its_lower_device_and_with_its_own(self):
        upper = self.enter(Netdev(f'link {self.cable.near.netdev} type macvlan', unique_ipv4()))
        far = self.far_at(neighbour(upper.ip))
        self.assert_works(self.open(self.cable.near, address=upper.ip), far)
        self.assert_works(self.open(self.enter(Device(netdev=upper.name, address=upper.ip))), far)

    def check_master(self, kind):
        master, port = self.enter(Netdev(kind, unique_ipv4())), self.cable.near.netdev
        self.cable.near.delete()
        ip(f'link set {port} down', f'link set {port} master {master.name}',
           f'link set {master.name} mtu {NETDEV_MTU}', f'link set {port} up')
        device = self.enter(Device(netdev=master.name, address=master.ip))
        device.wait_until_active()
        self.cable.far.wait_until_active()
        self.assert_works(self.open(device), self.far_at(neighbour(master.ip)))

    def test_bridge(self):
        self.check_master('type bridge')

    def test_bond(self):
        self.check_master('type bond mode active-backup')

    def test_peer_behind_a_router(self):
        beyond, address, ipv6 = self.enter(Namespace()), unique_ipv4(), unique_ipv6()
        with self.cable.namespace.entered():
            for path in ('ipv4/ip_forward', 'ipv6/conf/all/forwarding'):
                pathlib.Path('/proc/sys/net', path).write_text('1')
            ip(f'link add down0 mtu {NETDEV_MTU} up type veth '
               f'peer name up0 mtu {NETDEV_MTU} netns {beyond.path}',
               f'address add {neighbour(address)}/24 dev down0',
               f'address add {neighbour(ipv6)}/64 dev down0 nodad')
        with beyond.entered():
            ip('link set up0 up', f'address add {address}/24 dev up0',
               f'address add {ipv6}/64 dev up0 nodad',
               *(f'route add default via {neighbour(it)}' for it in (address, ipv6)))
            device = self.enter(Device(netdev='up0', address=address))
        device.wait_until_active()
        ip(f'route add {address} via {self.cable.far.ip}',
           f'route add {ipv6} via {self.cable.far_ipv6}')
        self.assert_works(self.near, self.open(device))
        self.assert_works(self.open(self.cable.near, address=self.cable.near_ipv6),
                          self.open(device, address=ipv6))
