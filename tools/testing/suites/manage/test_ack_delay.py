# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The setting of local_ca_ack_delay."""
from lib import family
from lib.net import run
from manage.observe import DeviceCase, rivet, rivet_json

SET, ACK_DELAY = 1, 7


class AckDelay(DeviceCase):
    def reported(self):
        return (self.near.limits().local_ca_ack_delay,
                rivet_json('show', self.device.name)[0]['ack_delay'])

    def test_the_default_is_that_of_connectx(self):
        self.assertEqual(self.reported(), (16, 16))

    def test_it_changes_while_the_device_is_in_use(self):
        a, b = self.pair()
        for value in (0, 31):
            run('rivet', 'set', self.device.name, 'ack-delay', str(value))
            self.assertEqual(self.reported(), (value, value))
            self.assert_delivers(a, b)

    def test_a_bad_value_is_refused(self):
        for value in (['32'], ['x'], []):
            done = rivet('set', self.device.name, 'ack-delay', *value)
            self.assertEqual(done.returncode, 2)
            self.assertIn('ack-delay must be a number from 0 to 31', done.stderr)
        with family.Family() as netlink, self.assertRaises(family.Refused) as caught:
            netlink.change(family.DEVICES, SET, self.device.name, family.put(ACK_DELAY, 32))
        self.assertTrue(caught.exception.strerror)
        self.assertEqual(self.reported(), (16, 16))
