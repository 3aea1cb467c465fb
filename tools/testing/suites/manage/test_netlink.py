# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The generic netlink family and its clients, without the tool."""
import collections
import contextlib
import ctypes
import errno
import os
import pathlib
import socket
import subprocess

import pyverbs.enums as e

from harness.guest.netns import Namespace
from lib import family as f
from lib.endpoint import Endpoint
from lib.env import scaled, wait_for
from lib.family import Family, Refused, number, put, text, u64
from lib.kmod import module
from lib.net import CommandError, Device, rdma, run, unique_name
from lib.process import Child, become_nobody
from lib.work import Write
from manage.observe import BIN, DeviceCase, link_counters

CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET = 0x10000000, 0x20000000, 0x40000000


def unshare(flags):
    assert ctypes.CDLL(None).unshare(flags) == 0


def qp_numbers(op=f.QPS, device=None):
    with Family() as family:
        return {number(qp[f.QPN]) for qp in family.dump(f.CONNECTIONS, op, device)}


class FamilyCase(DeviceCase):
    def setUp(self):
        super().setUp()
        self.family = self.enter(Family())

    @contextlib.contextmanager
    def assert_refusal(self, code, words):
        with self.assertRaises(Refused) as caught:
            yield
        self.assertEqual(errno.errorcode[caught.exception.errno], errno.errorcode[code])
        self.assertIn(words, caught.exception.strerror)

    def in_child(self, body):
        with Child(lambda ready: body()) as child:
            self.assertEqual(child.exit_code(), 0)

    def failed_pair(self):
        a, b = self.pair()
        self.assert_status(a.post(Write(a.filled(9), b.blank(8))), e.IBV_WC_REM_ACCESS_ERR)
        return {a.qpn, b.qpn}


class Records(FamilyCase):
    def qps(self):
        return {number(qp[f.QPN]): qp
                for qp in self.family.dump(f.CONNECTIONS, f.QPS, self.device.name)}

    def test_a_connection_has_its_whole_record(self):
        a, b = self.pair()
        self.assert_delivers(a, b, 100)
        self.assert_delivers(b, a, 30)
        a.expect(1)
        qp = self.qps()[a.qpn]
        self.assertEqual(
            [number(qp[kind]) for kind in (f.TYPE, f.STATE, f.PID, f.PORT, f.IFINDEX, f.PEER_QPN,
                                           f.SQ_FILL, f.RQ_FILL)],
            [e.IBV_QPT_RC, e.IBV_QPS_RTS, os.getpid(), 1,
             socket.if_nametoindex(self.device.netdev), b.qpn, 0, 1])
        self.assertEqual([text(qp[kind]) for kind in (f.OWNER, f.IFNAME, f.TRANSPORT)], [
            pathlib.Path('/proc/self/comm').read_text().strip(), self.device.netdev, 'direct'])
        self.assertEqual((qp[f.SRC_GID], qp[f.DST_GID]), (self.near.gid.packed,) * 2)
        self.assertEqual(dict(f.entries(qp[f.QP_COUNTERS])), dict(
            tx_requests=1, tx_bytes=100, rx_requests=1, rx_bytes=30, retries=0, lost=0, errors=0))

    def test_a_qp_without_a_path_has_no_addresses(self):
        qpn = Endpoint(self.near).qpn
        self.assertEqual(set(self.qps()[qpn]) & {f.SRC_GID, f.DST_GID, f.PEER_QPN}, set())

    def test_a_kernel_qp_has_a_module_and_no_pid(self):
        self.assertEqual(text(self.qps()[1][f.OWNER]), 'ib_core')
        self.assertNotIn(f.PID, self.qps()[1])

    def test_counters_of_every_device(self):
        others = [self.enter(Device()).name for _ in range(2)]
        self.assert_delivers(*self.pair())
        ports = {name: dict(f.entries(f.parse(data)[2]))
                 for name, data in self.family.stream(f.COUNTERS, 0)}
        self.assertEqual(list(ports), [self.device.name, *others])
        self.assertEqual(ports[self.device.name], link_counters(self.device))

    def test_the_largest_controllers_fit(self):
        services = [(f'{n:039}', n) for n in range(255)]
        for guid in (1, 2, 3):
            self.family.change(f.UNITS, f.ADD, self.device.name, put(f.GUID, u64(guid)), put(
                f.SERVICES, [put(1, [put(1, name), put(2, u64(n))]) for name, n in services]))
        # A new socket, since the kernel sizes its messages by earlier reads.
        with Family() as family:
            self.assertEqual([f.entries(ioc[f.SERVICES]) for ioc in
                              family.dump(f.UNITS, f.CONTROLLERS)], [services] * 3)


