# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Netdevs and RDMA devices, made with the stock tools."""
import contextlib
import ipaddress
import itertools
import os
import pathlib
import subprocess
import unittest

from harness.guest.netns import Namespace
from lib.env import DRIVER, LINK, wait_for

SYS_RDMA = pathlib.Path('/sys/class/infiniband')
SYS_NET = pathlib.Path('/sys/class/net')

# Room for a path MTU of 4096 and the RoCEv2 headers.
NETDEV_MTU = 4200

# The core fills a GID table from the start, and no test adds more than this.
GIDS_IN_USE = 16

_serial = itertools.count(os.getpid() * 64)


class CommandError(Exception):
    """A command failed; the text holds what it printed."""


def run(*argv, stdin=None):
    """Run a command and return its output."""
    done = subprocess.run(argv, input=stdin, text=True, capture_output=True)
    if done.returncode:
        raise CommandError(f'{" ".join(argv)}: {(done.stderr or done.stdout).strip()}')
    return done.stdout


def ip(*commands):
    """Run ip commands in one process, since starting one is slow."""
    return run('ip', '-batch', '-', stdin='\n'.join(commands) + '\n')


def tc(*commands):
    """Likewise. A test is skipped on a kernel that lacks a qdisc or a filter."""
    try:
        return run('tc', '-batch', '-', stdin='\n'.join(commands) + '\n')
    except CommandError as error:
        if 'kind is unknown' not in str(error):
            raise
        raise unittest.SkipTest(f'the kernel lacks a part of "{commands[0]}"')


def rdma(command):
    return run('rdma', *command.split())


def unique_name(prefix):
    return f'{prefix}{next(_serial)}'


def unique_ipv4():
    """The first host of a /24 that no other test uses."""
    high, low = divmod(next(_serial) % 65536, 256)
    return f'10.{high}.{low}.1'


def unique_ipv6():
    """The first host of a /64 that no other test uses."""
    return f'fd00:{next(_serial) % 65536:x}::1'


def neighbour(address):
    """The next address of the same subnet."""
    return str(ipaddress.ip_address(address) + 1)


def gid_of(address):
    """The RoCEv2 GID of an IP address, as an IPv6Address."""
    address = ipaddress.ip_address(address)
    if address.version == 6:
        return address
    return ipaddress.IPv6Address(0xffff << 32 | int(address))


def gid_text(address):
    """A GID as sysfs and pyverbs spell it."""
    return gid_of(address).packed.hex(':', 2)


class Netdev:
    """A netdev that is up, as a context manager.

    `kind` is what follows its name in `ip link add`. A test is skipped on a
    kernel that lacks the kind.
    """

    def __init__(self, kind, address=None):
        self.name = unique_name('net')
        self.ip = address
        self._kind = kind

    def __enter__(self):
        commands = [f'link add {self.name} {self._kind}',
                    f'link set {self.name} up']
        if self.ip:
            commands.append(f'address add {self.ip}/24 dev {self.name}')
        try:
            ip(*commands)
        except CommandError as error:
            if 'Unknown device type' not in str(error):
                raise
            raise unittest.SkipTest(f'the kernel lacks "{self._kind}"')
        return self

    def __exit__(self, *exception):
        if (SYS_NET / self.name).exists():
            ip(f'link delete {self.name}')


class Device:
    """An RDMA device of the driver under test, as a context manager.

    It sits on a dummy netdev of its own, unless the caller gives a netdev
    and the address that this has. Leaving removes whatever entering made
    and the test has not removed itself.
    """

    def __init__(self, name=None, netdev=None, address=None, driver=DRIVER):
        self.name = name or unique_name(driver)
        self.driver = driver
        self.netdev = netdev or unique_name('dum')
        self.ip = address or unique_ipv4()
        self.gid_index = None
        self.namespace = Namespace.current      # that of its netdev
        self._owns_netdev = netdev is None

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.push(self)
            if self._owns_netdev:
                ip(f'link add {self.netdev} mtu {NETDEV_MTU} type dummy',
                   f'address add {self.ip}/24 dev {self.netdev}',
                   f'link set {self.netdev} up')
            rdma(f'link add {self.name} type {self.driver} netdev {self.netdev}')
            if LINK == 'wire' and self.driver == 'rivet':
                self.set_direct('off')
            self.gid_index = self.wait_for_gid(self.ip)
            undo.pop_all()
        return self

    def __exit__(self, *exception):
        if self.exists():
            self.delete()
        if self._owns_netdev and (SYS_NET / self.netdev).exists():
            ip(f'link delete {self.netdev}')

    @property
    def sysfs(self):
        return SYS_RDMA / self.name

    def exists(self):
        return self.sysfs.exists()

    def delete(self):
        rdma(f'link delete {self.name}')

    def set_direct(self, mode):
        run('rivet', 'set', self.name, 'direct', mode)

    def wait_until_active(self):
        wait_for(lambda: 'ACTIVE' in self.read('ports/1/state'), 'the port to be active')

    def lid_of(self, gid):
        """What an address vector to that GID needs besides."""
        return 0

    def counter(self, name):
        return int(self.read(f'ports/1/hw_counters/{name}'))

    def read(self, attribute):
        """The text of a file in the device's sysfs folder."""
        return (self.sysfs / attribute).read_text().strip()

    def find_gid(self, address):
        """The index of an address in the GID table, or None."""
        wanted = gid_text(address)
        for index in range(GIDS_IN_USE):
            if self.read(f'ports/1/gids/{index}') == wanted:
                return index
        return None

    def wait_for_gid(self, address):
        wait_for(lambda: self.find_gid(address) is not None,
                 f'the GID of {address}')
        return self.find_gid(address)
