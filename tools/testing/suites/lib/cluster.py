# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Clusters, made with the tool."""
import contextlib
import ipaddress
import itertools
import json
import os
import socket

from harness.guest import pair
from harness.guest.netns import Namespace
from lib.env import DEADLINE
from lib.fabric import VACANT_LID
from lib.net import Device, gid_of, run

_serial = itertools.count()


class _HostNamespace(Namespace):
    def __init__(self, name):
        self._fd = os.open(f'/run/netns/{name}', os.O_RDONLY)


class Member(Device):
    """A device of a host. `address` is its IP address, and `ip` is what its QPs use."""

    driver = 'rivet'

    def __init__(self, cluster, row):
        self.cluster, self.host, self.name = cluster, row['host'], row['device']
        self.netdev, self.kernel_address = row['netdev'], row['kernel_address']
        self.ip = self.address = row['address']
        self.namespace = cluster.enter_context(_HostNamespace(row['netns']))
        self.infiniband = row['transport'] == 'fabric'
        self.gid_index = 0 if self.infiniband else 1
        if self.infiniband and self.exists():
            self.ip = str(ipaddress.ip_address(self.read('ports/1/gids/0')))

    @property
    def lid(self):
        return int(self.read('ports/1/lid'), 16)

    def lid_of(self, gid):
        if not self.infiniband:
            return 0
        return next((it.lid for it in self.cluster.members if gid_of(it.ip) == gid), VACANT_LID)

    def command(self, *argv):
        return ['rivet', 'cluster', 'exec', '--name', self.cluster.name, self.host, '--',
                *map(str, argv)]

    def run(self, *argv):
        return run(*self.command(*argv))

    def socket(self, kind=socket.SOCK_STREAM):
        with self.namespace.entered():
            result = socket.socket(socket.AF_INET, kind)
        result.settimeout(DEADLINE)
        return result


class Cluster(contextlib.ExitStack):
    """As a context manager. `options` are the words after `rivet cluster up`."""

    def __init__(self, *options, name=None):
        super().__init__()
        self.name = name or f'c{os.getpid() % 10000}_{next(_serial)}'
        self._options = options

    def __enter__(self):
        rows = self.json('up', *self._options)
        self.callback(self.tell, 'down')
        self.members = [Member(self, row) for row in rows]
        return self

    def tell(self, command, *words):
        return run('rivet', 'cluster', command, '--name', self.name, *map(str, words))

    def json(self, command, *words):
        return json.loads(self.tell(command, *words, '--json'))

    def fabric(self, command, *words):
        return run('rivet', 'fabric', command, *map(str, words), '--fabric', f'cluster_{self.name}')


def rping(server, client):
    """A connection through rdma_cm, by the server's name."""
    argv = ['rping', '-a', server.host, '-C', '3', '-V']
    pair.run(server.command(*argv, '-s'), client.command(*argv, '-c'),
             lambda: 'LISTEN' in server.run('rdma', 'resource', 'show', 'cm_id'), seconds=120)