class Resuming(FamilyCase):
    def test_ten_thousand_qps_while_others_come_and_go(self):
        churn = self.enter(subprocess.Popen([BIN / 'churn', self.device.name, str(scaled(10000))],
                                            stdin=subprocess.PIPE, stdout=subprocess.PIPE))

        def replaced():
            os.write(churn.stdin.fileno(), b'\n')
            return int(churn.stdout.readline())

        lasting = set(map(int, churn.stdout.readline().split()))
        self.assertEqual(len(lasting), scaled(10000))
        seen, before = collections.Counter(), replaced()
        for _, data in self.family.stream(f.CONNECTIONS, f.QPS):
            kind, qpn = next(f.each(data))
            self.assertEqual(kind, f.QPN)
            seen[number(qpn)] += 1
        self.assertGreater(replaced(), before + 1)
        self.assertGreater(self.family.reads, 10)
        self.assertEqual(lasting - set(seen), set())
        self.assertEqual(set(seen.values()), {1})

    def test_a_device_can_go_in_the_middle(self):
        later = self.enter(Device())
        for _ in range(400):
            Endpoint(self.near, send_cq=(cq := self.near.cq(1)), recv_cq=cq)
        for name in (self.device.name, None):
            stream = self.enter(Family()).stream(f.CONNECTIONS, f.QPS, name)
            self.assertEqual(next(stream)[0], self.device.name)
            if name:
                named = stream
        self.device.delete()
        self.assertEqual(list(stream)[-1][0], later.name)
        with self.assert_refusal(errno.ENODEV, 'No rivet device'):
            list(named)


class Namespaces(FamilyCase):
    def test_a_pid_namespace_sees_its_own_qps_by_its_own_pids(self):
        def first_process():
            self.assertEqual((qp_numbers(), qp_numbers(f.FAILURES)), (set(), set()))
            self.near = self.far = self.open(self.device)
            own = self.failed_pair()
            self.assertEqual((qp_numbers(), qp_numbers(f.FAILURES)), (own, own))
            self.assertEqual({number(qp[f.PID]) for qp in Family().dump(f.CONNECTIONS, f.QPS)},
                             {1})

        def make_namespace():
            unshare(CLONE_NEWPID)
            self.in_child(first_process)

        self.failed_pair()
        self.in_child(make_namespace)
        pids = [number(qp[f.PID]) for qp in self.family.dump(f.CONNECTIONS, f.FAILURES)]
        self.assertEqual(pids[:2], [os.getpid()] * 2)
        self.assertGreater(pids[2], os.getpid())

    def test_a_network_namespace_sees_only_its_own_qps(self):
        outside = self.failed_pair()
        with self.enter(Namespace()).entered():
            self.assertEqual((qp_numbers(), qp_numbers(f.FAILURES)), (set(), set()))
            inside = Endpoint(self.near).qpn
            qp, = self.enter(Family()).dump(f.CONNECTIONS, f.QPS)
        self.assertEqual(number(qp[f.QPN]), inside)
        self.assertNotIn(f.IFINDEX, qp)
        self.assertEqual(qp_numbers(), {1, inside, *outside})

    def test_in_exclusive_mode_a_device_shows_in_one_namespace(self):
        def set_mode(mode):
            # The core refuses while an earlier test's namespace is still dying.
            with contextlib.suppress(CommandError):
                return rdma(f'system set netns {mode}') == ''

        def devices(family):
            return [name for name, _ in family.stream(f.UNITS, f.UNIT_LIST)]

        wait_for(lambda: set_mode('exclusive'), 'exclusive mode')
        self.addCleanup(wait_for, lambda: set_mode('shared'), 'shared mode')
        namespace = self.enter(Namespace())
        with namespace.entered():
            inner = self.enter(Family())
        self.assertEqual((devices(self.family), devices(inner)), ([self.device.name], []))
        with self.assert_refusal(errno.ENODEV, 'No rivet device'):
            inner.change(f.UNITS, f.ADD, self.device.name, put(f.GUID, u64(1)))
        with self.assert_refusal(errno.ENODEV, 'No rivet device'):
            inner.dump(f.COUNTERS, 0, self.device.name)


