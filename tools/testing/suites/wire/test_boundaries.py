# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Nothing crosses a network namespace or a VRF that IP would not cross."""
import ctypes
import errno
import json
import time

import pyverbs.enums as e

from faults.case import add_rule
from harness.guest import pair
from harness.guest.netns import Namespace
from lib import native, reasons
from lib.case import Case
from lib.cgroup import new_cgroup
from lib.endpoint import QKEY, UD, XRC_RECV, Endpoint, connect, introduce
from lib.env import wait_for
from lib.net import (NETDEV_MTU, Device, Netdev, gid_of, ip, neighbour, tc, unique_ipv4,
                     unique_name)
from lib.process import Child
from lib.work import Read, Send, Write
from lib.xrc import open_domain
from manage.observe import DeviceCase, rivet, rivet_only
from wire.traffic import CableCase

# From the destination GID in struct rivet_av.
SGID_INDEX = 24


class Namespaces(DeviceCase):
    """`guest` is the host's device, as a program in an empty namespace has it."""

    def setUp(self):
        super().setUp()
        self.namespace = self.enter(Namespace())
        self.enter(self.namespace.entered())
        self.guest = self.open(self.device)

    def test_no_connection_and_no_address_handle_has_the_hosts_gid(self):
        a, _ = introduce(Endpoint(self.guest), Endpoint(self.near))
        with self.assert_errno(errno.EADDRNOTAVAIL):
            a.bring_up()
        with self.assert_errno(errno.EADDRNOTAVAIL):
            self.guest.ah(self.near.gid)

    def test_no_xrc_target_has_it_either(self):
        target = Endpoint(self.guest, XRC_RECV, xrcd=open_domain(self.guest))
        target.aim_at(Endpoint(self.near))
        with self.assert_errno(errno.EADDRNOTAVAIL):
            target.bring_up()

    def test_a_context_keeps_the_namespace_that_it_was_opened_in(self):
        self.assert_delivers(*self.pair())

    def test_no_group_of_the_host_is_joined(self):
        with self.assert_errno(errno.EADDRNOTAVAIL):
            native.attach_mcast(Endpoint(self.guest, UD).qp, gid_of('239.1.2.3'))

    def test_no_datagram_for_the_host_is_received(self):
        a, b = Endpoint(self.near, UD), Endpoint(self.guest, UD)
        a.aim_at(b)
        for end in (a, b):
            end.bring_up()
        b.expect(8)
        self.assert_done(a.post(Send(a.filled(8))))
        wait_for(lambda: self.device.counter('drop_no_qp'), 'the drop')
        self.assert_empty(b.recv_cq)

    def test_doctor_recommends_no_gid_of_the_host(self):
        checks = {it['check']: it for it in json.loads(rivet('doctor', '--json').stdout)}
        self.assertEqual(checks['gid']['status'], 'fail')
        self.assertIn('no GID in this network namespace', checks['gid']['detail'])


class ForgedAddress(DeviceCase):
    def test_the_hosts_gid_in_a_ring_fails_the_request(self):
        namespace, address = self.enter(Namespace()), unique_ipv4()
        ip(f'link add inner link {self.device.netdev} netns {namespace.path} type macvlan')
        with namespace.entered():
            ip(f'address add {address}/24 dev inner', 'link set inner up')
            guest = self.open(self.device, address=address)
            a, b = connect(Endpoint(guest, UD), Endpoint(guest, UD))
        self.assert_delivers(a, b)

        # The provider keeps the vector behind its struct ibv_ah, and copies it into the ring.
        ah = guest.ah(guest.gid)
        vector = (ctypes.c_ubyte * 64).from_address(native.pointer(ah))
        vector[bytes(vector).index(guest.gid.packed) + SGID_INDEX] = self.device.gid_index
        send = a.post(Send(a.filled(8), ah=ah, qpn=b.qpn, qkey=QKEY))
        wc = self.assert_status(send, e.IBV_WC_LOC_QP_OP_ERR)
        self.assertEqual(wc.vendor_err, reasons.GID_OF_OTHER_NAMESPACE)


def new_vrf(case):
    vrf = case.enter(Netdev(f'type vrf table {1000 + int(unique_name("")) % 60000}'))
    return vrf.name


def join(netdev, vrf, *ipv6):
    """That takes the netdev down and up, which loses its IPv6 addresses."""
    ip(f'link set {netdev} master {vrf}',
       *(f'address replace {address}/64 dev {netdev} nodad' for address in ipv6))


class VrfOnACable(CableCase):
    def assert_works(self, near, far):
        self.assert_traffic(near, far)
        self.assert_mixed_traffic(*connect(Endpoint(far), Endpoint(near)))

    def test_a_netdev_that_joins_and_leaves_a_vrf_keeps_its_traffic(self):
        cable, vrf = self.cable, new_vrf(self)
        join(cable.near.netdev, vrf, cable.near_ipv6)
        cable.near.wait_until_active()
        cable.far.wait_until_active()
        self.assert_works(self.open(cable.near, address=cable.near.ip), self.far)
        self.assert_works(self.open(cable.near, address=cable.near_ipv6),
                          self.open(cable.far, address=cable.far_ipv6))
        ip(f'link delete {vrf}')
        cable.near.wait_until_active()
        cable.far.wait_until_active()
        self.assert_works(self.open(cable.near, address=cable.near.ip), self.far)

    def test_a_device_that_is_made_in_a_vrf_receives(self):
        cable = self.cable
        cable.near.delete()
        join(cable.near.netdev, new_vrf(self))
        device = self.enter(Device(netdev=cable.near.netdev, address=cable.near.ip))
        device.wait_until_active()
        cable.far.wait_until_active()
        self.assert_works(self.open(device), self.far)


