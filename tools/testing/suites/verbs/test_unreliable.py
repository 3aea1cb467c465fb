# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""UC and UD: what is dropped in silence, the SQE state, and the GRH."""
import struct

import pyverbs.enums as e
from pyverbs.addr import AH

from lib import rxe
from lib.adapter import PORT
from lib.case import LinkCase
from lib.endpoint import (ERR, GRH_SIZE, INIT, MTU, PSN_COUNT, QKEY, RTS, SQE,
                          UC, UD, Endpoint, connect)
from lib.env import not_on_rxe, only_on_roce, wait_for
from lib.memory import KIB
from lib.work import IMM, Recv, Send, Write


class Unreliable:
    def assert_dropped(self, a, b, request):
        """The sender succeeds, and the receiver shows no sign of it."""
        self.assert_done(a.post(request))
        self.assert_empty(b.recv_cq)
        self.assertEqual((a.state, b.state), (RTS, RTS))

    def test_message_without_a_receive_is_dropped(self):
        a, b = self.pair()
        self.assert_dropped(a, b, Send(a.filled(MTU)))
        self.assert_delivers(a, b)

    def test_message_to_a_peer_in_init_is_dropped(self):
        a, b = self.endpoints()
        a.bring_up()
        b.bring_up(INIT)
        recv = b.expect(8)
        self.assert_done(a.post(Send(a.filled(8))))
        self.assert_empty(b.recv_cq)
        b.bring_up()
        self.assert_received(recv, a.post(Send(a.filled(8))))

    def test_send_to_a_destroyed_peer_succeeds(self):
        a, b = self.pair()
        b.destroy()
        self.assert_done(a.post(Send(a.filled(8))))
        self.assertEqual(a.state, RTS)

    @not_on_rxe(rxe.NO_SQE)
    def test_send_error_stops_only_the_send_queue(self):
        a, b = self.pair()
        recv, source = a.expect(8), a.filled(8)
        bad, later = a.post_all([Send(source.but(lkey=0xbad00),
                                      signaled=False), Send(source)])
        self.assert_status(bad, e.IBV_WC_LOC_PROT_ERR)
        self.assert_flushed(later)
        self.assert_state(a, SQE)
        self.assert_flushed(a.post(Send(source)))
        self.assert_received(recv, b.post(Send(b.filled(8))))
        a.move_to(RTS)
        self.assert_delivers(a, b)

    @not_on_rxe(rxe.RECV_ERROR)
    def test_receive_with_a_bad_key_is_an_error_only_there(self):
        a, b = self.pair()
        sink = b.blank(100)
        recv = b.post(Recv(sink.but(lkey=0xbad00)))
        self.assert_done(a.post(Send(a.filled(8))))
        self.assert_status(recv, e.IBV_WC_LOC_PROT_ERR)
        self.assert_blank(sink)
        self.assertEqual(a.state, RTS)


class Uc(Unreliable, LinkCase):
    qp_type = UC

    def test_long_message_without_a_receive_is_dropped_whole(self):
        a, b = self.pair()
        self.assert_dropped(a, b, Send(a.filled(200 * KIB)))
        self.assert_delivers(a, b, 200 * KIB)

    def test_write_with_a_bad_key_is_dropped_and_keeps_the_receive(self):
        a, b = self.pair()
        target, recv = b.blank(100 * KIB), b.expect(8)
        self.assert_dropped(a, b, Write(a.filled(100 * KIB),
                                        target.but(rkey=0xbad00), imm=IMM))
        self.assert_blank(target)
        self.assert_received(recv, a.post(Send(a.filled(8))))

    def test_write_that_the_qp_does_not_allow_is_dropped(self):
        a, b = self.pair(qp_access_flags=0)
        target = b.blank(8)
        self.assert_dropped(a, b, Write(a.filled(8), target))
        self.assert_blank(target)
        self.assert_delivers(a, b)

    @not_on_rxe(rxe.RECV_ERROR)
    def test_receive_too_short_ends_the_connection_there(self):
        a, b = self.pair()
        recv, later = b.expect(7), b.expect(8)
        self.assert_done(a.post(Send(a.filled(8))))
        self.assert_status(recv, e.IBV_WC_LOC_LEN_ERR)
        self.assert_flushed(later)
        self.assertEqual((a.state, b.state), (RTS, ERR))

    def test_new_message_is_taken_at_any_psn(self):
        a, b = self.endpoints(sq_psn=PSN_COUNT - 2)
        b.attrs['rq_psn'] = 5000
        a.bring_up()
        b.bring_up()
        self.assert_delivers(a, b, 4 * MTU)


