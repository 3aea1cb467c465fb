# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Kinds of netdev, several devices, and network namespaces."""
import subprocess

import pyverbs.enums as e

from harness.guest.netns import Namespace
from lib.adapter import Adapter
from lib.case import Case
from lib.endpoint import UD, Endpoint, connect
from lib.env import DEADLINE, not_on_rxe, wait_for
from lib.net import (Device, Netdev, ip, neighbour, rdma, unique_ipv4,
                     unique_name)
from lib.work import Read, Send, Write


class Netdevs(Case):
    def assert_works_on(self, netdev):
        device = self.enter(Device(netdev=netdev.name, address=netdev.ip))
        self.assert_works_at(device, netdev.ip)

    def assert_works_at(self, device, address):
        adapter = self.open(device, address=address)
        wait_for(lambda: adapter.port().state == e.IBV_PORT_ACTIVE,
                 'the port to be active')
        self.assert_traffic(adapter, adapter)

    def master_of_a_dummy(self, kind):
        master = self.enter(Netdev(kind, unique_ipv4()))
        slave = self.enter(Netdev('type dummy')).name
        ip(f'link set {slave} down', f'link set {slave} master {master.name}',
           f'link set {slave} up')
        return master

    def test_veth(self):
        peer = unique_name('peer')
        veth = self.enter(Netdev(f'type veth peer name {peer}', unique_ipv4()))
        ip(f'link set {peer} up')
        self.assert_works_on(veth)

    def test_bridge(self):
        self.assert_works_on(self.master_of_a_dummy('type bridge'))

    def test_bond(self):
        self.assert_works_on(
            self.master_of_a_dummy('type bond mode active-backup'))

    def test_macvlan(self):
        lower = self.enter(Netdev('type dummy'))
        self.assert_works_on(self.enter(
            Netdev(f'link {lower.name} type macvlan', unique_ipv4())))

    def check_upper(self, kind):
        device = self.enter(Device())
        upper = self.enter(Netdev(f'link {device.netdev} type {kind}',
                                  unique_ipv4()))
        self.assert_works_at(device, upper.ip)

    def test_vlan_through_its_real_device(self):
        self.check_upper('vlan id 7')

    def test_macvlan_through_its_lower_device(self):
        self.check_upper('macvlan')


class TwoDevices(Case):
    @classmethod
    def setUpClass(cls):
        cls.one = cls.enterClassContext(Device())
        # rdma_cm rejects a client that the server's netdev has no route to.
        cls.other = cls.enterClassContext(
            Device(address=neighbour(cls.one.ip)))

    def test_each_works_alone(self):
        for device in (self.one, self.other):
            self.assert_traffic(self.open(device), self.open(device))

    @not_on_rxe('sends to another local device through the dummy netdev')
    def test_they_reach_each_other_by_gid(self):
        near, far = self.open(self.one), self.open(self.other)
        self.assert_traffic(near, far)
        a, b = connect(Endpoint(near), Endpoint(far))
        source, remote, sink = a.filled(70000), b.blank(70000), a.blank(70000)
        self.assert_done(*a.post_all([Write(source, remote),
                                      Read(sink, remote)]))
        self.assert_data(sink.data, source.data)

    def assert_rping(self, server, client):
        """rping checks the data of its sends, reads and writes."""
        common = ['rping', '-V', '-C', '3', '-a', server.ip]
        listener = self.enter(subprocess.Popen([*common, '-s']))
        self.addCleanup(listener.kill)
        wait_for(lambda: 'LISTEN' in rdma('resource show cm_id'), 'a listener')
        done = subprocess.run([*common, '-c', '-I', client.ip],
                              timeout=DEADLINE)
        self.assertEqual((done.returncode, listener.wait(DEADLINE)), (0, 0))

    def test_rdma_cm_connects_within_one(self):
        self.assert_rping(self.one, self.one)

    @not_on_rxe('sends to another local device through the dummy netdev')
    def test_rdma_cm_connects_the_two(self):
        self.assert_rping(self.one, self.other)


class Namespaces(Case):
    def setUp(self):
        self.host = self.enter(Device())
        self.namespace = self.enter(Namespace())

    def device_inside(self, address):
        with self.namespace.entered():
            return self.enter(Device(address=address))

    def assert_isolated(self, one, other):
        for near, far in ((one, other), (other, one)):
            a, b = connect(Endpoint(near, timeout=10, retry_cnt=1),
                           Endpoint(far))
            target = b.blank(8)
            self.assert_status(a.post(Write(a.filled(8), target)),
                               e.IBV_WC_RETRY_EXC_ERR)
            self.assert_blank(target)
            a, b = connect(Endpoint(near, UD), Endpoint(far, UD))
            b.expect(8)
            self.assert_done(a.post(Send(a.filled(8))))
            self.assert_empty(b.recv_cq)

    def test_device_works_in_its_namespace_and_goes_with_it(self):
        device = self.device_inside(unique_ipv4())
        with self.namespace.entered(), Adapter(device) as adapter:
            self.assert_traffic(adapter, adapter)
        self.namespace.destroy()
        wait_for(lambda: not device.exists(), 'the device to go')

    def test_nothing_crosses_between_devices_of_two_namespaces(self):
        inside = self.device_inside(neighbour(self.host.ip))
        self.assert_isolated(self.open(self.host), self.open(inside))

    def test_one_address_in_two_namespaces_serves_both(self):
        for device in (self.device_inside(self.host.ip), self.host):
            self.assert_traffic(self.open(device), self.open(device))

    @not_on_rxe('takes any packet for its MAC address as its own')
    def test_nothing_crosses_to_a_containers_macvlan_on_the_same_device(self):
        macvlan = self.enter(Netdev(f'link {self.host.netdev} type macvlan'))
        address = neighbour(self.host.ip)
        ip(f'link set {macvlan.name} netns {self.namespace.path}')
        with self.namespace.entered():
            ip(f'link set {macvlan.name} arp off up',
               f'address add {address}/24 dev {macvlan.name}')
            inside = self.open(self.host, address=address)
        self.assert_traffic(inside, inside)
        self.assert_isolated(self.open(self.host), inside)