@rivet_only
class Vrfs(Case):
    def device_in(self, vrf, address, kind='type dummy'):
        netdev = self.enter(Netdev(f'mtu {NETDEV_MTU} master {vrf} {kind}', address))
        return self.enter(Device(netdev=netdev.name, address=address))

    def test_within_one_both_paths_work(self):
        vrf, address = new_vrf(self), unique_ipv4()
        devices = [self.device_in(vrf, it) for it in (address, neighbour(address))]
        for mode, path in (('on', 'direct'), ('off', 'wire')):
            devices[0].set_direct(mode)
            self.assert_traffic(*map(self.open, devices))
            self.assertGreater(devices[1].counter(f'rx_{path}_requests'), 0)

    def test_between_two_nothing_passes(self):
        address = unique_ipv4()
        near, far = (self.open(self.device_in(new_vrf(self), it))
                     for it in (address, neighbour(address)))
        a, b = connect(*(Endpoint(it, timeout=8, retry_cnt=0) for it in (near, far)))
        target = b.blank(8)
        self.assert_status(a.post(Write(a.filled(8), target)), e.IBV_WC_RETRY_EXC_ERR)
        self.assert_blank(target)

    def test_two_may_have_the_same_address(self):
        address = unique_ipv4()
        first, second = (self.open(self.device_in(new_vrf(self), address)) for _ in range(2))
        self.assert_traffic(second, second)
        self.assertEqual(first.device.counter('rx_direct_requests'), 0)

    def test_a_connection_ends_when_its_peer_leaves_the_vrf(self):
        vrf, address = new_vrf(self), unique_ipv4()
        near, far = (self.open(self.device_in(vrf, it)) for it in (address, neighbour(address)))
        a, b = connect(*(Endpoint(it, timeout=8, retry_cnt=0) for it in (near, far)))
        self.assert_delivers(a, b)
        ip(f'link set {far.device.netdev} nomaster')
        far.device.wait_until_active()
        self.assert_status(a.post(Write(a.filled(8), b.blank(8))), e.IBV_WC_RETRY_EXC_ERR)


class OnTopOfAVlan(DeviceCase):
    def setUp(self):
        super().setUp()
        self.vlan = self.enter(Netdev(f'link {self.device.netdev} type vlan id 7'))

    def assert_connects(self, netdev, device=None):
        (device or self.device).wait_for_gid(netdev.ip)
        rping = ['rping', '-a', netdev.ip, '-C', '2', '-v']
        _, client = pair.run([*rping, '-s'], [*rping, '-c'], pair.cm_listens)
        self.assertEqual(client.count('ping data: rdma-ping-'), 2, client)

    def test_rdma_cm_connects_on_a_macvlan(self):
        self.assert_connects(self.enter(Netdev(f'link {self.vlan.name} type macvlan',
                                               unique_ipv4())))

    def test_rdma_cm_connects_on_an_ipvlan(self):
        self.assert_connects(self.enter(Netdev(f'link {self.vlan.name} type ipvlan',
                                               unique_ipv4())))

    def test_rdma_cm_connects_on_a_bridge_that_gains_its_port_later(self):
        bridge = self.enter(Netdev('type bridge', unique_ipv4()))
        ip(f'link set {self.vlan.name} master {bridge.name}')
        self.assert_connects(bridge)

    def test_so_it_does_if_the_device_is_the_bridges_own(self):
        self.device.delete()
        bridge = self.enter(Netdev('type bridge', unique_ipv4()))
        device = self.enter(Device(netdev=bridge.name, address=bridge.ip))
        ip(f'link set {self.vlan.name} master {bridge.name}')
        device.wait_until_active()
        self.assert_connects(bridge, device)


class Rules(CableCase):
    def test_an_rnr_rule_for_another_qp_leaves_probes_on(self):
        (a, b), (_, other) = self.pair(timeout=25), self.pair()
        self.assert_delivers(a, b)
        add_rule(self.cable.far, f'rnr --opcode recv --qpn {other.qpn}')
        self.cable.do_without_arp()
        tc(f'qdisc add dev {self.cable.near.netdev} root netem loss 100%')
        write = a.post(Write(a.filled(8), b.blank(8)))
        tc(f'qdisc del dev {self.cable.near.netdev} root')
        self.assert_done(write)
        self.assertGreater(self.cable.near.counter('roce_adp_retrans'), 0)


class Memory(DeviceCase):
    def test_a_qps_state_on_the_wire_is_charged_to_its_program(self):
        def body(ready):
            (cgroup / 'cgroup.procs').write_text('0')
            adapter = self.open(self.device)
            cq, region = adapter.cq(), adapter.blank(8)
            pairs = [connect(*(Endpoint(adapter, send_cq=cq, recv_cq=cq, max_send_wr=1,
                                        max_recv_wr=1) for _ in range(2))) for _ in range(200)]
            before = slab()
            for a, _ in pairs:
                self.assert_done(a.post(Read(region, region)))
            self.assertGreater(slab() - before, len(pairs) * 4096)

        def slab():
            time.sleep(2.5)     # The statistics lag by up to two seconds.
            return int(dict(map(str.split, (cgroup / 'memory.stat').read_text().splitlines()))
                       ['slab_unreclaimable'])

        cgroup = self.enter(new_cgroup('memory'))
        self.device.set_direct('off')
        self.assertEqual(self.enter(Child(body)).exit_code(deadline=200), 0)
