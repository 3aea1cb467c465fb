# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Rules for the length of a test."""
from lib.case import LinkCase
from lib.family import FAULTS, Family
from lib.net import run
from manage.observe import finding, rivet_json, rivet_only

CLEAR = 3


def add_rule(device, rule):
    return int(run('rivet', 'fault', 'add', device.name, *rule.split()))


def clear_rules(*devices):
    with Family() as family:
        for device in devices:
            family.change(FAULTS, CLEAR, device.name)


@rivet_only
class FaultCase(LinkCase):
    """Rules go on the near end's device, which may be the far end's too."""

    def setUp(self):
        super().setUp()
        self.device = self.near.device
        self.addCleanup(self.clear)

    def clear(self):
        clear_rules(self.near.device, self.far.device)

    def inject(self, rule, at=None):
        """Returns its number. With `at` it is for that endpoint alone."""
        if at:
            return add_rule(at.adapter.device, f'{rule} --qpn {at.qpn}')
        return add_rule(self.device, rule)

    def counts(self):
        """The matches and hits of each of the device's rules."""
        return [(rule['matches'], rule['hits'])
                for rule in rivet_json('fault', 'list', self.device.name)]

    def assert_explains(self, endpoint, words):
        self.assertIn(words, finding(endpoint)['explanation'])
