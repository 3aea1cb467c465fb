# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Stock programs whose server is in this guest, and whose client is in the other."""
import unittest

from harness.guest import pair, peer

ITERATIONS = 50


class Programs(unittest.TestCase):
    drivers = None      # the server's and the client's

    @classmethod
    def setUpClass(cls):
        cls.addClassCleanup(peer.use_drivers, 'none', 'none')
        peer.use_drivers(*cls.drivers)

    def tearDown(self):
        peer.check_kernel_log()

    def over_tcp(self, program, gid_option, *options, addresses=(peer.HERE, peer.THERE)):
        server, client = ([program, '-d', peer.DEVICE, gid_option, peer.gid_index(address),
                           '-n', str(ITERATIONS), *options] for address in addresses)
        return pair.run(server, peer.command(*client, peer.HERE))

    def pingpong(self, kind, *options, **where):
        for output in self.over_tcp(f'ibv_{kind}_pingpong', '-g', '-c', '-e', *options, **where):
            self.assertIn(f'{ITERATIONS} iters in', output)
            self.assertNotIn('invalid data', output)

    def perftest(self, program, *options):
        self.assertRegex(self.over_tcp(program, '-x', '-F', *options)[1],
                         rf'(?m)^ *\d+\s+{ITERATIONS}\s')

    def test_rc(self):
        self.pingpong('rc', '-s', '16384')

    def test_rc_over_ipv6(self):
        self.pingpong('rc', '-s', '16384', addresses=peer.IPV6.values())

    def test_uc(self):
        self.pingpong('uc')

    def test_ud(self):
        self.pingpong('ud')

    def test_write(self):
        self.perftest('ib_write_bw')

    def test_read(self):
        self.perftest('ib_read_bw')

    def test_atomic(self):
        self.perftest('ib_atomic_bw')

    def test_rping_checks_its_reads_and_writes(self):
        argv = ['rping', '-a', peer.HERE, '-C', '10', '-S', '30000', '-V']
        pair.run([*argv, '-s'], peer.command(*argv, '-c'), pair.cm_listens)
