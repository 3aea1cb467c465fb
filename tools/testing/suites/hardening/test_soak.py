# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Verified traffic on both transports, while faults of every kind come and go."""
import random
import time

from faults.case import add_rule, clear_rules
from hardening.case import HardCase
from lib.env import SEED, rounds
from lib.net import run

# All but `corrupt`, which is meant to give wrong bytes.
RULES = ('drop --probability 2%', 'rnr --probability 20%', 'rnr --opcode recv --probability 20%',
         'delay --time 2ms --probability 20%', 'rate --limit 200mbit', 'strict --time 1ms',
         'fail modify_qp --probability 10%',
         'error --status loc_prot_err --opcode recv --probability 5%',
         *(f'error --status {status}_err --probability 2%'
           for status in ('rem_access', 'rem_inv_req', 'rem_op', 'retry_exc', 'loc_prot')))


class Soak(HardCase):
    def disturb(self, rng, device):
        clear_rules(device)
        for rule in rng.sample(RULES, 3):
            add_rule(device, f'{rule} --seed {rng.randrange(1 << 32)}')
        for event in rng.choice((['fatal'], ['port-down', 'port-up'], [], [])):
            run('rivet', 'event', device.name, event)

    def test_no_byte_is_wrong(self):
        rng, devices = random.Random(SEED), [self.device(wire) for wire in (False, True)]
        programs = [self.start_traffic('through_failures', device, SEED + number)
                    for number, device in enumerate(devices)]
        for device in devices:
            run('rivet', 'event', device.name, 'fatal')
        for _ in rounds(4):
            for device in devices:
                self.disturb(rng, device)
            time.sleep(1)
            if any(program.poll() is not None for program in programs):
                break

        for program in programs:
            program.terminate()
        totals = [list(map(int, self.assert_ends_well(it).split())) for it in programs]
        self.assertTrue(all(map(all, totals)), totals)
        print('figures: {} requests and {} bytes, with {} reconnections and {} faults'.format(
            *map(sum, zip(*totals)), sum(device.counter('injected') for device in devices)))
