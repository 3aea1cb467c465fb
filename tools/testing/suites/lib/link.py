# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The two ends that a behaviour test runs between.

Only this file knows how they are made, and so which transport joins them.
"""
import contextlib
import ipaddress
import json

from harness.guest.netns import Namespace
from lib.adapter import Adapter
from lib.env import DRIVER, LINK
from lib.fabric import Fabric
from lib.net import (NETDEV_MTU, SYS_NET, Device, ip, neighbour, run, tc, unique_ipv4,
                     unique_ipv6, unique_name)

LOSSY = 'delay 200us loss 2% duplicate 2% reorder 2%'

# Offsets in an IPv4 packet.
_ROCE = 'match ip protocol 17 0xff match ip dport 4791 0xffff'
_OPCODE, _SYNDROME = 28, 40


class OneDevice(contextlib.ExitStack):
    """Both ends on one device."""

    def __enter__(self):
        self.near = self.far = self.enter_context(Device())
        return self

    def open_near(self, **options):
        return Adapter(self.near, **options)

    def open_far(self, **options):
        return Adapter(self.far, **options)

    @property
    def vacant_address(self):
        """An address that the near end can route to, and nobody has."""
        return ipaddress.ip_address(self.near.ip) + 100


class Cable(OneDevice):
    """A device at each end of a veth pair. The far end is in a namespace of its own."""

    def __init__(self, near_driver=DRIVER):
        super().__init__()
        self._near_driver = near_driver

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.push(super().__exit__)
            self._build()
            undo.pop_all()
        return self

    def _build(self):
        self.namespace = self.enter_context(Namespace())
        near, far, address, ipv6 = (unique_name('near'), unique_name('far'), unique_ipv4(),
                                    unique_ipv6())
        self.near_ipv6, self.far_ipv6 = ipv6, neighbour(ipv6)
        ip(f'link add {near} mtu {NETDEV_MTU} type veth '
           f'peer name {far} mtu {NETDEV_MTU} netns {self.namespace.path}',
           f'address add {address}/24 dev {near}', f'address add {ipv6}/64 dev {near} nodad',
           f'link set {near} up')
        self.callback(lambda: (SYS_NET / near).exists() and ip(f'link delete {near}'))
        with self.namespace.entered():
            ip(f'address add {neighbour(address)}/24 dev {far}',
               f'address add {self.far_ipv6}/64 dev {far} nodad', f'link set {far} up')
            self.far = self.enter_context(Device(netdev=far, address=neighbour(address)))
        self.near = self.enter_context(Device(netdev=near, address=address,
                                              driver=self._near_driver))
        self.near.wait_until_active()
        self.far.wait_until_active()
        ip(f'neighbour add {self.vacant_address} lladdr 02:00:00:00:00:01 dev {near}')

    def ends(self):
        """Yields each end's netdev, from within its namespace."""
        yield self.near.netdev
        with self.namespace.entered():
            yield self.far.netdev

    def do_without_arp(self):
        """For a cable that will drop it."""
        near_mac, far_mac = (json.loads(run('ip', '-j', 'link', 'show', netdev))[0]['address']
                             for netdev in self.ends())
        peers = [(self.near.ip, near_mac), (self.far.ip, far_mac)]
        for netdev in self.ends():
            address, mac = peers.pop()
            ip(f'neighbour replace {address} lladdr {mac} dev {netdev} nud permanent')

    def impair(self, netem):
        """Both ways, and packet by packet: netem would drop a batch whole."""
        for netdev in self.ends():
            ip(f'link set {netdev} gso_max_segs 1')
            tc(f'qdisc replace dev {netdev} root netem {netem}')

    def impair_what_rc_can_repair(self, netem):
        """Spares UC and UD, and the NAK that ends a connection: that is sent only once."""
        for netdev in self.ends():
            add = f'filter add dev {netdev} parent 1: protocol ip'
            ip(f'link set {netdev} gso_max_segs 1')
            tc(f'qdisc add dev {netdev} root handle 1: prio bands 2 priomap {"0 " * 16}',
               f'qdisc add dev {netdev} parent 1:2 netem {netem}',
               *(f'{add} prio 1 u32 {_ROCE} match u8 0x11 0xff at {_OPCODE} '
                 f'match u8 {nak:#x} 0xff at {_SYNDROME} flowid 1:1' for nak in range(0x61, 0x64)),
               f'{add} prio 2 u32 {_ROCE} match u8 0 0xe0 at {_OPCODE} flowid 1:2')


class LossyCable(Cable):
    def _build(self):
        super()._build()
        self.impair_what_rc_can_repair(LOSSY)


class Switch(OneDevice):
    """Two InfiniBand adapters, with OpenSM on the far one."""

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.push(super().__exit__)
            self.fabric = self.enter_context(Fabric())
            self.near, self.far = self.fabric.add(), self.fabric.add()
            self.fabric.manage(self.far)
            undo.pop_all()
        return self


Link = {'wire': Cable, 'lossy': LossyCable, 'fabric': Switch}.get(LINK, OneDevice)
