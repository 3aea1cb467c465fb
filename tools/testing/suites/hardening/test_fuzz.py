# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Hostile input, for each way in which it can reach the module."""
import contextlib
import errno
import random
import socket
import struct

from hardening.case import HardCase
from lib import family
from lib.endpoint import ERR, QKEY, RC, RTS, UC, UD, Endpoint, connect
from lib.env import SEED, SOAK_SECONDS, rounds
from lib.family import Family, Refused, put
from lib.memory import KIB
from lib.net import run
from lib.work import FetchAdd, Read, Recv, Send, Write
from wire import roce
from wire.puppet import ETH_P_IP, PUPPET_QPN, RQ_PSN, SQ_PSN, PuppetCase

EDGES = (0, 1, 2, 3, 4, 7, 8, 16, 17, 64, 255, 256, 1 << 16, 1 << 24, 1 << 31, (1 << 32) - 1)


def mutate(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice((0, 0, 1, 1, 4))):
        at = rng.randrange(len(data) + 1)
        kind = rng.randrange(4)
        if kind == 0:
            del data[at:at + rng.choice((1, 4, 1000))]
        elif kind == 1:
            data[at:at] = rng.randbytes(rng.choice((1, 4, 40)))
        else:
            data[at:at + 1] = bytes([rng.choice((0, 0xff, rng.randrange(256)))])
    return bytes(data)


