# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A device reports its model, and enforces it with that adapter's errno."""
import errno

import pyverbs.enums as e
from pyverbs.device import DM, AllocDmAttr
from pyverbs.srq import SrqAttr

from kernel.consumer import Consumer
from lib import native
from lib.endpoint import RC, RTR, RTS, UC, UD, XRC_SEND, Endpoint, connect
from lib.env import KERNEL, ULONG_MAX
from lib.memory import LOCAL_WRITE, ON_DEMAND, PAGE
from lib.net import Device, gid_of, neighbour
from lib.paging import OnDemand
from lib.windows import window
from lib.work import CompareSwap, FetchAdd, Read, Recv, Send, Write, post_list
from lib.xrc import open_domain
from manage.modelled import MODELS, MODEST, ModelCase, listed

VENDOR_ID = 0x027276
FLUSH_GLOBAL, ATOMIC_WRITE = 1 << 38, 1 << 40
WITH_ATOMIC_WRITE = 1 << 12
SAME_NAME = ('max_qp', 'max_qp_wr', 'max_sge', 'max_sge_rd', 'max_cq', 'max_cqe', 'max_mr',
             'max_pd', 'max_qp_rd_atom', 'max_qp_init_rd_atom', 'max_mw', 'max_ah', 'max_srq',
             'max_mcast_grp', 'max_mcast_qp_attach')


class Reported(ModelCase):
    def test_each_model_is_reported_by_both_queries_under_rivets_vendor_id(self):
        for model in ('rivet', *MODELS):
            adapter, limits = self.like(model), listed()[model]['limits']
            extended = adapter.context.query_device_ex()
            for attr in (adapter.limits(), extended.orig_attr):
                flags = attr.device_cap_flags
                reported = {name: getattr(attr, name) for name in SAME_NAME} | dict(
                    atomic_cap=attr.atomic_caps, ack_delay=attr.local_ca_ack_delay,
                    xrc=bool(flags & e.IBV_DEVICE_XRC),
                    srq_resize=bool(flags & e.IBV_DEVICE_SRQ_RESIZE),
                    odp=bool(extended.odp_caps.general_caps & e.IBV_ODP_SUPPORT),
                    max_dm_size=extended.max_dm_size, max_msg_sz=adapter.port().max_msg_sz)
                self.assertEqual(reported, {name: limits[name] for name in reported}, model)
                self.assertEqual(attr.vendor_id, VENDOR_ID)
                self.assertEqual(bool(flags & e.IBV_DEVICE_MEM_WINDOW), limits['max_mw'] > 0)
                self.assertEqual(attr.max_srq_wr, limits['max_srq'] and limits['max_srq_wr'])
            if model != 'rivet':
                self.assertFalse(extended.device_cap_flags_ex & (FLUSH_GLOBAL | ATOMIC_WRITE))


