# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What `rdma -dd resource show` adds."""
import os
import re

import pyverbs.enums as e
from pyverbs.srq import SrqAttr

from lib.endpoint import ERR, RESET, SQD
from lib.net import rdma, run
from lib.process import NOBODY
from lib.work import Recv, Send, Write, post_list
from manage.observe import SharedCase, rdma_json


def details(row):
    return {key.removeprefix('drv_'): value for key, value in row.items()
            if key.startswith('drv_')}


class Details(SharedCase):
    def rows(self, kind):
        return [details(row) for row in
                rdma_json(f'-dd resource show {kind} dev {self.device.name}') if 'pid' in row]

    def qp(self, endpoint):
        row, = rdma_json(f'-dd resource show qp link {self.device.name}/1 lqpn {endpoint.qpn}')
        return details(row)

    def assert_shows(self, row, **expected):
        self.assertEqual({key: row.get(key) for key in expected}, expected)

    def test_healthy_qp(self):
        a, b = self.pair(sq_psn=100, max_send_wr=10, max_recv_wr=20)
        self.assert_delivers(a, b, 10000)
        for _ in range(3):
            a.expect(1)
        self.assertEqual(self.qp(a), dict(
            transport='direct', mode='doorbell', sq_fill=0, sq_depth=10, rq_fill=3, rq_depth=20,
            sq_psn=103, rq_psn=100, waiting_for='nothing'))

    def test_qp_that_waits_for_a_receive(self):
        a, b = self.pair()
        sends = a.post_all(Send(a.filled(8)) for _ in range(5))
        self.assert_shows(self.qp(a), waiting_for='receive', refusal='no_receive', sq_fill=5)
        b.post_all(Recv(b.blank(8)) for _ in sends)
        self.assert_done(*sends)
        self.assert_shows(self.qp(a), waiting_for='nothing', refusal=None, sq_fill=0)

    def test_qp_that_waits_for_an_answer(self):
        a, b = self.pair(timeout=0)
        b.destroy()
        a.post(Send(a.filled(8)))
        self.assert_shows(self.qp(a), waiting_for='answer', refusal='no_qp', refusal_detail=b.qpn)

    def test_qp_that_is_paused(self):
        a, _ = self.pair()
        a.move_to(SQD)
        self.assert_shows(self.qp(a), waiting_for='nothing')
        a.post(Send(a.filled(8)))
        self.assert_shows(self.qp(a), waiting_for='rts', sq_fill=1)

    def test_error_is_told_at_both_ends_until_a_reset(self):
        a, b = self.pair()
        self.assert_status(a.post(Write(a.filled(80), b.blank(64))), e.IBV_WC_REM_ACCESS_ERR)
        a.move_to(ERR)
        for endpoint in (a, b):
            self.assert_shows(self.qp(endpoint), error='past_region_end', error_in='target',
                              error_detail=16)
        a.move_to(RESET)
        self.assert_shows(self.qp(a), error=None)

    def test_cq(self):
        cq = self.near.cq(3, self.near.channel())
        a, b = self.pair(near=dict(send_cq=cq))
        source, target = a.filled(8), b.blank(8)
        a.post_all(Write(source, target) for _ in range(2))
        cq.req_notify(solicited_only=True)
        self.assertIn(dict(fill=2, depth=3, armed='solicited'), self.rows('cq'))
        a.post_all(Write(source, target) for _ in range(2))
        self.assertIn(dict(fill=3, depth=3, armed='solicited', error='cq_overrun'),
                      self.rows('cq'))

    def test_srq(self):
        if os.uname().release.startswith('6.1.'):
            self.skipTest("Linux 6.1 has no hook for an SRQ's details")
        srq = self.near.srq(max_wr=9)
        post_list(srq.post_recv, [Recv(self.near.blank(8)) for _ in range(4)])
        srq.modify(SrqAttr(srq_limit=2), e.IBV_SRQ_LIMIT)
        self.assertEqual(self.rows('srq'), [dict(fill=4, depth=9, limit=2)])

    def test_region(self):
        self.near.blank(8, access=e.IBV_ACCESS_REMOTE_READ)
        self.assertEqual(self.rows('mr'), [dict(kind='pinned', access='-r--')])

    def test_plain_output_names_them_too(self):
        a, _ = self.pair()
        a.post(Send(a.filled(8)))
        self.assertIn('drv_waiting_for receive', rdma('-dd resource show qp'))

    def test_no_key_or_address_is_shown(self):
        a, b = self.pair()
        source, target = a.filled(8), b.blank(8)
        self.assert_status(a.post(Write(source, target.but(addr=0))), e.IBV_WC_REM_ACCESS_ERR)
        shown = run('setpriv', f'--reuid={NOBODY}', 'sh', '-ec', '''
            for kind in qp cq mr; do rdma -dd resource show $kind; done
            rdma statistic show mr; rivet why; rivet why --json''')
        self.assertIn('outside_region', shown)
        numbers = {int(word, base) for base, pattern in ((10, r'\d+'), (16, r'[0-9a-f]+'))
                   for word in re.findall(pattern, shown)}
        secrets = {source.lkey, target.rkey, source.addr, target.addr, target.addr % 2**32,
                   -target.addr % 2**32}
        self.assertEqual(numbers & secrets, set())

    def test_the_core_names_the_protocol(self):
        row, = rdma_json(f'-d dev show {self.device.name}')
        if 'protocol' not in row:
            self.skipTest('this rdma tool does not print it')
        self.assertEqual(row['protocol'], 'roce')
