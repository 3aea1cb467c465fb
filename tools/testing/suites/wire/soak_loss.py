# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Loss that goes on for minutes."""
import itertools
import time

from wire.traffic import CableCase

SECONDS_EACH = 40


class Loss(CableCase):
    time_limit = 600

    def test_one_connection_gets_every_byte_right_and_never_stalls(self):
        ends, seeds = self.pair(timeout=17), itertools.count()
        for percent in (1, 10, 5):
            self.cable.impair(f'loss {percent}%')
            before, start = self.cable.near.counter('req_retries'), time.monotonic()
            while time.monotonic() - start < SECONDS_EACH:
                self.assert_mixed_traffic(*ends, 50, next(seeds))
                ends = ends[::-1]
            self.assertGreater(self.cable.near.counter('req_retries'), before)
