# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""perftest's send, write, read and atomic tools."""
from harness.guest import pair
from lib.env import not_on_rxe
from stock import ends

ITERATIONS = 100
COMMON = ('-F', '-n', str(ITERATIONS))


class Tools:
    def assert_result(self, output):
        # Not the figures: on a busy host perftest cannot calibrate its clock.
        self.assertRegex(output, rf'(?m)^ *\d+\s+{ITERATIONS}\s')

    def perftest(self, program, *options):
        self.assert_result(self.run_over_tcp(program, '-x', *COMMON, *options)[1])

    def test_send_lat(self):
        self.perftest('ib_send_lat')

    def test_write_bw(self):
        self.perftest('ib_write_bw')

    def test_read_bw(self):
        self.perftest('ib_read_bw')

    def test_atomic_lat(self):
        self.perftest('ib_atomic_lat')


class OneDevice(Tools, ends.Ends):
    def test_send_bw(self):
        self.perftest('ib_send_bw')

    def test_write_lat(self):
        self.perftest('ib_write_lat')

    def test_read_lat(self):
        self.perftest('ib_read_lat')

    def test_atomic_bw(self):
        self.perftest('ib_atomic_bw', '-A', 'CMP_AND_SWAP')

    def test_send_lat_on_ud(self):
        self.perftest('ib_send_lat', '-c', 'UD')

    def test_send_lat_sleeping_on_events(self):
        self.perftest('ib_send_lat', '-e')

    def test_write_bw_in_both_directions(self):
        self.perftest('ib_write_bw', '-b')

    @not_on_rxe('has no XRC')
    def test_xrc(self):
        for program in ('ib_send_lat', 'ib_write_bw', 'ib_read_bw', 'ib_atomic_lat'):
            self.perftest(program, '-c', 'XRC')

    @not_on_rxe('has on-demand paging only in part')
    def test_on_demand_paging(self):
        for program in ('ib_send_bw', 'ib_write_bw', 'ib_read_bw'):
            self.perftest(program, '--odp')

    def test_write_bw_through_rdma_cm(self):
        argv = ['ib_write_bw', '-d', self.server.name, '-R', *COMMON]
        self.assert_result(pair.run(argv, [*argv, self.server.ip], pair.cm_listens)[1])


class TwoDevices(Tools, ends.TwoDevices):
    pass


class FirstGid(Tools, ends.FirstGid):
    pass