class Requests(FamilyCase):
    def add(self, *data):
        self.family.change(f.UNITS, f.ADD, self.device.name, *data)

    def test_changes_need_the_hosts_net_admin_and_dumps_nothing(self):
        def try_both():
            self.family = Family()
            self.assertEqual(len(self.family.dump(f.COUNTERS, 0)), 1)
            with self.assert_refusal(errno.EPERM, 'CAP_NET_ADMIN'):
                self.add(put(f.GUID, u64(1)))

        self.in_child(lambda: (become_nobody(0), try_both()))
        self.in_child(lambda: (unshare(CLONE_NEWUSER | CLONE_NEWNET), try_both()))
        self.assertEqual(self.family.dump(f.UNITS, f.CONTROLLERS), [])

    def test_a_misaddressed_request_is_told_why(self):
        family, name = self.family, self.device.name
        for code, words, request in (
                (errno.ENOENT, 'No such client', lambda: family.dump(9, 0)),
                (errno.ENOENT, 'No such client', lambda: family.change(2**32 - 1, 0, name)),
                (errno.EOPNOTSUPP, 'no such operation', lambda: family.dump(f.COUNTERS, 1)),
                (errno.EOPNOTSUPP, 'not a dump', lambda: family.dump(f.UNITS, f.ADD)),
                (errno.EOPNOTSUPP, 'not a change', lambda: family.change(f.COUNTERS, 0, name)),
                (errno.ENODEV, 'No rivet device', lambda: family.dump(f.COUNTERS, 0, 'absent')),
                (errno.EINVAL, 'name a device', lambda: family.change(f.UNITS, f.ADD, None)),
                (errno.EINVAL, 'name a client', lambda: list(family.ask(f.DUMP, f.DUMP_FLAGS))),
                (errno.EINVAL, 'NLM_F_DUMP', lambda: list(family.ask(f.DUMP, f.ACK))),
                (errno.EINVAL, 'takes no data', lambda: list(family.ask(
                    f.DUMP, f.DUMP_FLAGS, put(f.CLIENT, 1), put(f.OP, 0), put(f.DATA, []))))):
            with self.subTest(words), self.assert_refusal(code, words):
                request()

    def test_a_bad_controller_is_told_why_and_changes_nothing(self):
        guid, service = put(f.GUID, u64(1)), put(1, [put(1, 'a'), put(2, u64(1))])
        for code, words, data in (
                (errno.EINVAL, 'GUID is missing', []),
                (errno.EBADMSG, 'cannot be 0', [put(f.GUID, u64(0))]),
                (errno.EINVAL, 'attribute length', [put(f.GUID, b'1')]),
                (errno.EINVAL, 'Unknown attribute', [guid, put(99, 1)]),
                (errno.EBADMSG, '63 bytes', [guid, put(f.ID, 'x' * 64)]),
                (errno.EBADMSG, '63 bytes', [guid, put(f.ID, 'x' * 5000)]),
                (errno.EBADMSG, 'too large', [guid, put(f.VENDOR_ID, 1 << 24)]),
                (errno.EINVAL, 'name and an id', [guid, put(f.SERVICES, [put(1, [])])]),
                (errno.EBADMSG, '39 bytes',
                 [guid, put(f.SERVICES, [put(1, [put(1, 'x' * 40), put(2, u64(1))])])]),
                (errno.EBADMSG, '255 services', [guid, put(f.SERVICES, [service] * 256)])):
            with self.subTest(words), self.assert_refusal(code, words):
                self.add(*data)
        unit, = self.family.dump(f.UNITS, f.UNIT_LIST)
        self.assertEqual([number(unit[kind]) for kind in (1, 2, 3)], [0, 16, 0])


class ForeignClient(FamilyCase):
    def test_a_module_adds_and_removes_its_table(self):
        step = self.enter(module('rivet_api')) / 'run'
        name = self.device.name
        step.write_text('add_client')
        with self.assertRaises(FileExistsError):
            step.write_text('add_client')

        with self.assert_refusal(errno.EINVAL, 'How many?'):
            self.family.change(f.FOREIGN, 1, name)
        self.family.change(f.FOREIGN, 1, name, put(1, 3000))
        self.assertEqual([number(record[1]) for record in self.family.dump(f.FOREIGN, 0)],
                         list(range(3000)))

        stream = self.family.stream(f.FOREIGN, 0)
        next(stream)
        step.write_text('remove_client')
        with self.assert_refusal(errno.ENOENT, 'No such client'):
            list(stream)
        with self.assertRaises(FileNotFoundError):
            step.write_text('remove_client')

    def test_it_may_do_so_while_an_operation_of_rivets_makes_a_device(self):
        (self.enter(module('rivet_api')) / 'run').write_text('follow_devices')
        self.addCleanup(run, 'rivet', 'down')
        run('rivet', 'up', '--name', unique_name('like'), '--like', 'portable')
        self.assertEqual(self.family.dump(f.FOREIGN, 0), [])
        run('rivet', 'down')
        with self.assert_refusal(errno.ENOENT, 'No such client'):
            self.family.dump(f.FOREIGN, 0)
