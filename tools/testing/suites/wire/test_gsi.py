# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Anyone can send to QP 1, and the core's MAD layer trusts the adapter."""
import json
import pathlib

from faults.case import add_rule
from lib.env import wait_for
from lib.net import run, tc
from manage.observe import rivet_json
from wire import roce
from wire.puppet import PuppetCase, Rig


def get(tid):
    """A request that the performance agent answers."""
    return roce.mad(4, 1, 1, 0, tid)


class Gsi(PuppetCase):
    def get_rig(self):
        return self.enter(Rig())

    def assert_dropped(self, datagrams):
        with self.assert_counts(drop_malformed=len(datagrams)):
            for datagram in datagrams:
                self.send_mad(datagram)
        self.send_mad(get(1))
        self.assertEqual(self.hear()[0].body[16:24], get(1)[8:16])

    def test_long_datagrams_use_up_no_receives(self):
        count = int(pathlib.Path('/sys/module/ib_core/parameters/recv_queue_size').read_text()) + 1
        self.assert_dropped([get(2) + b'x'] * count)

    def test_short_datagrams_get_no_answer(self):
        """It would be made up from the rest of an earlier MAD."""
        self.assert_dropped([get(2)[:length] for length in (0, 4, 24, 255)])

    def test_mads_that_the_core_would_discard_are_counted(self):
        self.assert_dropped([b'\2' + get(2)[1:], roce.mad(0x81, 1, 0x15, 0, 2),
                             roce.mad(7, 1, 0x10, 0, 2, version=2)])

    def test_a_stalled_netdev_does_not_hold_up_removal(self):
        def handed_over():
            queue, = json.loads(run('tc', '-j', '-s', 'qdisc', 'show', 'dev', self.rig.netdev))
            return queue['packets'] + queue['qlen']

        tc(f'qdisc add dev {self.rig.netdev} root tbf rate 80bit burst 1000 limit 10000000')
        self.addCleanup(tc, f'qdisc delete dev {self.rig.netdev} root')
        # Other QPs wait at 512 KiB. Each part fits the receive queue.
        for asked in range(200, 1400, 200):
            for tid in range(200):
                self.send_mad(get(tid))
            wait_for(lambda: handed_over() >= asked, f'{asked} answers')
        self.device.delete()
        self.assertFalse(self.device.exists())

    def hits(self):
        return rivet_json('fault', 'list', self.device.name)[0]['hits']

    def test_a_delay_does_not_add_up_over_a_flood(self):
        add_rule(self.device, 'delay --time 1s --qpn 1')
        for tid in range(60):
            self.send_mad(get(tid))
        self.hear(40)
        self.assertIn(self.hits(), range(1, 30))
        self.device.delete()
        self.assertFalse(self.device.exists())

    def test_its_address_handles_meet_no_rule(self):
        add_rule(self.device, 'fail create_ah')
        self.send_mad(get(1))
        self.assertEqual(self.hear()[0].body[16:24], get(1)[8:16])
        self.assertEqual(self.hits(), 0)
