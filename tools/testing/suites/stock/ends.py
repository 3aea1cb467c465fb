# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Where the server and the client of a stock program sit."""
import unittest

from harness.guest import pair
from lib.env import not_on_rxe
from lib.net import Device, neighbour


class Ends(unittest.TestCase):
    """Both ends on one device, addressed by the GID of its IPv4 address."""

    two_devices = False

    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Device())
        cls.client = cls.server
        if cls.two_devices:
            # rdma_cm takes a request only if its netdev has a route back to the client.
            cls.client = cls.enterClassContext(Device(address=neighbour(cls.server.ip)))

    def gid_index(self, device):
        return device.gid_index

    def run_over_tcp(self, program, gid_option, *options):
        """For programs that exchange addresses over TCP. Returns both outputs."""
        server, client = ([program, '-d', device.name, gid_option, str(self.gid_index(device)),
                           *options] for device in (self.server, self.client))
        return pair.run(server, [*client, self.server.ip])


@not_on_rxe('delivers nothing between devices on two dummy netdevs')
class TwoDevices(Ends):
    two_devices = True


class FirstGid(Ends):
    """GID index 0, the link-local address, which many scripts take for granted."""

    def gid_index(self, device):
        return 0
