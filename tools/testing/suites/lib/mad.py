# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Management datagrams of a test's own making, through libibumad."""
import ctypes
import itertools
import struct
from typing import NamedTuple

from lib.env import DEADLINE

LID_ROUTED, DIRECTED, PERFORMANCE, DEVICE = 0x01, 0x81, 0x04, 0x06
GET, SET, TRAP, REPRESS, GET_RESP = 0x01, 0x02, 0x05, 0x07, 0x81
(NODE_DESCRIPTION, NODE_INFO, SWITCH_INFO, _, GUID_INFO, PORT_INFO, PKEYS, LANE_MAP, ARBITER,
 UNICAST, RANDOM, MULTICAST) = range(0x10, 0x1c)
NOTICE, SM_INFO = 0x02, 0x20
BAD_VERSION, BAD_METHOD, BAD_ATTRIBUTE, BAD_VALUE = 0x04, 0x08, 0x0c, 0x1c
PERMISSIVE, GSI_QKEY, SIZE = 0xffff, 0x80010000, 256

# Of PortInfo: each field's first bit and its width.
PORT_FIELDS = dict(mkey=(0, 64), lid=(128, 16), sm_lid=(144, 16), lease=(208, 16),
                   width_enabled=(232, 8), state=(260, 4), phys_state=(264, 4),
                   mkey_level=(272, 2), lmc=(277, 3), mtu=(288, 4), lanes=(344, 4),
                   filters=(348, 2), mkey_violations=(352, 16), reregister=(408, 1))

_tids = itertools.count(1)


def _place(name):
    first, width = PORT_FIELDS[name]
    return 512 - first - width, (1 << width) - 1


def port_field(data, name):
    shift, mask = _place(name)
    return int.from_bytes(data, 'big') >> shift & mask


def with_port_fields(data, **fields):
    """A PortInfo that leaves the link's state alone, unless the fields change it."""
    value = int.from_bytes(data, 'big')
    for name, new in {'state': 0, 'phys_state': 0, **fields}.items():
        shift, mask = _place(name)
        value = value & ~(mask << shift) | new << shift
    return value.to_bytes(64, 'big')


def smp(attribute, modifier=0, data=None, path=None, mkey=0, method=None, version=1, base=1,
        from_lid=PERMISSIVE):
    """With a path of ports it takes a directed route, and with data it is a Set."""
    return struct.pack(
        '!BBBBHBBQH2xIQHH28x64s64s64x', base, LID_ROUTED if path is None else DIRECTED, version,
        method or (GET if data is None else SET), 0, 0, len(path or ()), next(_tids), attribute,
        modifier, mkey, from_lid, PERMISSIVE, data or b'', bytes([0, *(path or ())]))


def gmp(mgmt_class, attribute, data=b'', method=GET, version=1):
    return struct.pack('!BBBB4xQH6x40x192s', 1, mgmt_class, version, method, next(_tids),
                       attribute, data)


class Answer(NamedTuple):
    status: int
    data: bytes
    mad: bytes


class Port:
    """An adapter's umad device, as a context manager. It also takes LID-routed `methods`."""

    def __init__(self, adapter, methods=()):
        self._umad = ctypes.CDLL('libibumad.so.3')
        self._fd = self._umad.umad_open_port(adapter.name.encode(), 1)
        assert self._fd >= 0, self._fd
        self._header = self._umad.umad_size()
        self._buffer = ctypes.create_string_buffer(self._header + SIZE)
        mask = (ctypes.c_long * 2)(sum(1 << method for method in methods))
        self._agents = {
            kind: self._umad.umad_register(self._fd, kind, 1, 0,
                                           mask if methods and kind == LID_ROUTED else None)
            for kind in (LID_ROUTED, DIRECTED, PERFORMANCE)}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._umad.umad_close_port(self._fd)

    def send(self, mad, lid=PERMISSIVE, seconds=0, qpn=None, via=None):
        """`via` is the class whose QP it leaves from. False if the kernel refuses it."""
        agent = self._agents.get(via or mad[1], self._agents[PERFORMANCE])
        special = agent != self._agents[PERFORMANCE]
        self._buffer.raw = bytes(self._header) + mad
        self._umad.umad_set_addr(self._buffer, lid, int(not special) if qpn is None else qpn, 0,
                                 ctypes.c_uint32(GSI_QKEY))
        return not self._umad.umad_send(self._fd, agent, self._buffer, SIZE, int(seconds * 1000), 0)

    def receive(self, seconds=DEADLINE):
        """The next MAD, or None if none comes or a request's time has run out."""
        if (self._umad.umad_recv(self._fd, self._buffer, ctypes.byref(ctypes.c_int(SIZE)),
                                 int(seconds * 1000)) < 0 or self._umad.umad_status(self._buffer)):
            return None
        return self._buffer.raw[self._header:]

    def ask(self, mad, lid=PERMISSIVE, seconds=DEADLINE, **route):
        assert self.send(mad, lid, seconds, **route), 'the kernel refused the MAD'
        answer = self.receive(seconds + DEADLINE)
        return answer and Answer(struct.unpack_from('!H', answer, 4)[0] & 0x7fff, answer[64:128],
                                 answer)

    def value(self, *arguments, **options):
        """The data of an answer to smp() that must be good."""
        answer = self.ask(smp(*arguments, **options))
        assert answer and not answer.status, answer
        return answer.data

    def set_port(self, path, number=0, mkey_now=0, **fields):
        """Changes fields of a PortInfo, and returns the answer."""
        data = with_port_fields(self.value(PORT_INFO, number, path=path, mkey=mkey_now), **fields)
        return self.ask(smp(PORT_INFO, number, data, path, mkey_now))
