# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""RoCEv2 packets, built and taken apart with none of the driver's code."""
import ipaddress
import struct
import types
import zlib

PORT = 4791

(SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_LAST_IMM, SEND_ONLY, SEND_ONLY_IMM,
 WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, WRITE_LAST_IMM, WRITE_ONLY, WRITE_ONLY_IMM,
 READ, RESPONSE_FIRST, RESPONSE_MIDDLE, RESPONSE_LAST, RESPONSE_ONLY,
 ACK, ATOMIC_ACK, COMPARE_SWAP, FETCH_ADD) = range(21)
SEND_LAST_INV, SEND_ONLY_INV, FLUSH, ATOMIC_WRITE = 0x16, 0x17, 0x1c, 0x1d
UC_BIT, XRC_BITS, UD_SEND, CNP = 0x20, 0xa0, 0x64, 0x81

OK, RNR, NAK_SEQUENCE, NAK_INVALID, NAK_ACCESS, NAK_OPERATION = 0x1f, 0x20, 0x60, 0x61, 0x62, 0x63
ECT, CE = 2, 3


def reth(span, length=None):
    return struct.pack('!QII', span.addr, span.rkey, span.length if length is None else length)


def atomic_eth(span, swap_or_add, compare=0):
    return struct.pack('!QIQQ', span.addr, span.rkey, swap_or_add, compare)


def aeth(syndrome=OK, msn=0):
    return struct.pack('!I', syndrome << 24 | msn)


def mad(mgmt_class, method, attribute, modifier, tid, version=1, data=b''):
    return struct.pack('!BBBB4xQH2xI40x192s', 1, mgmt_class, version, method, tid, attribute,
                       modifier, data)


def deth(qkey, qpn):
    return struct.pack('!II', qkey, qpn)


def transport(opcode, qpn, psn, body=b'', ack=False, pkey=0xffff, version=0):
    """The base header and the padded body."""
    pad = -len(body) % 4
    return struct.pack('!BBHII', opcode, pad << 4 | version, pkey, qpn,
                       ack << 31 | psn % (1 << 24)) + body + bytes(pad)


def icrc(packet):
    """Of an IP packet that lacks one."""
    masked = bytearray(packet)
    if packet[0] >> 4 == 4:
        udp, variant = 20, (1, 8, 10, 11)
    else:
        udp, variant = 40, (1, 2, 3, 7)
        masked[0] |= 0x0f
    for at in (*variant, udp + 6, udp + 7, udp + 8 + 4):
        masked[at] = 0xff
    return struct.pack('<I', zlib.crc32(b'\xff' * 8 + masked))


def datagram(source, destination, payload, tos=0, ttl=64, options=b'', ident=0x1234):
    """An IP packet to the RoCE port, with a UDP checksum of zero."""
    source, destination = map(ipaddress.ip_address, (source, destination))
    udp = struct.pack('!4H', 0xc123, PORT, 8 + len(payload), 0) + payload
    if source.version == 6:
        return struct.pack('!IHBB16s16s', 6 << 28 | tos << 20, len(udp), 17, ttl,
                           source.packed, destination.packed) + udp
    size = 20 + len(options)
    header = struct.pack('!BBHHHBBH4s4s', 0x40 | size // 4, tos, size + len(udp), ident, 0x4000,
                         ttl, 17, 0, source.packed, destination.packed) + options
    checksum = -sum(struct.unpack(f'!{size // 2}H', header)) % 0xffff
    return header[:10] + struct.pack('!H', checksum) + header[12:] + udp


def packet(source, destination, payload, **fields):
    """Likewise, with the ICRC behind the payload."""
    unsealed = datagram(source, destination, payload + bytes(4), **fields)[:-4]
    return unsealed + icrc(unsealed)


def parse(data):
    """None unless it is RoCE. `body` is all behind the base header, without padding."""
    if data[0] >> 4 == 4:
        at, protocol, tos, ttl, label = 20, data[9], data[1], data[8], 0
    else:
        word, = struct.unpack_from('!I', data)
        at, protocol, tos, ttl, label = 40, data[6], word >> 20 & 0xff, data[7], word & 0xfffff
    if protocol != 17 or struct.unpack_from('!H', data, at + 2) != (PORT,):
        return None
    assert data[-4:] == icrc(data[:-4]), 'bad ICRC'
    source_port, opcode, flags, pkey, qpn, psn = struct.unpack_from('!H6xBBHII', data, at)
    body = data[at + 20:-4]
    return types.SimpleNamespace(
        tos=tos, ttl=ttl, flow_label=label, source_port=source_port, opcode=opcode, pkey=pkey,
        solicited=bool(flags & 0x80), becn=bool(qpn >> 30 & 1), qpn=qpn & 0xffffff,
        ack=bool(psn >> 31), psn=psn & 0xffffff, body=body[:len(body) - (flags >> 4 & 3)])
