# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The examples of librdmacm."""
from harness.guest import pair
from stock import ends


class Examples:
    def test_rping(self):
        common = ['rping', '-a', self.server.ip, '-C', '20', '-S', '1000', '-V', '-v']
        _, client = pair.run([*common, '-s'], [*common, '-c', '-I', self.client.ip],
                             pair.cm_listens)
        self.assertEqual(client.count('ping data: rdma-ping-'), 20, client)

    def exchange(self, program, *options):
        for output in pair.run([program, '-b', self.server.ip, *options],
                               [program, '-b', self.client.ip, '-s', self.server.ip, *options],
                               pair.cm_listens):
            self.assertIn('data transfers complete', output)
            self.assertIn('return status 0', output)

    def test_ucmatose(self):
        self.exchange('ucmatose', '-c', '4')

    def test_udaddy(self):
        self.exchange('udaddy')


class OneDevice(Examples, ends.Ends):
    pass


class TwoDevices(Examples, ends.TwoDevices):
    pass
