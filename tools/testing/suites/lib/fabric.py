# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""InfiniBand adapters, made with the tool."""
import contextlib
import ipaddress

from harness.guest import fabric
from lib.net import Device, gid_of, run, unique_name

VACANT_LID = 0x3fff


class Hca(Device):
    """An adapter of a Fabric, which removes it. `ip` is its GID."""

    driver, netdev, namespace, gid_index = 'rivet', None, None, 0

    def __init__(self, home, *options):
        self.name, self.fabric = unique_name('hca'), home
        fabric.add_adapter(self.name, home.name, *options)
        self.guid = fabric.port_guid(self.name)
        self.ip = str(ipaddress.ip_address(self.read('ports/1/gids/0')))

    @property
    def lid(self):
        return int(self.read('ports/1/lid'), 16)

    @property
    def state(self):
        return self.read('ports/1/state').split()[1]

    def lid_of(self, gid):
        return next((it.lid for it in self.fabric.adapters if gid_of(it.ip) == gid), VACANT_LID)

    def link(self, state):
        run('rivet', 'fabric', 'link', self.name, state)

    def delete(self):
        run('rivet', 'fabric', 'del', self.name)
        self.fabric.adapters.remove(self)

    def diag(self, program, *arguments):
        """Runs a program of infiniband-diags from this adapter."""
        return run(program, '-C', self.name, '-P', '1', *map(str, arguments))


class Fabric(contextlib.ExitStack):
    """A fabric of its own, as a context manager. It has no adapter yet."""

    def __enter__(self):
        self.name = unique_name('fabric')
        self.adapters = []
        self.callback(lambda: self.adapters and
                      run('rivet', 'fabric', 'del', '--fabric', self.name))
        self._managers = self.enter_context(contextlib.ExitStack())
        return self

    def add(self, *options):
        """`options` are those of `rivet fabric add`."""
        self.adapters.append(Hca(self, *options))
        return self.adapters[-1]

    def manage(self, adapter, *options, **files):
        """Starts OpenSM, and waits until all ports are active."""
        manager = self._managers.enter_context(fabric.opensm(adapter.name, *options, **files))
        manager.wait_for(*(it.name for it in self.adapters))
        return manager

    def dismiss(self):
        """Ends OpenSM. The tables stay as it has left them."""
        self._managers.close()
