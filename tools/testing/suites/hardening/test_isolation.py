# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What one user cannot do to another, or to the machine."""
import ctypes
import errno
import mmap
import os
import pathlib
import signal
import socket
import struct
import unittest

import pyverbs.enums as e
from pyverbs.pyverbs_error import PyverbsError

from hardening.case import HardCase
from lib import native, reasons
from lib.adapter import Adapter
from lib.case import poll
from lib.cgroup import new_cgroup
from lib.endpoint import QKEY, RTS, SQD, UD, Endpoint, connect
from lib.env import DEADLINE, DEBUG_KERNEL, wait_for
from lib.memory import BLANK, KIB, MIB, PAGE
from lib.process import Child, become_nobody
from lib.work import FetchAdd, Read, Recv, Send, Write
from wire import roce
from wire.puppet import ETH_P_IP, PUPPET_QPN, RQ_PSN, SQ_PSN, PuppetCase

GSI_QKEY = 0x80010000
GET_CONTEXT, ABI_VERSION = 0, 1


def rings():
    """The contents of each ring that this process has mapped."""
    for line in pathlib.Path('/proc/self/maps').read_text().splitlines():
        if '/uverbs' in line:
            start, end = (int(it, 16) for it in line.split()[0].split('-'))
            yield ctypes.string_at(start, end - start)


class TwoUsers(HardCase):
    """The victim is this process. The other user knows all its numbers, keys and addresses."""

    wire = False

    def setUp(self):
        super().setUp()
        self.shared = self.device(self.wire)
        self.victim = self.open(self.shared)
        self.a, self.b = connect(Endpoint(self.victim), Endpoint(self.victim))

    def as_another_user(self, body):
        def run(ready):
            become_nobody(memlock=8 * MIB)
            body(Adapter(self.shared), ready)

        return self.enter(Child(run))

    def attack(self, body):
        self.assertEqual(self.as_another_user(lambda own, _: body(own)).exit_code(), 0)
        self.assertEqual((self.a.state, self.b.state), (RTS, RTS))
        self.assert_no_events(self.victim)

    def test_a_key_is_worthless_outside_its_domain(self):
        secret = self.victim.filled(64)
        before = secret.data

        def body(own):
            mine = own.blank(64)
            for request, status in ((Write(mine, secret), e.IBV_WC_REM_ACCESS_ERR),
                                    (Read(mine, secret), e.IBV_WC_REM_ACCESS_ERR),
                                    (FetchAdd(mine[:8], secret), e.IBV_WC_REM_ACCESS_ERR),
                                    (Write(secret, mine), e.IBV_WC_LOC_PROT_ERR),
                                    (Read(secret, mine), e.IBV_WC_LOC_PROT_ERR)):
                self.assert_status(connect(Endpoint(own), Endpoint(own))[0].post(request), status)
            self.assert_blank(mine)

        self.attack(body)
        self.assertEqual(secret.data, before)

    def test_a_third_qp_cannot_take_part_in_a_connection(self):
        recv = self.b.expect(8)

        def body(own):
            intruder = Endpoint(own, timeout=12, retry_cnt=1)
            # A packet does not name its sender's QP, so on the wire the PSN is the guard.
            intruder.attrs['sq_psn'] = self.a.attrs['sq_psn'] ^ self.wire << 22
            intruder.aim_at(self.b)
            intruder.bring_up()
            self.assert_status(intruder.post(Send(own.filled(8))), e.IBV_WC_RETRY_EXC_ERR)

        self.attack(body)
        self.assert_empty(self.b.recv_cq, self.a.send_cq)
        self.assert_received(recv, self.a.post(Send(self.a.filled(8))))

    def test_datagrams_need_the_qkey_and_cannot_reach_the_management_qp(self):
        target = Endpoint(self.victim, UD, qkey=QKEY + 1)
        target.bring_up()
        target.expect(8)

        def body(own):
            sender = Endpoint(own, UD)
            sender.aim_at(target)
            sender.bring_up()
            self.assert_done(sender.post(Send([], qkey=QKEY)),
                             sender.post(Send(own.blank(256), qpn=1, qkey=GSI_QKEY)))

        self.attack(body)
        self.assertEqual(self.shared.counter('drop_bad_qkey'), 2)
        self.assert_empty(target.recv_cq)

    def test_no_offset_maps_another_contexts_ring(self):
        def body(own):
            fd = native.IbvContext.from_address(native.pointer(own.context)).cmd_fd
            for pages in range(1, 6):
                for offset in range(32):
                    with self.assertRaises(OSError):
                        mmap.mmap(fd, pages * PAGE, offset=offset * PAGE)

        self.attack(body)

    def test_greedy_qps_starve_nobody(self):
        workers, depth = os.cpu_count(), 2000

        def greedy(own, ready):
            source, target = own.filled(2 * MIB), own.blank(2 * MIB)
            senders = [connect(Endpoint(own, max_send_wr=depth, max_send_sge=1), Endpoint(own))[0]
                       for _ in range(2 * workers)]
            write = Write(source, target, signaled=False)
            for sender in senders:
                sender.move_to(SQD)
                write.endpoint = sender
                request = write.build()
                for _ in range(depth):
                    sender.qp.post_send(request)
            for sender in senders:
                sender.move_to(RTS)
            ready()
            signal.pause()

        # Most of a long message is left to the workers that those QPs keep busy.
        recv, message = self.b.expect(3 * MIB), Send(self.a.filled(3 * MIB))
        self.as_another_user(greedy).wait_until_ready()
        self.assert_done(self.a.post(message))
        # A worker that stayed with its queue would have emptied it by now.
        self.assertLess(self.shared.counter('tx_write_requests'), workers * depth)
        self.assert_received(recv, message)


