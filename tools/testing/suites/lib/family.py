# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""rivet's generic netlink family, and the RDMA core's netlink, spoken without a tool."""
import os
import socket
import struct

NETLINK_GENERIC, NETLINK_RDMA, SOL_NETLINK, CAP_ACK, EXT_ACK = 16, 20, 270, 10, 11
REQUEST, ACK, DUMP_FLAGS, HAS_TLVS = 1, 4, 0x300, 0x200
ERROR, DONE, NESTED = 2, 3, 0x8000

DUMP, CHANGE = 1, 2
CLIENT, OP, DEVICE, DATA = 1, 2, 3, 4
CONNECTIONS, COUNTERS, UNITS, DEVICES, FAULTS, FABRICS, FOREIGN = 1, 2, 3, 4, 5, 6, 32
QPS, FAILURES = 0, 1
UNIT_LIST, CONTROLLERS, ADD, UPDATE, DELETE = range(5)

(QPN, TYPE, PORT, PID, OWNER, IFINDEX, IFNAME, SRC_GID, DST_GID, PEER_QPN, FAILURE, STATE,
 TRANSPORT, SQ_FILL, RQ_FILL, QP_COUNTERS, WAITING_FOR) = range(1, 18)
GUID, SLOT, KERNEL, ID, SERVICES, VENDOR_ID = range(1, 7)


class Refused(OSError):
    """`strerror` is the extended ack, or None."""


def put(kind, value):
    """A number is a u32, a str gets its NUL, and a list of attributes is a nest."""
    if isinstance(value, int):
        value = struct.pack('I', value)
    elif isinstance(value, str):
        value = value.encode() + b'\0'
    elif isinstance(value, list):
        kind, value = kind | NESTED, b''.join(value)
    return struct.pack('HH', 4 + len(value), kind) + value + bytes(-len(value) % 4)


def u64(number):
    return struct.pack('Q', number)


def each(data):
    at = 0
    while at < len(data):
        length, kind = struct.unpack_from('HH', data, at)
        yield kind & ~NESTED, data[at + 4:at + length]
        at += length + -length % 4


def parse(data):
    return dict(each(data))


def number(data):
    return int.from_bytes(data, 'little')


def text(data):
    return data.rstrip(b'\0').decode()


def entries(data):
    return [(text(entry[1]), number(entry[2]))
            for entry in (parse(value) for _, value in each(data))]


class Netlink:
    """A socket in the current namespace, as a context manager."""

    def __init__(self, protocol):
        self.socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)
        self.socket.setsockopt(SOL_NETLINK, CAP_ACK, 1)
        self.socket.setsockopt(SOL_NETLINK, EXT_ACK, 1)
        self.reads = 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def exchange(self, kind, flags, body):
        """Yields each answer's body, and reads no further than it has to."""
        self.socket.send(struct.pack('IHHII', 16 + len(body), kind, REQUEST | flags, 1, 0) + body)
        while True:
            data, at = self.socket.recv(32768), 0
            self.reads += 1
            while at < len(data):
                length, kind, flags = struct.unpack_from('IHH', data, at)
                body, at = data[at + 16:at + length], at + length
                if kind not in (ERROR, DONE):
                    yield body
                    continue
                error = -struct.unpack_from('i', body)[0]
                if not error:
                    return
                tlvs = parse(body[20 if kind == ERROR else 4:]) if flags & HAS_TLVS else {}
                raise Refused(error, text(tlvs[1]) if 1 in tlvs else None)


class Family(Netlink):
    def __init__(self):
        super().__init__(NETLINK_GENERIC)
        self.id = 16
        reply, = self.ask(3, ACK, put(2, 'rivet'))
        self.id = number(reply[1])

    def ask(self, command, flags, *attributes):
        """Yields each answer's attributes."""
        for body in self.exchange(self.id, flags,
                                  struct.pack('BBH', command, 1, 0) + b''.join(attributes)):
            yield parse(body[4:])

    @staticmethod
    def _address(client, op, device):
        return [put(CLIENT, client), put(OP, op), *([put(DEVICE, device)] if device else [])]

    def stream(self, client, op, device=None):
        """Yields each record's device and data."""
        for record in self.ask(DUMP, DUMP_FLAGS, *self._address(client, op, device)):
            assert (number(record[CLIENT]), number(record[OP])) == (client, op)
            yield os.fsdecode(record[DEVICE][:-1]), record[DATA]

    def dump(self, client, op, device=None):
        return [parse(data) for _, data in self.stream(client, op, device)]

    def change(self, client, op, device, *data):
        assert not list(self.ask(CHANGE, ACK, *self._address(client, op, device),
                                 put(DATA, list(data))))
