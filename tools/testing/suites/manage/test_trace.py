# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Tracepoints."""
import pathlib
import re

import pyverbs.enums as e

from lib.work import Send
from manage.observe import SharedCase

TRACING = pathlib.Path('/sys/kernel/tracing')


class Tracepoints(SharedCase):
    def setUp(self):
        super().setUp()
        (TRACING / 'trace').write_text('')
        (TRACING / 'events/rivet/enable').write_text('1')
        self.addCleanup((TRACING / 'events/rivet/enable').write_text, '0')

    def events(self, endpoint):
        return [f'{name} {rest}' for name, rest in re.findall(
            rf' rivet_(\w+): dev={self.device.name} qpn={endpoint.qpn} (.*)',
            (TRACING / 'trace').read_text())]

    def test_a_message_from_post_to_completion(self):
        a, b = self.pair(sq_psn=7)
        recv, send = b.expect(20), a.post(Send(a.filled(10)))
        self.assert_done(send)
        self.assertEqual(self.events(a), [
            'state from=RESET to=INIT', 'state from=INIT to=RTR', 'state from=RTR to=RTS',
            f'post op=send wr_id={send.wr_id:#x} length=10',
            f'verdict dest_qpn={b.qpn} psn=7 length=10 verdict=done reason=none',
            f'completion wr_id={send.wr_id:#x} opcode=0 status=0 length=10'])
        self.assertEqual(self.events(b)[3:], [
            f'post op=recv wr_id={recv.wr_id:#x} length=20',
            f'completion wr_id={recv.wr_id:#x} opcode=128 status=0 length=10'])

    def test_a_retry_and_the_error_after_it(self):
        a, b = self.pair(sq_psn=7, rnr_retry=1, min_rnr_timer=1)
        send = a.post(Send(a.filled(10)))
        self.assert_status(send, e.IBV_WC_RNR_RETRY_EXC_ERR)
        refused = f'verdict dest_qpn={b.qpn} psn=7 length=10 verdict=not_ready reason=no_receive'
        self.assertEqual(self.events(a)[4:], [
            refused, 'retry psn=7 reason=no_receive', refused, 'state from=RTS to=ERR',
            f'completion wr_id={send.wr_id:#x} opcode=0 status=13 length=0'])
