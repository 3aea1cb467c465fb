# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Base classes for behaviour tests."""
import contextlib
import errno
import functools
import os
import unittest

import pyverbs.enums as e
from pyverbs.cq import cqe_status_to_str
from pyverbs.pyverbs_error import PyverbsRDMAError

from lib.adapter import Adapter
from lib.endpoint import RC, UD, Endpoint, connect, introduce
from lib.engine import settle, waiting_for
from lib.env import wait_for
from lib.link import Link
from lib.memory import BLANK, data_of
from lib.work import Atomic, Read, Send, Write


def poll(cq, limit=1):
    return cq.poll(limit)[1]


def next_completion(cq, **patience):
    return wait_for(lambda: poll(cq), 'a completion', **patience)[0]


class Case(unittest.TestCase):
    """Assertions about completions, data, states and events."""

    def enter(self, manager):
        """Enter a context manager until the test ends."""
        value = manager.__enter__()
        self.addCleanup(manager.__exit__, None, None, None)
        return value

    def adopt(self, adapter):
        """Close an adapter at the end, and look for stray writes then."""
        self.addCleanup(self._assert_guards_intact, adapter)
        return self.enter(adapter)

    def open(self, device, **options):
        return self.adopt(Adapter(device, **options))

    def _assert_guards_intact(self, adapter):
        self.assertTrue(all(r.guards_intact() for r in adapter.regions),
                        'bytes beside a region changed')

    def assert_data(self, actual, expected):
        self.assertEqual(len(actual), len(expected), 'length')
        if actual != expected:
            first = next(offset for offset, (x, y)
                         in enumerate(zip(actual, expected)) if x != y)
            self.fail(f'data differs from byte {first} of {len(actual)}')

    def assert_blank(self, *spans):
        data = data_of(spans)
        self.assert_data(data, BLANK * len(data))

    def assert_status(self, request, status):
        """The next completion of the request's CQ is its own."""
        wc = next_completion(request.cq)
        self.assertEqual(
            (hex(wc.wr_id), cqe_status_to_str(wc.status), wc.qp_num),
            (hex(request.wr_id), cqe_status_to_str(status),
             request.endpoint.qpn))
        return wc

    def assert_done(self, *requests):
        """Requests of a send queue succeed, in this order."""
        for request in requests:
            wc = self.assert_status(request, e.IBV_WC_SUCCESS)
            self.assertEqual(wc.opcode, request.wc_opcode, 'opcode')
            if isinstance(request, (Read, Atomic)):
                self.assertEqual(wc.byte_len, request.length, 'byte_len')

    def assert_flushed(self, *requests):
        for request in requests:
            self.assert_status(request, e.IBV_WC_WR_FLUSH_ERR)

    def assert_received(self, recv, sent, data=None):
        """A receive completes with a send, or a write with immediate.

        `data` is the message, if the sender's memory has changed since.
        """
        wc = self.assert_status(recv, e.IBV_WC_SUCCESS)
        header = recv.endpoint.header_size
        written = isinstance(sent, Write)
        self.assertEqual(wc.opcode, e.IBV_WC_RECV_RDMA_WITH_IMM if written
                         else e.IBV_WC_RECV, 'opcode')
        self.assertEqual(wc.byte_len, header + sent.length, 'byte_len')
        self.assertEqual(bool(wc.wc_flags & e.IBV_WC_WITH_IMM),
                         sent.imm is not None, 'IBV_WC_WITH_IMM')
        if sent.imm is not None:
            self.assertEqual(wc.imm_data, sent.imm, 'imm_data')
        if recv.endpoint.type == UD:
            self.assertTrue(wc.wc_flags & e.IBV_WC_GRH, 'IBV_WC_GRH')
            self.assertEqual(wc.src_qp, sent.endpoint.qpn, 'src_qp')
        if data is None:
            data = b'' if written else data_of(sent.spans)
        self.assert_data(data_of(recv.spans)[header:],
                         data.ljust(recv.length - header, BLANK))
        return wc

    def assert_delivers(self, a, b, size=100, **options):
        recv = b.expect(size)
        send = a.post(Send(a.filled(size), **options))
        self.assert_done(send)
        return self.assert_received(recv, send)

    def assert_traffic(self, near, far):
        """RC and UD carry messages both ways between two adapters."""
        for qp_type, size in ((RC, 10000), (UD, 200)):
            mtu = min(near.port().active_mtu, far.port().active_mtu)
            a, b = connect(Endpoint(near, qp_type, path_mtu=mtu),
                           Endpoint(far, qp_type, path_mtu=mtu))
            self.assert_delivers(a, b, size)
            self.assert_delivers(b, a, size)

    def assert_empty(self, *cqs):
        """No completion is there, even once the engine has caught up."""
        settle()
        for cq in cqs:
            self.assertEqual([(hex(wc.wr_id), cqe_status_to_str(wc.status))
                              for wc in poll(cq, 8)], [])

    def assert_waits_for_receive(self, endpoint):
        """The peer has refused its message for want of a receive, and nothing has completed."""
        # rxe does not report what a QP waits for.
        if endpoint.adapter.device.driver == 'rivet':
            wait_for(lambda: waiting_for(endpoint) == 'receive', 'the RNR NAK')
        self.assert_empty(endpoint.send_cq)

    def assert_state(self, endpoint, state):
        wait_for(lambda: endpoint.state == state, f'QP state {state!r}')

    def assert_event(self, adapter, kind, about=None):
        wait_for(lambda: adapter.take_event(kind, about), f'event {kind!r}')

    def assert_no_events(self, *adapters):
        settle()
        for adapter in adapters:
            self.assertEqual(adapter.events(), [])

    @contextlib.contextmanager
    def assert_errno(self, code):
        with self.assertRaises(PyverbsRDMAError) as caught:
            yield caught
        self.assertEqual(os.strerror(caught.exception.error_code),
                         os.strerror(code))

    def assert_refused(self, endpoint, request, code=errno.EINVAL):
        """Posting fails at once, and bad_wr names the request."""
        with self.assert_errno(code) as caught:
            endpoint.post(request)
        self.assertEqual(caught.exception.bad_wr_id, request.wr_id)


@functools.cache
def _shared_link():
    link = Link().__enter__()
    unittest.addModuleCleanup(_shared_link.cache_clear)
    unittest.addModuleCleanup(link.__exit__, None, None, None)
    return link


class LinkCase(Case):
    """A test with fresh contexts, `near` and `far`, on the file's one link."""

    qp_type = RC
    polling = False

    def setUp(self):
        self.link = _shared_link()
        self.near = self.adopt(self.link.open_near(polling=self.polling))
        self.far = self.adopt(self.link.open_far(polling=self.polling))

    def endpoints(self, qp_type=None, near=None, far=None, **both):
        """Two QPs in RESET that know each other, with Endpoint's options."""
        qp_type = qp_type or self.qp_type
        return introduce(Endpoint(self.near, qp_type, **both | (near or {})),
                         Endpoint(self.far, qp_type, **both | (far or {})))

    def pair(self, qp_type=None, **options):
        """Two QPs in RTS."""
        a, b = self.endpoints(qp_type, **options)
        a.bring_up()
        b.bring_up()
        return a, b
