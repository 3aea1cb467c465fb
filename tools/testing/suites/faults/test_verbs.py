# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The action `fail`."""
import errno
import ipaddress
import os
import re

import pyverbs.enums as e
from pyverbs.device import DM, AllocDmAttr, Context
from pyverbs.mr import MW
from pyverbs.srq import SrqAttr
from pyverbs.wr import SGE
from pyverbs.xrcd import XRCD, XRCDInitAttr

from faults.case import FaultCase
from lib import native
from lib.endpoint import ERR, INIT, RESET, UD, Endpoint
from lib.memory import ALL_ACCESS, ON_DEMAND
from lib.net import rdma, run
from lib.work import Recv, Write, post_list

GROUP = ipaddress.IPv6Address('ff0e::1234')


class Verbs(FaultCase):
    def calls(self):
        near = self.near
        cq, srq, qp, datagram = near.cq(), near.srq(), Endpoint(near), Endpoint(near, UD)
        region, lazy = near.blank(64), near.blank(64, access=ALL_ACCESS | ON_DEMAND)
        datagram.bring_up()
        a, b = self.pair()
        return dict(
            open_device=lambda: Context(name=self.device.name).close(),
            alloc_pd=near.new_pd,
            reg_mr=lambda: near.blank(64),
            rereg_mr=lambda: native.rereg_mr(region.mr, e.IBV_REREG_MR_CHANGE_ACCESS,
                                             access=ALL_ACCESS),
            advise_mr=lambda: near.pd.advise_mr(0, 0, [SGE(lazy.addr, 64, lazy.lkey)]),
            alloc_mw=lambda: MW(near.pd, e.IBV_MW_TYPE_1).close(),
            alloc_dm=lambda: DM(near.context, AllocDmAttr(64)).close(),
            create_ah=lambda: near.ah(self.far.gid),
            create_cq=near.cq,
            resize_cq=lambda: cq.resize(1000),
            create_srq=near.srq,
            modify_srq=lambda: srq.modify(SrqAttr(max_wr=100), e.IBV_SRQ_MAX_WR),
            query_srq=srq.query,
            open_xrcd=lambda: XRCD(near.context, XRCDInitAttr(
                e.IBV_XRCD_INIT_ATTR_FD | e.IBV_XRCD_INIT_ATTR_OFLAGS, os.O_CREAT, -1)).close(),
            create_qp=lambda: Endpoint(near, send_cq=cq, recv_cq=cq),
            modify_qp=lambda: qp.bring_up(INIT),
            query_qp=qp.query,
            attach_mcast=lambda: (native.attach_mcast(datagram.qp, GROUP),
                                  native.attach_mcast(datagram.qp, GROUP, attach=False)),
            post_send=lambda: a.post(Write(a.filled(8), b.blank(8))),
            post_recv=lambda: a.expect(8),
            post_srq_recv=lambda: post_list(srq.post_recv, [Recv(region)]))

    def test_each_verb_of_the_help_fails_once_and_then_works(self):
        calls = self.calls()
        # The suite `run` makes a connect fail.
        named = re.search(r'^VERB:(.*?) connect ', run('rivet', 'fault', 'add', '--help'),
                          re.S | re.M)
        self.assertEqual(named[1].split(), list(calls))
        for verb, call in calls.items():
            with self.subTest(verb):
                self.inject(f'fail {verb} --errno EREMOTEIO --times 1')
                with self.assertRaises(Exception) as caught:
                    call()
                # For these pyverbs keeps no errno.
                if verb not in ('open_device', 'modify_srq', 'query_srq'):
                    self.assertEqual(caught.exception.error_code, errno.EREMOTEIO)
                call()
        self.assertEqual(self.counts(), [(1, 1)] * len(calls))

    def test_the_default_is_enomem(self):
        self.inject(f'fail reg_mr --after 1 --pid {os.getpid()}')
        self.near.blank(8)
        with self.assert_errno(errno.ENOMEM):
            self.near.blank(8)

    def test_a_teardown_and_an_observer_are_spared(self):
        a, _ = self.pair()
        for verb in ('modify_qp', 'query_qp'):
            self.inject(f'fail {verb}', a)
        self.assertIn(f'lqpn {a.qpn} ', rdma(f'resource show qp link {self.device.name}/1'))
        a.move_to(ERR)
        a.move_to(RESET)
        with self.assert_errno(errno.ENOMEM):
            a.bring_up()
        Endpoint(self.near).bring_up(INIT)
        a.destroy()