class TwoUsersOnTheWire(TwoUsers):
    wire = True


class Keys(HardCase):
    def test_no_bit_of_a_key_follows_from_the_last_one(self):
        adapter, keys = self.open(self.device()), []
        for _ in range(400):
            region = adapter.blank(1)
            keys.append(region.rkey)
            region.deregister()
        # A fair bit is outside these bounds once in 10^23 runs.
        for name, values in (('key', keys), ('xor', [a ^ b for a, b in zip(keys, keys[1:])]),
                             ('difference', [a - b for a, b in zip(keys, keys[1:])])):
            for bit in range(32):
                self.assertIn(sum(value >> bit & 1 for value in values), range(100, 300),
                              f'bit {bit} of the {name}')


def open_by_write(device):
    """A context from the GET_CONTEXT command, where libibverbs would use the ioctl."""
    node, = (it.parent.name for it in pathlib.Path('/sys/class/infiniband_verbs').glob('*/ibdev')
             if it.read_text().strip() == device.name)
    command, response = struct.Struct('IHHQ IIQ'), ctypes.create_string_buffer(32)
    file = open(f'/dev/infiniband/{node}', 'r+b', buffering=0)
    os.write(file.fileno(), command.pack(GET_CONTEXT, command.size // 4, len(response) // 4,
                                         ctypes.addressof(response), ABI_VERSION, 0, 0))
    return file


class Cgroups(HardCase):
    def within(self, cgroup, device, body):
        def run(ready):
            (cgroup / 'cgroup.procs').write_text(str(os.getpid()))
            body(Adapter(device))

        self.assertEqual(self.enter(Child(run)).exit_code(), 0)

    def count_until_refused(self, make, code):
        made = []
        with self.assert_errno(code):
            while len(made) < 100:
                made.append(make())
        return made

    def within_rdma_limit(self, device, limit, body):
        cgroup = self.enter(new_cgroup('rdma'))
        (cgroup / 'rdma.max').write_text(f'{device.name} {limit}')
        # The kernel frees a cgroup that has a limit, and uses it when the device goes.
        self.addCleanup((cgroup / 'rdma.max').write_text,
                        f'{device.name} hca_handle=max hca_object=max')
        self.within(cgroup, device, body)
        wait_for(lambda: f'{device.name} hca_handle=0 hca_object=0'
                 in (cgroup / 'rdma.current').read_text(), 'the charges to end')

    def test_the_rdma_cgroup_bounds_contexts(self):
        device = self.device()

        def body(own):
            with open_by_write(device), self.assertRaises(OSError) as caught:
                open_by_write(device)
            self.assertEqual(caught.exception.errno, errno.EAGAIN)
            open_by_write(device).close()

        self.within_rdma_limit(device, 'hca_handle=2', body)

    @unittest.skipIf(DEBUG_KERNEL, "the core's ioctl leaks the task that the cgroup refuses")
    def test_the_rdma_cgroup_bounds_contexts_of_libibverbs(self):
        device = self.device()

        def body(own):
            with self.assertRaises(PyverbsError):
                Adapter(device)

        self.within_rdma_limit(device, 'hca_handle=1', body)

    def test_the_rdma_cgroup_bounds_objects(self):
        def body(own):
            cq = own.cq()
            for make in (lambda: Endpoint(own, send_cq=cq, recv_cq=cq).qp, own.srq, own.cq):
                made = self.count_until_refused(make, errno.EAGAIN)
                self.assertEqual(len(made), 10 - 2)
                for it in made:
                    it.close()

        self.within_rdma_limit(self.device(), 'hca_object=10', body)

    def test_the_memory_cgroup_refuses_rings_and_kills_nobody(self):
        device, cgroup = self.device(), self.enter(new_cgroup('memory'))
        (cgroup / 'memory.max').write_text(str(64 * MIB))

        def body(own):
            # So that no worker can free on its behalf what a refused call has left.
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
            for make in (lambda: own.cq(1 << 18), lambda: own.srq(1 << 15, 32),
                         lambda: Endpoint(own, max_send_wr=1 << 15, max_send_sge=32).qp):
                made = self.count_until_refused(make, errno.ENOMEM)
                self.assertLess(int((cgroup / 'memory.current').read_text()), 62 * MIB)
                self.assertIn(len(made), (1, 2, 3))
                for it in made:
                    it.close()
            self.assert_traffic(own, own)

        self.within(cgroup, device, body)
        self.assertIn('oom_kill 0', (cgroup / 'memory.events').read_text())


