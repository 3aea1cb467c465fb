# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The port follows its netdev: addresses, link state and MTU."""
import struct

import pyverbs.enums as e
from pyverbs.addr import AH

from lib import rxe
from lib.adapter import PORT
from lib.case import Case, next_completion
from lib.endpoint import GRH_SIZE, UD, Endpoint, connect
from lib.env import not_on_rxe, wait_for
from lib.net import Device, gid_of, ip, neighbour, unique_ipv6
from lib.work import Send, Write


class PortCase(Case):
    def setUp(self):
        self.device = self.enter(Device())
        self.adapter = self.open(self.device)

    def set_link(self, setting):
        ip(f'link set {self.device.netdev} {setting}')

    def add_address(self, address):
        prefix = '64 nodad' if ':' in address else '24'
        ip(f'address add dev {self.device.netdev} {address}/{prefix}')
        return self.open(self.device, address=address)

    def working_pair(self, far):
        a, b = connect(Endpoint(self.adapter, timeout=15, retry_cnt=3),
                       Endpoint(far))
        self.assert_delivers(a, b)
        return a, b

    def assert_cut_off(self, a, b):
        target = b.blank(8)
        self.assert_status(a.post(Write(a.filled(8), target)),
                           e.IBV_WC_RETRY_EXC_ERR)
        self.assert_blank(target)


class Addresses(PortCase):
    def test_gid_comes_and_goes_with_its_address(self):
        address = neighbour(self.device.ip)
        self.adapter.events().clear()
        second = self.add_address(address)
        self.assert_event(self.adapter, e.IBV_EVENT_GID_CHANGE)
        self.assert_traffic(self.adapter, second)
        self.adapter.events().clear()
        ip(f'address delete {address}/24 dev {self.device.netdev}')
        self.assert_event(self.adapter, e.IBV_EVENT_GID_CHANGE)
        wait_for(lambda: self.device.find_gid(address) is None,
                 'the GID to go')

    @not_on_rxe('still takes packets for a removed address')
    def test_removed_address_fails_its_connections_and_can_return(self):
        address = neighbour(self.device.ip)
        a, b = self.working_pair(self.add_address(address))
        ip(f'address delete {address}/24 dev {self.device.netdev}')
        wait_for(lambda: self.device.find_gid(address) is None,
                 'the GID to go')
        self.assert_cut_off(a, b)
        self.assert_traffic(self.adapter, self.add_address(address))

    def test_gid_zero_is_link_local_and_works(self):
        gid = gid_of(self.device.read('ports/1/gids/0'))
        self.assertTrue(gid.is_link_local)
        adapter = self.open(self.device, address=gid)
        self.assertEqual(adapter.gid_index, 0)
        self.assert_traffic(adapter, adapter)

    def exchange_datagrams(self, near, far):
        """Send one, reply by its GRH, and return that GRH."""
        a, b = connect(Endpoint(near, UD), Endpoint(far, UD))
        recv = b.expect(101)
        wc = self.assert_received(recv, a.post(Send(a.filled(101))))
        grh = recv.spans[0][:GRH_SIZE]
        self.assert_delivers(b, a, ah=AH(far.pd, wc=wc, grh=grh.addr,
                                         port_num=PORT))
        return grh.data

    def test_ipv4_grh_tells_two_addresses_apart(self):
        far = self.add_address(neighbour(self.device.ip))
        self.assertEqual(self.exchange_datagrams(self.adapter, far)[32:],
                         self.adapter.gid.packed[12:] + far.gid.packed[12:])

    def test_ipv6_works_and_its_header_is_the_grh(self):
        address = unique_ipv6()
        near, far = map(self.add_address, (address, neighbour(address)))
        self.assert_traffic(near, far)
        first, *fields = struct.unpack('!IHBx16s16s',
                                       self.exchange_datagrams(near, far))
        # UDP, BTH, DETH, the padded payload, and the ICRC.
        self.assertEqual([first >> 28, *fields],
                         [6, 8 + 12 + 8 + 104 + 4, 17, near.gid.packed,
                          far.gid.packed])


class LinkState(PortCase):
    def assert_port(self, event, state):
        self.assert_event(self.adapter, event)
        self.assertEqual(self.adapter.port().state, state)

    def check_flap(self, down, up):
        self.set_link(down)
        self.assert_port(e.IBV_EVENT_PORT_ERR, e.IBV_PORT_DOWN)
        self.set_link(up)
        self.assert_port(e.IBV_EVENT_PORT_ACTIVE, e.IBV_PORT_ACTIVE)
        self.assert_traffic(self.adapter, self.adapter)

    def test_port_follows_the_administrative_state(self):
        self.check_flap('down', 'up')

    def test_port_follows_the_carrier(self):
        self.check_flap('carrier off', 'carrier on')

    @not_on_rxe('loops packets back whatever the state of the port')
    def test_port_that_is_down_loses_packets(self):
        a, b = self.working_pair(self.adapter)
        idle = self.working_pair(self.adapter)
        self.set_link('down')
        self.assert_port(e.IBV_EVENT_PORT_ERR, e.IBV_PORT_DOWN)
        self.assert_cut_off(a, b)
        self.set_link('up')
        self.assert_port(e.IBV_EVENT_PORT_ACTIVE, e.IBV_PORT_ACTIVE)
        self.assert_delivers(*idle)

    def test_retries_carry_a_message_over_a_short_outage(self):
        a, b = connect(Endpoint(self.adapter), Endpoint(self.adapter))
        self.set_link('carrier off')
        self.assert_port(e.IBV_EVENT_PORT_ERR, e.IBV_PORT_DOWN)
        recv, send = b.expect(8), a.post(Send(a.filled(8)))
        self.set_link('carrier on')
        self.assert_done(send)
        self.assert_received(recv, send)


class Mtu(PortCase):
    def test_active_mtu_is_the_largest_that_fits_with_its_headers(self):
        for size, mtu in ((1500, e.IBV_MTU_1024), (4096, e.IBV_MTU_2048),
                          (9000, e.IBV_MTU_4096), (1024, e.IBV_MTU_512)):
            with self.subTest(netdev_mtu=size):
                self.set_link(f'mtu {size}')
                wait_for(lambda: self.adapter.port().active_mtu == mtu,
                         'the MTU to follow')
                self.assert_traffic(self.adapter, self.adapter)

    def test_connection_with_a_larger_path_mtu_works_or_fails_in_time(self):
        a, b = self.working_pair(self.adapter)
        self.set_link('mtu 1500')
        source, target = a.filled(10000), b.blank(10000)
        a.post(Write(source, target))
        status = next_completion(a.send_cq).status
        if status == e.IBV_WC_SUCCESS:
            self.assert_data(target.data, source.data)
        else:
            self.assertEqual(status, e.IBV_WC_RETRY_EXC_ERR)
        self.assert_traffic(self.adapter, self.adapter)

    @not_on_rxe(rxe.LONG_DATAGRAM)
    def test_datagram_is_held_to_the_new_mtu(self):
        a, b = connect(Endpoint(self.adapter, UD), Endpoint(self.adapter, UD))
        self.assert_delivers(a, b, 1025)
        self.set_link('mtu 1500')
        self.assert_delivers(a, b, 1024)
        self.assert_status(a.post(Send(a.filled(1025))), e.IBV_WC_LOC_LEN_ERR)
