# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The largest sizes work. `make bench ONLY=scale` shows how their cost grows."""
from hardening.case import HardCase
from lib.env import SOAK_SECONDS


class Scale(HardCase):
    def check(self, case):
        device = self.device()
        for percent in (10, 100) if SOAK_SECONDS else (2,):
            print(self.run_program('scale', case, device, RIVET_TEST_PERCENT=str(percent)))

    def test_50000_qps(self):
        self.check('qps')

    def test_100000_regions(self):
        self.check('regions')

    def test_a_message_of_1_gib(self):
        self.check('message')