class Rings(HardCase):
    def test_overwritten_while_the_engine_runs(self):
        for wire, case in ((False, 'random_writes_under_a_running_engine'),
                           (True, 'random_writes_under_a_running_engine'),
                           (False, 'random_writes_in_polling_mode')):
            print(self.run_program('scribble', case, self.device(wire),
                                   RIVET_TEST_SECONDS=str(SOAK_SECONDS // 3)))


class Commands(HardCase):
    def test_driver_data(self):
        print(self.run_program('commands', 'random_driver_data', self.device()))


class Netlink(HardCase):
    PLAIN = {errno.EINVAL, errno.ERANGE, errno.ENOENT, errno.EOPNOTSUPP, errno.ENODEV, errno.ESRCH,
             errno.EEXIST, errno.ENOSPC, errno.EBADMSG, errno.EBUSY}
    WORDS = ('', 'send', 'recv', 'reg_mr', 'modify_qp', 'x' * 39, 'x' * 64, '\x1b[2J')

    def attribute(self, rng, depth=0):
        number = rng.choice((rng.choice(EDGES), rng.randrange(22)))
        value = rng.choice((
            lambda: number, lambda: number, lambda: family.u64(number << rng.choice((0, 0, 32))),
            lambda: rng.choice(self.WORDS), lambda: rng.randbytes(rng.choice((0, 3, 16))),
            lambda: [self.attribute(rng, depth + 1) for _ in range(rng.randrange(3 - depth))]))
        return put(rng.randrange(3 if depth else 24), value())

    def request(self, rng, device, qpn):
        """Most are close to one that is right."""
        service = put(1, [put(1, 'name'), put(2, family.u64(1))])
        limit = put(1, [put(1, rng.choice(('max_cq', 'ack_delay', 'name'))),
                        put(2, family.u64(rng.choice(EDGES)))])
        client, op, data = rng.choice((
            (family.UNITS, rng.randrange(2, 5), [put(1, family.u64(rng.randrange(20)))]),
            (family.UNITS, rng.randrange(2, 4), [put(1, family.u64(rng.randrange(20))),
                                                 put(5, [service] * rng.choice((1, 255, 256)))]),
            (family.DEVICES, 1, [put(1, rng.randrange(4))]),
            (family.DEVICES, rng.choice((1, 2)), [put(8, [put(1, 'model'), put(3, [limit])])]),
            (family.DEVICES, 1, [put(10, [put(rng.randrange(8), family.u64(rng.choice(EDGES)))])]),
            (family.FAULTS, 1, [put(2, rng.randrange(10))]),
            (family.FAULTS, 1, [put(2, 2), put(5, rng.randrange(23))]),
            (family.FAULTS, 1, [put(2, 1), put(3, rng.choice(self.WORDS))]),
            (family.FAULTS, 1, [put(2, 4), put(6, family.u64(rng.choice(EDGES)))]),
            (family.FAULTS, 1, [put(2, 7), put(7, family.u64(rng.choice(EDGES)))]),
            (family.FAULTS, rng.choice((2, 2, 3)), []),
            (family.FAULTS, 4, [put(1, rng.randrange(6)), put(2, qpn)][:rng.choice((1, 2))]),
            (rng.randrange(7), rng.randrange(6), None), (rng.choice(EDGES), rng.choice(EDGES), [])))
        attributes = [put(family.CLIENT, client), put(family.OP, op), put(family.DEVICE, device)]
        if data is None:
            return family.DUMP, family.DUMP_FLAGS, mutate(rng, b''.join(attributes))
        data += [self.attribute(rng) for _ in range(rng.choice((0, 0, 1, 3)))]
        data = b''.join(data)
        body = b''.join(attributes) + put(family.DATA, [rng.choice((data, mutate(rng, data)))])
        return family.CHANGE, family.ACK, mutate(rng, body) if rng.random() < 0.1 else body

    def test_requests(self):
        device, rng = self.device(), random.Random(SEED)
        adapter, netlink = self.open(device), self.enter(Family())
        source, target, taken, asked = adapter.filled(100 * KIB), adapter.blank(100 * KIB), 0, 0
        cq = adapter.cq(4096)
        for _ in rounds(5):
            a, b = connect(*(Endpoint(adapter, send_cq=cq, recv_cq=cq) for _ in range(2)))
            for number in range(200):
                if number % 10 == 0:
                    a.post(rng.choice((Read, Write))(target, source))
                asked += 1
                try:
                    list(netlink.ask(*self.request(rng, device.name, a.qpn)))
                    taken += 1
                except Refused as refusal:
                    self.assertIn(refusal.errno, self.PLAIN)
                    self.assertTrue(refusal.strerror, 'a refusal has no reason')
            run('rivet', 'fault', 'clear', device.name)
            a.destroy()
            b.destroy()

        run('rivet', 'event', device.name, 'port-up')
        self.assert_traffic(adapter, adapter)
        self.assertGreater(taken, asked // 10)
        print(f'figures: {asked} requests, of which {taken} were taken')


class OnTheWire(PuppetCase):
    time_limit = HardCase.time_limit

    def setUp(self):
        super().setUp()
        self.rng = random.Random(SEED)

    def drain(self):
        """Whatever the device has said must be well formed."""
        self.socket.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                data, (_, protocol, kind, *_) = self.socket.recvfrom(1 << 16)
                if kind != socket.PACKET_OUTGOING and protocol == ETH_P_IP:
                    roce.parse(data)
        self.socket.setblocking(True)


class Packets(OnTheWire):
    def payload(self, qp, service, spans):
        rng = self.rng
        span = rng.choice(spans)[rng.choice((0, 0, 8, rng.randrange(KIB))):]
        reth = roce.reth(span, rng.choice((0, 8, 256, 600, span.length, rng.choice(EDGES))))
        data = rng.randbytes(rng.choice((0, 8, 88, 256, 256)))
        aeth = roce.aeth(rng.choice((roce.OK, roce.OK, 0x21, 0x60, rng.randrange(256))))
        opcode, body = rng.choice((
            (rng.randrange(6), data), (rng.choice((6, 10, 11)), reth + data),
            (rng.choice((7, 8, 9)), data), (roce.READ, reth), (roce.ACK, aeth),
            (rng.choice((13, 15, 16)), aeth + data), (roce.RESPONSE_MIDDLE, data),
            (roce.ATOMIC_ACK, aeth + bytes(8)), (rng.choice((19, 20)), roce.atomic_eth(span, 1)),
            (rng.choice((0x16, 0x17)), struct.pack('!I', span.rkey) + data),
            (roce.FLUSH, rng.randbytes(4) + reth), (roce.ATOMIC_WRITE, reth + data[:8]),
            (roce.SEND_LAST, b'rivet!\0' + bytes([rng.randrange(8, 13)])),
            (rng.randrange(256), data)))
        if qp.type == UD:
            body = roce.deth(QKEY, PUPPET_QPN) + body
        attr = qp.query() if rng.random() < 0.3 else None
        psn = SQ_PSN + rng.randrange(10) if 13 <= opcode <= 18 else (
            attr.rq_psn if attr else RQ_PSN + rng.randrange(-2, 4))
        # The ICRC masks the fifth byte.
        return mutate(rng, roce.transport(service | opcode, qp.qpn, psn, body,
                                          ack=True)).ljust(5, b'\0')

    def test_they_touch_only_what_their_keys_allow(self):
        adapter, rng = self.adapter, self.rng
        secret, region = adapter.filled(KIB, access=0), adapter.blank(KIB)
        foreign, cq = adapter.filled(KIB, pd=adapter.new_pd()), adapter.cq(4096)
        before, stopped, sent = secret.data + foreign.data, 0, 0
        inbox = adapter.blank(300)
        for _ in rounds(25):
            qps = {self.qp(kind, send_cq=cq, recv_cq=cq, min_rnr_timer=1): service
                   for kind, service in ((RC, 0), (UC, roce.UC_BIT), (UD, 0x60))}
            reliable = next(iter(qps))
            for qp in qps:
                qp.post_all(Recv(inbox) for _ in range(3))
            reliable.post_all([Write(region, region), Read(region, region), Send(region[:8]),
                               FetchAdd(region[:8], region)])
            for _ in range(40):
                qp = rng.choice((reliable, *qps))
                packet = self.packet(self.payload(qp, qps[qp], (region, region, secret, foreign)),
                                     tos=rng.choice((0, 0, roce.CE)))
                self.inject(packet[:20] + mutate(rng, packet[20:]) if rng.random() < 0.05 else
                            packet)
                sent += 1
            stopped += reliable.state == ERR
            for qp in qps:
                qp.destroy()
            adapter.forget()
            self.drain()
        self.assertGreater(stopped, 0, 'no packet got as far as a QP')
        self.assert_data(secret.data + foreign.data, before)
        self.assertEqual(self.qp().state, RTS)
        print(f'figures: {sent} packets')


class Mads(OnTheWire):
    def any_mad(self):
        rng = self.rng
        modifier = rng.choice((rng.choice(EDGES), rng.randrange(18) << 16 | rng.randrange(1 << 16),
                               1 << 16 | rng.randrange(8) << 8 | rng.randrange(8)))
        return mutate(rng, roce.mad(
            rng.choice((4, 6)), rng.choice((1, 1, 1, 2, rng.randrange(256))),
            rng.choice((1, 0x10, 0x11, 0x12, 0x1d, rng.randrange(1 << 16))), modifier,
            rng.randrange(1 << 32), rng.choice((1, 1, 1, 2)), rng.randbytes(rng.choice((0, 192)))))

    def test_the_agents_go_on_answering(self):
        run('rivet', 'ioc', 'add', self.device.name, '--guid', '1',
            *(f'--service=s{number}={number}' for number in range(6)))
        statuses, sent = set(), 0
        for number in rounds(25):
            for _ in range(40):
                self.send_mad(self.any_mad())
                sent += 1
            probe = roce.mad(6, 1, 0x10, 0, 1 << 40 | number)
            self.send_mad(probe)
            while (answer := self.hear()[0].body[8:])[8:16] != probe[8:16]:
                self.assertEqual((len(answer), answer[3] & 0x80), (256, 0x80))
                statuses.add(struct.unpack_from('!H', answer, 4)[0])
            self.assertEqual(answer[4:6] + answer[66:67], b'\0\0\x10')
        self.assertLessEqual({0, 0x04, 0x08, 0x0c, 0x1c, 0x100}, statuses)
        print(f'figures: {sent} MADs')
