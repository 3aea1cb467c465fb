# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""ibv_devices and ibv_devinfo."""
from lib.net import run
from stock import ends


class Devinfo(ends.Ends):
    two_devices = True

    def test_every_device_is_listed(self):
        listed = run('ibv_devices').split()
        self.assertIn(self.server.name, listed)
        self.assertIn(self.client.name, listed)

    def test_port_is_active_ethernet(self):
        output = run('ibv_devinfo', '-d', self.server.name)
        self.assertRegex(output, r'state:\s+PORT_ACTIVE')
        self.assertRegex(output, r'active_mtu:\s+4096')
        self.assertRegex(output, r'link_layer:\s+Ethernet')

    def test_verbose_output_has_the_gid_of_the_address(self):
        self.assertIn(f'::ffff:{self.server.ip}, RoCE v2',
                      run('ibv_devinfo', '-v', '-d', self.server.name))
