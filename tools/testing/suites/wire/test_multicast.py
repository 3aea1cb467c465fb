# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""UD multicast, on one host and across a cable."""
import errno
import pathlib

from pyverbs.pyverbs_error import PyverbsRDMAError

from harness.guest import pair
from lib import native
from lib.endpoint import QKEY, RC, UD, Endpoint
from lib.env import wait_for
from lib.net import Device, gid_of, ip, neighbour
from lib.work import Send
from wire.traffic import CableCase

MULTICAST_QPN = 0xffffff


class Groups(CableCase):
    group = '239.1.2.3'

    def member(self, adapter, group=None):
        qp = Endpoint(adapter, UD)
        qp.bring_up()
        self.attach(qp, group)
        return qp

    def attach(self, qp, group=None, lid=0):
        gid = gid_of(group or self.group)
        native.attach_mcast(qp.qp, gid, lid)
        qp.leave = lambda: native.attach_mcast(qp.qp, gid, lid, attach=False)
        self.addCleanup(self.leave_quietly, qp.leave)

    @staticmethod
    def leave_quietly(leave):
        try:
            leave()
        except PyverbsRDMAError as error:
            if error.error_code not in (errno.EINVAL, errno.EIO):
                raise

    def assert_reaches(self, sender, members, others=()):
        recvs = [(qp.expect(100), qp.expect(100)) for qp in (*members, *others)]
        sender.route = (sender.adapter.ah(self.group), MULTICAST_QPN, QKEY)
        send = sender.post(Send(sender.filled(100)))
        self.assert_done(send)
        for recv, _ in recvs[:len(members)]:
            self.assert_received(recv, send)
        self.assert_empty(*(qp.recv_cq for qp in (*members, *others)))


class Ipv4(Groups):
    def test_each_attached_qp_gets_one_copy(self):
        second = self.open(self.enter(Device(address=neighbour(self.cable.far.ip))))
        members = [self.member(adapter) for adapter in
                   (self.near, self.near, second, self.far, self.far)]
        gone, elsewhere = self.member(self.far), self.member(self.far, '239.1.2.4')
        gone.leave()
        self.assert_reaches(members[0], members, (gone, elsewhere))

    def test_sender_need_not_be_a_member(self):
        sender = Endpoint(self.far, UD)
        sender.bring_up()
        self.assert_reaches(sender, [self.member(self.near), self.member(self.far)], [sender])

    def test_second_attachment_brings_no_second_copy(self):
        qp = self.member(self.far)
        self.attach(qp, lid=0xc001)
        self.assert_reaches(self.member(self.near, '239.9.9.9'), [qp])

    def test_netdev_joins_the_group_and_leaves_it(self):
        def joined():
            return self.group in ip(f'maddress show dev {self.cable.near.netdev}')

        qp = self.member(self.near)
        self.assertTrue(joined())
        qp.leave()
        self.assertFalse(joined())

    def test_netdev_can_go_while_a_qp_is_attached(self):
        self.member(self.near)
        ip(f'link delete {self.cable.near.netdev}')
        wait_for(lambda: not self.cable.near.exists(), 'the device to go')
        self.assertNotIn('030201EF', pathlib.Path('/proc/net/igmp').read_text())

    def test_refusals(self):
        with self.assert_errno(errno.EINVAL):
            self.attach(Endpoint(self.near, RC))
        with self.assert_errno(errno.EINVAL):
            self.member(self.near, self.cable.far.ip)
        for _ in range(self.near.limits().max_mcast_qp_attach):
            self.member(self.near)
        with self.assert_errno(errno.ENOMEM):
            self.member(self.near)

    def test_mckey_joins_through_rdma_cm(self):
        near, far = self.cable.near, self.cable.far
        server, _ = pair.run(
            ['mckey', '-m', self.group, '-b', near.ip],
            self.cable.namespace.command('mckey', '-s', '-m', self.group, '-b', far.ip),
            lambda: self.group in ip(f'maddress show dev {near.netdev}'))
        self.assertIn('data transfers complete', server)
        self.assertEqual(near.counter('rx_wire_requests'), 10)


class Ipv6(Groups):
    group = 'ff0e::1234'

    def test_each_attached_qp_gets_one_copy(self):
        near = self.open(self.cable.near, address=self.cable.near_ipv6)
        members = [self.member(adapter) for adapter in (near, near, self.far, self.far)]
        self.assert_reaches(members[0], members, [self.member(self.far, 'ff0e::1235')])
