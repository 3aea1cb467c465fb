# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`rivet event`."""
import pyverbs.enums as e

from faults.case import FaultCase
from lib.endpoint import ERR, RESET, RTS, Endpoint
from lib.net import SYS_NET, run
from lib.work import Send
from manage.observe import rivet, rivet_json


class Events(FaultCase):
    def raise_event(self, *words):
        run('rivet', 'event', self.device.name, *map(str, words))

    def test_a_port_that_is_down_carries_nothing_until_it_is_up(self):
        doomed, patient = self.pair(timeout=12, retry_cnt=1), self.pair(timeout=20)
        self.addCleanup(self.raise_event, 'port-up')
        self.raise_event('port-down')
        self.assert_event(self.near, e.IBV_EVENT_PORT_ERR)
        self.assertEqual(self.near.port().state, e.IBV_PORT_DOWN)
        fix = f'rivet fabric link {self.device.name} up'
        if self.device.netdev:
            fix = f'rivet event {self.device.name} port-up'
            self.assertEqual((SYS_NET / self.device.netdev / 'carrier').read_text(), '1\n')
        self.assertIn(f"'{fix}'", rivet('doctor', self.device.name).stdout)

        doomed[0].expect(8)
        self.assert_status(doomed[1].post(Send([])), e.IBV_WC_RETRY_EXC_ERR)
        recv, send = patient[1].expect(8), patient[0].post(Send(patient[0].filled(8)))
        self.assert_empty(recv.cq)

        self.raise_event('port-up')
        self.assert_event(self.near, e.IBV_EVENT_PORT_ACTIVE)
        self.assert_received(recv, send)
        self.assertFalse(rivet_json('show', self.device.name)[0]['unplugged'])

    def test_fatal_stops_every_qp_and_the_device_then_takes_new_work(self):
        (a, _), unused = self.pair(), Endpoint(self.near)
        recv, send = a.expect(8), a.post(Send([]))
        self.raise_event('fatal')
        self.assert_event(self.near, e.IBV_EVENT_DEVICE_FATAL)
        self.assert_flushed(recv, send)
        self.assertEqual((a.state, unused.state), (ERR, RESET))
        self.assert_explains(a, "the failure was injected with 'rivet event'")
        self.assert_traffic(self.near, self.far)

    def test_qp_error_stops_one_qp(self):
        a, b = self.pair()
        recv = a.expect(8)
        self.raise_event('qp-error', '--qpn', a.qpn)
        self.assert_event(self.near, e.IBV_EVENT_QP_FATAL, a.qp)
        self.assert_flushed(recv)
        self.assertEqual((a.state, b.state), (ERR, RTS))

        for qpn, words in ((a.qpn, 'in error already'), (1, 'never recover'), (2, 'no QP')):
            done = rivet('event', self.device.name, 'qp-error', '--qpn', qpn)
            self.assertEqual(done.returncode, 1)
            self.assertIn(words, done.stderr)
