# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The markers of lib/engine.py, on which every check that nothing happens relies."""
import pyverbs.enums as e

from lib import engine
from lib.case import poll
from lib.memory import MIB
from lib.work import Send, Write
from manage.observe import DeviceCase


class Markers(DeviceCase):
    def setUp(self):
        super().setUp()
        self.device.set_direct('on')

    def test_catching_up_finishes_what_a_post_has_left_to_the_worker(self):
        a, b = self.pair()
        source, target = a.filled(4 * MIB), b.blank(4 * MIB)
        writes = a.post_all(Write(source, target) for _ in range(16))
        engine.catch_up()
        self.assertEqual([(wc.wr_id, wc.status) for wc in poll(a.send_cq, 16)],
                         [(write.wr_id, e.IBV_WC_SUCCESS) for write in writes])

    def test_only_a_send_without_a_receive_waits_for_one(self):
        a, b = self.pair()
        send = a.post(Send([]))
        self.assertEqual((engine.waiting_for(a), engine.waiting_for(b)), ('receive', None))
        b.expect(0)
        self.assert_done(send)
        self.assertIsNone(engine.waiting_for(a))
