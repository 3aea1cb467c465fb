# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The pingpong examples of libibverbs."""
from stock import ends

ITERATIONS = 200


class Pingpongs:
    def pingpong(self, kind, *options):
        for output in self.run_over_tcp(f'ibv_{kind}_pingpong', '-g', '-c', '-n',
                                        str(ITERATIONS), *options):
            self.assertIn(f'{ITERATIONS} iters in', output)
            # A failed data check does not change the exit status.
            self.assertNotIn('invalid data', output)

    def test_rc(self):
        self.pingpong('rc', '-s', '16384')

    def test_uc(self):
        self.pingpong('uc', '-s', '16384')

    def test_ud(self):
        self.pingpong('ud')

    def test_srq(self):
        self.pingpong('srq', '-s', '16384')


class OneDevice(Pingpongs, ends.Ends):
    def test_extended_calls_on_every_kind_of_memory(self):
        for options in (('-N', '-t'), ('-o', '-P'), ('-O',), ('-j',)):
            self.pingpong('rc', *options)


class TwoDevices(Pingpongs, ends.TwoDevices):
    pass


class FirstGid(Pingpongs, ends.FirstGid):
    pass


class SleepingOnEvents(Pingpongs, ends.Ends):
    def pingpong(self, kind, *options):
        super().pingpong(kind, '-e', *options)