class Sizes(ModelCase):
    def assert_limit(self, create, limit, code=errno.EINVAL):
        create(limit)
        with self.assert_errno(code):
            create(limit + 1)

    def test_220_inline_bytes_32_reads_or_an_srq_are_refused_where_there_are_fewer(self):
        wishes = dict(inline=(lambda: self.endpoint(max_inline_data=220), errno.EINVAL),
                      reads=(lambda: self.pair(max_rd_atomic=32, max_dest_rd_atomic=32),
                             errno.EINVAL),
                      srq=(lambda: self.near.srq(), errno.EOPNOTSUPP))
        for model, refused in (('rivet', ''), ('connectx', 'reads'), ('bnxt', 'inline'),
                               ('e810', 'inline reads srq'), ('portable', 'inline reads srq')):
            self.like(model)
            for name, (wish, code) in wishes.items():
                with self.subTest(model=model, wish=name):
                    if name in refused.split():
                        with self.assert_errno(code):
                            wish()
                    else:
                        wish()

    def test_qp_sizes(self):
        for model in MODELS:
            self.like(model)
            limits = listed()[model]['limits']
            for cap, name in (('max_send_wr', 'max_qp_wr'), ('max_recv_wr', 'max_qp_wr'),
                              ('max_send_sge', 'max_sge'), ('max_recv_sge', 'max_sge'),
                              ('max_inline_data', 'max_inline_data')):
                with self.subTest(model=model, cap=cap):
                    self.assert_limit(lambda n: self.endpoint(**{cap: n}).destroy(), limits[name])

    def test_inline_room_is_not_rounded_up(self):
        self.like('e810')
        for asked in (0, 65, 101):
            a, b = self.pair(max_inline_data=asked, max_send_sge=6)
            self.assertEqual((a.cap.max_inline_data, a.query().cap.max_inline_data),
                             (asked, asked))
            self.assert_delivers(a, b, asked, inline=True)

    def test_an_extended_qp_needs_no_inline_room(self):
        self.like(max_inline_data=0)
        a, b = self.pair(max_inline_data=0, send_ops=e.IBV_QP_EX_WITH_SEND)
        self.assertEqual(a.cap.max_inline_data, 0)
        self.assert_delivers(a, b)

    def test_receive_sizes_are_ignored_with_an_srq(self):
        srq = self.like('bnxt').srq()
        self.assertEqual(self.endpoint(srq=srq, max_recv_wr=9999, max_recv_sge=9).cap.max_recv_wr,
                         0)

    def test_posts_that_are_too_large_get_the_adapters_errno(self):
        for model, of_send, of_recv in (('connectx', errno.ENOMEM, errno.EINVAL),
                                        ('e810', errno.EINVAL, errno.EINVAL),
                                        ('bnxt', errno.ENOMEM, errno.ENOMEM)):
            self.like(model)
            a, _ = self.pair(send_ops=e.IBV_QP_EX_WITH_SEND)
            byte, large = a.filled(1), a.filled(a.cap.max_inline_data + 1)
            self.assert_refused(a, Send([byte] * 3), of_send)
            self.assert_refused(a, Send(large, inline=True), of_send)
            self.assert_refused(a, Recv([byte] * 3), of_recv)
            a.qp.wr_start()
            a.qp.wr_send()
            a.qp.wr_set_inline_data(large.addr, large.length)
            with self.assert_errno(of_send):
                a.qp.wr_complete()
        with self.assert_errno(errno.ENOMEM):
            post_list(self.near.srq().post_recv, [Recv([byte] * 2)])

    def test_a_read_may_have_fewer_entries_than_a_write(self):
        self.like(max_sge_rd=1, send_errno='E2BIG')
        a, b = self.pair()
        halves, remote = [a.blank(4), a.blank(4)], b.blank(8)
        self.assert_refused(a, Read(halves, remote), errno.E2BIG)
        self.assert_done(a.post(Read(halves[0], remote)), a.post(Write(halves, remote)))

    def test_read_depths(self):
        self.like(max_qp_rd_atom=3, max_qp_init_rd_atom=5)
        self.assert_limit(lambda n: self.pair(max_dest_rd_atomic=n), 3)
        self.assert_limit(lambda n: self.pair(max_rd_atomic=n), 5)

    def test_bnxt_lowers_too_deep_a_read_queue_without_an_error(self):
        self.like('bnxt')
        a, _ = self.pair(max_rd_atomic=128)
        self.assertEqual((a.state, a.query().max_rd_atomic), (RTS, 126))
        b = self.endpoint(max_dest_rd_atomic=127)
        b.aim_at(a)
        with self.assert_errno(errno.EINVAL):
            b.bring_up(RTR)

    def test_message_size(self):
        self.like(max_msg_sz=5000)
        a, b = self.pair()
        self.assert_delivers(a, b, 5000)
        self.assert_status(a.post(Send(a.filled(5001))), e.IBV_WC_LOC_LEN_ERR)

    def test_cq_size(self):
        adapter = self.like(max_cqe=63)
        self.assert_limit(adapter.cq, 63)
        self.assert_limit(adapter.cq(1).resize, 63)

    def test_srq_sizes(self):
        adapter = self.like(max_srq_wr=40, max_srq_sge=3, max_qp_wr=8, max_sge=1)
        self.assert_limit(lambda n: adapter.srq(max_wr=n), 40)
        self.assert_limit(lambda n: adapter.srq(max_sge=n), 3)
        srq = adapter.srq()
        self.assert_limit(lambda n: srq.modify(SrqAttr(max_wr=n), e.IBV_SRQ_MAX_WR), 40)

    def test_device_memory(self):
        """Where the device reports none, pyverbs does not even ask for it."""
        adapter = self.like('connectx')
        self.assert_limit(lambda n: adapter.keep(DM(adapter.context, AllocDmAttr(length=n))),
                          131072)


class Counts(ModelCase):
    def assert_counted(self, create, most, code):
        made = [create() for _ in range(most)]
        with self.assert_errno(code):
            create()
        made.pop().close()
        create()

    def test_a_program_gets_exactly_as_many_objects_as_are_reported(self):
        for model, code in (('connectx', errno.ENOMEM), ('e810', errno.EOVERFLOW)):
            adapter = self.like(model, max_pd=3, max_cq=3, max_qp=2, max_ah=2, max_srq=2, max_mw=2,
                                max_mr=2)
            cq = adapter.cq()
            self.assert_counted(adapter.new_pd, 2, code)
            self.assert_counted(adapter.cq, 2, code)
            self.assert_counted(lambda: self.endpoint(send_cq=cq, recv_cq=cq).qp, 2, code)
            self.assert_counted(lambda: adapter.ah(adapter.gid), 2, code)
            self.assert_counted(adapter.srq, 2, code)
            self.assert_counted(lambda: window(adapter), 2, code)
            adapter.blank(8), adapter.blank(8)
            with self.assert_errno(errno.ENOMEM):
                adapter.blank(8)

    def attach(self, endpoint, group, attach=True):
        native.attach_mcast(endpoint.qp, gid_of(f'239.1.1.{group}'), 0, attach)

    def test_multicast_groups_and_their_members(self):
        self.like(max_mcast_grp=2, max_mcast_qp_attach=2)
        a, b, c = (self.endpoint(UD) for _ in range(3))
        for member in ((a, 1), (b, 1), (a, 2)):
            self.attach(*member)
        for beyond in ((c, 1), (c, 3)):
            with self.assert_errno(errno.ENOMEM):
                self.attach(*beyond)
        self.attach(b, 1, attach=False)
        with self.assert_errno(errno.ENOMEM):
            self.attach(c, 3)
        self.attach(a, 1, attach=False)
        self.attach(c, 3)
        for member in ((a, 2), (c, 3)):
            self.attach(*member, attach=False)

    def test_bnxt_has_no_multicast(self):
        self.like('bnxt')
        with self.assert_errno(errno.EOPNOTSUPP):
            self.attach(self.endpoint(UD), 1)