def soil_free_pages():
    with mmap.mmap(-1, 32 * MIB, mmap.MAP_PRIVATE) as pages:
        pages.write(b'\xdb' * len(pages))


class UninitialisedBytes(PuppetCase):
    """The debug kernel fills new stack variables and slab objects with patterns too."""

    def setUp(self):
        super().setUp()
        soil_free_pages()

    def test_a_new_ring_holds_only_its_slots_words(self):
        for size in (1, 3000):
            self.adapter.cq(size)
            self.adapter.srq(size)
            Endpoint(self.adapter, max_send_wr=size, max_recv_wr=size)
        for ring in rings():
            words = [word for word, in struct.iter_unpack('Q', ring) if word > 1]
            self.assertEqual([word for word, last in zip(words, [-1, *words])
                              if word not in (3, last + 4)], [])

    def test_a_completion_holds_only_its_fields(self):
        qp = self.qp(UD)
        inbox = qp.blank(48)
        good, bad = qp.post_all([Recv(inbox), Recv(inbox.but(lkey=1))])
        send = qp.post(Send([]))
        self.assert_done(send)
        for _ in range(2):
            self.say(qp, roce.UD_SEND, 0, roce.deth(QKEY, 77) + b'12345')
        completions = []
        wait_for(lambda: completions.extend(poll(qp.recv_cq)) or len(completions) == 2, 'both')

        everything = b''.join(rings())
        for request, fields in ((good, (0, 128, 0, 45, 77, 1, 10)),
                                (bad, (4, 128, reasons.UNKNOWN_REGION, 0, 0, 0, 0)),
                                (send, (0, 0, 0, 0, 0, 0, 0))):
            status, opcode, reason, length, source, flags, sl = fields
            self.assertIn(struct.pack('=Q8I2H4B', request.wr_id, status, opcode, reason, length, 0,
                                      qp.qpn, source, flags, 0, 0, sl, 0, 1, 0), everything)
        self.assertEqual((inbox.data[:20], inbox.data[40:]), (bytes(20), b'12345' + BLANK * 3))

    def raw_packets(self, count):
        self.socket.settimeout(DEADLINE)
        packets = []
        while len(packets) < count:
            data, (_, protocol, kind, *_) = self.socket.recvfrom(1 << 16)
            if kind != socket.PACKET_OUTGOING and protocol == ETH_P_IP and roce.parse(data):
                packets.append(data[28:-4])
        return packets

    def test_every_byte_of_a_packet_is_accounted_for(self):
        qp, datagram = self.qp(), self.qp(UD)
        data, word = qp.filled(KIB), qp.blank(8)
        qp.post_all([Send(data[:1]), Write(data[:258], data), Read(data[:3], data),
                     FetchAdd(word, data, add=5)])
        datagram.post(Send(data[:2]))
        self.say(qp, roce.READ, RQ_PSN, roce.reth(data[:3]))
        self.say(qp, roce.FETCH_ADD, RQ_PSN + 1, roce.atomic_eth(word, 1))
        self.say(qp, roce.SEND_ONLY, RQ_PSN + 2, tos=roce.CE)

        expected = [
            (roce.SEND_ONLY, SQ_PSN, data.data[:1]),
            (roce.WRITE_FIRST, SQ_PSN + 1, roce.reth(data, 258) + data.data[:256]),
            (roce.WRITE_LAST, SQ_PSN + 2, data.data[256:258]),
            (roce.READ, SQ_PSN + 3, roce.reth(data, 3)),
            (roce.FETCH_ADD, SQ_PSN + 4, roce.atomic_eth(data, 5)),
            (roce.UD_SEND, SQ_PSN, roce.deth(QKEY, datagram.qpn) + data.data[:2]),
            (roce.RESPONSE_ONLY, RQ_PSN, roce.aeth(msn=1) + data.data[:3]),
            (roce.ATOMIC_ACK, RQ_PSN + 1, roce.aeth(msn=2) + BLANK * 8),
            (roce.ACK, RQ_PSN + 2, roce.aeth(roce.RNR | 14, 2)), (roce.CNP, 0, bytes(16))]

        def without_flags(packet):
            """Those for migration, congestion and an answer."""
            return bytes(byte & {1: 0xbf, 4: 0xbf, 8: 0x7f}.get(at, 0xff)
                         for at, byte in enumerate(packet))

        self.assertCountEqual(map(without_flags, self.raw_packets(len(expected))),
                              [roce.transport(opcode, PUPPET_QPN, psn, body)
                               for opcode, psn, body in expected])
