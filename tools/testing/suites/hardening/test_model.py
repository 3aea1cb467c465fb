# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Random sequences of verbs agree with a model, and so with each other."""
import collections

import pyverbs.enums as e

from faults.case import add_rule
from hardening.case import HardCase
from lib.env import SEED, rounds

STEPS = 1500
STATUSES = (e.IBV_WC_SUCCESS, e.IBV_WC_LOC_LEN_ERR, e.IBV_WC_LOC_PROT_ERR, e.IBV_WC_WR_FLUSH_ERR,
            e.IBV_WC_LOC_ACCESS_ERR, e.IBV_WC_REM_INV_REQ_ERR, e.IBV_WC_REM_ACCESS_ERR,
            e.IBV_WC_REM_OP_ERR, e.IBV_WC_RETRY_EXC_ERR, e.IBV_WC_RNR_RETRY_EXC_ERR)


class Model(HardCase):
    def test_the_direct_path_the_wire_and_strict_rules_give_the_same_results(self):
        direct, wire, *strict = (self.device(wire) for wire in (False, True, False, True))
        for device in strict:
            add_rule(device, 'strict --time 100us')

        seen = collections.Counter()
        for number in rounds(1):
            outputs = [self.run_program('sequences', 'run', device, SEED + number)
                       for device in (direct, wire, strict[number % 2])]
            self.assertEqual(outputs[1:], outputs[:-1], f'seed {SEED + number}')
            seen.update(dict(map(int, line.split()) for line in outputs[0].splitlines()[1:]))

        self.assertEqual(sorted(seen), sorted(map(int, STATUSES)))
        self.assertEqual((direct.counter('rx_wire_requests'), wire.counter('rx_direct_requests')),
                         (0, 0))
        print(f'figures: {STEPS * (number + 1)} steps and {seen.total()} completions, three times')

    def test_the_model_notices_one_wrong_byte(self):
        device = self.device()
        add_rule(device, 'corrupt --opcode write --after 20 --times 5')
        with self.assertRaisesRegex(AssertionError, r'memcmp\(side->arena'):
            self.run_program('sequences', 'run', device)