class Features(ModelCase):
    def test_qp_types(self):
        self.like('connectx')
        for qp_type in (RC, UC, UD):
            self.assert_delivers(*self.pair(qp_type))
        self.endpoint(XRC_SEND), open_domain(self.near)
        for model, code in (('e810', errno.EOPNOTSUPP), ('bnxt', errno.EINVAL)):
            self.like(model)
            for qp_type in (RC, UD):
                self.assert_delivers(*self.pair(qp_type))
            for qp_type in (UC, XRC_SEND):
                with self.assert_errno(code):
                    self.endpoint(qp_type)
            with self.assert_errno(errno.EOPNOTSUPP):
                open_domain(self.near)
        self.like(ud=0)
        with self.assert_errno(errno.EOPNOTSUPP):
            self.endpoint(UD)

    def test_atomics_are_refused_at_the_post(self):
        self.like('connectx')
        a, b = self.pair()
        self.assert_done(a.post(FetchAdd(a.blank(8), b.blank(8))))
        with self.assert_errno(errno.EOPNOTSUPP):
            self.endpoint(send_ops=WITH_ATOMIC_WRITE)
        self.like('e810')
        a, b = self.pair()
        for kind in (FetchAdd, CompareSwap):
            self.assert_refused(a, kind(a.blank(8), b.blank(8)), errno.EINVAL)
        with self.assert_errno(errno.EOPNOTSUPP):
            self.endpoint(send_ops=e.IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)

    def test_a_peers_atomics_are_refused_too(self):
        self.like('e810')
        other = self.open(self.enter(Device(address=neighbour(self.device.ip))))
        a, b = connect(Endpoint(other, **MODEST), self.endpoint())
        target = b.blank(8)
        self.assert_status(a.post(FetchAdd(a.blank(8), target)), e.IBV_WC_REM_INV_REQ_ERR)
        self.assert_blank(target)

    def test_an_srq_that_cannot_be_resized_still_takes_a_limit(self):
        srq = self.like('connectx').srq(max_wr=16)
        with self.assert_errno(errno.EINVAL):
            srq.modify(SrqAttr(max_wr=32), e.IBV_SRQ_MAX_WR)
        srq.modify(SrqAttr(srq_limit=4), e.IBV_SRQ_LIMIT)
        self.assertEqual((srq.query().max_wr, srq.query().srq_limit), (16, 4))

    def test_windows(self):
        adapter = self.like(mw_type2=0)
        window(adapter, e.IBV_MW_TYPE_1)
        with self.assert_errno(errno.EOPNOTSUPP):
            window(adapter, e.IBV_MW_TYPE_2)
        adapter = self.like('bnxt')
        with self.assert_errno(errno.EOPNOTSUPP):
            window(adapter, e.IBV_MW_TYPE_1)

    def test_paging(self):
        def implicit():
            native.dereg_mr(native.reg_mr(self.near.pd, 0, ULONG_MAX, 0, LOCAL_WRITE | ON_DEMAND))

        self.like('connectx').blank(PAGE, kind=OnDemand)
        implicit()
        self.like(odp_implicit=0).blank(PAGE, kind=OnDemand)
        with self.assert_errno(errno.EOPNOTSUPP):
            implicit()
        adapter = self.like('e810')
        # The RDMA core refuses this itself, for any driver.
        with self.assert_errno(errno.EOPNOTSUPP if KERNEL >= (6, 2) else errno.EINVAL):
            adapter.blank(PAGE, kind=OnDemand)


class KernelConsumers(ModelCase):
    def run_case(self, case):
        with Consumer(self.device, case):
            pass

    def test_rdma_cm_connects_them_under_each_model(self):
        for model in MODELS:
            self.give(model)
            self.run_case('transfers_by_cm')

    def test_they_are_told_the_limits_that_they_meet(self):
        """The case allocates a region of as many pages as ib_device.attrs says, and one more."""
        self.give('bnxt')
        self.run_case('bad_registrations')

    def test_they_meet_the_model(self):
        for limits, case, call in ((dict(max_sge=1), 'transfers_by_hand', 'create_qp'),
                                   (dict(atomic_cap=0), 'atomics', 'post')):
            self.give(**limits)
            with self.assertRaisesRegex(AssertionError, f'FAILED.*{call}.*-(EINVAL|22)'):
                self.run_case(case)