class Ud(Unreliable, LinkCase):
    qp_type = UD

    def received_header(self, a, b, size, **options):
        recv = b.expect(size)
        self.assert_received(recv, a.post(Send(a.filled(size), **options)))
        return recv.spans[0].data[:GRH_SIZE]

    @only_on_roce('it is a real GRH')
    def test_grh_ends_with_the_ipv4_header(self):
        a, b = self.pair()
        header = self.received_header(a, b, 101)[20:]
        version, length, protocol, source, destination = struct.unpack(
            '!BxH5xB2x4s4s', header)
        self.assertEqual((version, protocol), (0x45, 17))
        # IP, UDP, BTH, DETH, the padded payload, and the ICRC.
        self.assertEqual(length, 20 + 8 + 12 + 8 + 104 + 4)
        self.assertEqual(source, self.near.gid.packed[12:])
        self.assertEqual(destination, self.far.gid.packed[12:])

    @not_on_rxe('leaves the checksum out on the same host')
    @only_on_roce('it is a real GRH')
    def test_ipv4_header_has_a_valid_checksum(self):
        header = self.received_header(*self.pair(), 101)[20:]
        self.assertEqual(sum(struct.unpack('!10H', header)) % 0xffff, 0)

    @not_on_rxe('reports 0, so UCX drops every datagram')
    @only_on_roce('it is a real service level')
    def test_service_level_tells_that_it_was_udp_over_ipv4(self):
        a, b = self.pair()
        recv = b.expect(8)
        self.assertEqual(self.assert_received(recv, a.post(Send(a.filled(8)))).sl, 0b1010)

    @only_on_roce('it is a real GRH')
    def test_grh_carries_the_traffic_class(self):
        a, b = self.pair()
        ah = self.near.ah(self.far.gid, traffic_class=0x68)
        self.assertEqual(self.received_header(a, b, 8, ah=ah)[21], 0x68)

    def test_grh_may_have_an_sge_of_its_own(self):
        a, b = self.pair()
        recv = b.post(Recv([b.blank(GRH_SIZE), b.blank(100)]))
        self.assert_received(recv, a.post(Send(a.filled(100))))

    def test_reply_goes_by_an_ah_made_from_the_completion(self):
        a, b = self.pair()
        recv = b.expect(8)
        wc = self.assert_received(recv, a.post(Send(a.filled(8))))
        ah = AH(self.far.pd, wc=wc, grh=recv.spans[0].addr, port_num=PORT)
        self.assert_delivers(b, a, ah=ah, qpn=wc.src_qp)

    def test_one_qp_talks_to_many(self):
        a, _ = self.pair()
        for qkey in (1, 2, 3):
            b = Endpoint(self.far, UD, qkey=qkey)
            b.aim_at(a)
            b.bring_up()
            self.assert_delivers(a, b, qpn=b.qpn, qkey=qkey)
            self.assert_delivers(b, a)

    def test_wrong_qkey_is_dropped_and_counted(self):
        a, b = self.pair()
        recv, before = b.expect(8), self.far.port().qkey_viol_cntr
        self.assert_dropped(a, b, Send(a.filled(8), qkey=QKEY + 1))
        wait_for(lambda: self.far.port().qkey_viol_cntr == before + 1,
                 'the Q_Key violation to be counted')
        self.assert_received(recv, a.post(Send(a.filled(8))))

    @not_on_rxe('sends a Q_Key with the high bit as it is')
    def test_qkey_with_the_high_bit_means_the_senders_own(self):
        self.assert_delivers(*self.pair(), qkey=0x80000000)
        a, b = self.pair(far=dict(qkey=QKEY + 1))
        b.expect(8)
        self.assert_dropped(a, b, Send(a.filled(8), qkey=0x80000001 + QKEY))

    def test_qkey_can_change_in_rts(self):
        a, b = self.pair()
        b.modify(qkey=77)
        self.assert_delivers(a, b, qkey=77)

    @not_on_rxe('takes any packet for its MAC address as its own')
    def test_message_to_an_address_that_nobody_has_is_dropped(self):
        a, b = self.pair()
        b.expect(8)
        self.assert_dropped(a, b, Send(
            a.filled(8), ah=self.near.ah(self.link.vacant_address)))

    def test_message_to_a_connected_qp_is_dropped(self):
        a, _ = self.pair()
        _, b = connect(Endpoint(self.near), Endpoint(self.far))
        b.expect(100)
        self.assert_dropped(a, b, Send(a.filled(8), qpn=b.qpn))

    @not_on_rxe(rxe.LONG_DATAGRAM)
    def test_message_beyond_the_port_mtu_is_a_length_error(self):
        a, b = self.pair()
        b.expect(MTU + 1)
        self.assert_status(a.post(Send(a.filled(MTU + 1))),
                           e.IBV_WC_LOC_LEN_ERR)
        self.assert_state(a, SQE)
        self.assert_empty(b.recv_cq)

    def test_datagram_too_long_for_the_receive_is_dropped_and_leaves_it_posted(self):
        a, b = self.pair()
        recv = b.expect(7)
        long, short = a.post_all([Send(a.filled(8)), Send(a.filled(7))])
        self.assert_done(long, short)
        self.assert_received(recv, short)

    def test_receive_without_room_for_the_grh_takes_nothing(self):
        a, b = self.pair()
        recv = b.post(Recv(b.blank(GRH_SIZE - 1)))
        self.assert_done(a.post(Send([])))
        self.assert_empty(b.recv_cq)
        b.move_to(ERR)
        self.assert_flushed(recv)

    @not_on_rxe(rxe.SEND_ERROR)
    def test_ah_of_another_pd_is_an_error(self):
        a, b = self.pair()
        b.expect(8)
        ah = self.near.ah(self.far.gid, pd=self.near.new_pd())
        self.assert_status(a.post(Send(a.filled(8), ah=ah)),
                           e.IBV_WC_LOC_QP_OP_ERR)
        self.assert_empty(b.recv_cq)
