# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Adding, naming and deleting devices, and what sysfs says of them."""
import os

import pyverbs.enums as e
from pyverbs.device import get_device_list

from lib.adapter import Adapter
from lib.case import Case
from lib.endpoint import Endpoint, connect
from lib.env import DRIVER, not_on_rxe, wait_for
from lib.net import (SYS_NET, SYS_RDMA, CommandError, Device, Netdev, ip,
                     rdma, unique_ipv4, unique_ipv6, unique_name)

NO_PARENT = 'has no parent device of its own'


def listed():
    return [device.name.decode() for device in get_device_list()]


class Lifetime(Case):
    def test_device_comes_and_goes_again_and_again(self):
        netdev = self.enter(Netdev('type dummy', unique_ipv4()))
        name = unique_name('again')
        for _ in range(2):
            with Device(name, netdev.name, netdev.ip) as device:
                self.assertIn(name, listed())
                self.assertIn(f'netdev {netdev.name}',
                              rdma(f'link show {name}/1'))
                with Adapter(device) as adapter:
                    self.assert_traffic(adapter, adapter)
            self.assertFalse(device.exists())
            self.assertNotIn(name, listed())

    def test_device_is_ready_when_add_returns(self):
        netdev = self.enter(Netdev('type dummy', unique_ipv4()))
        ipv6 = unique_ipv6()
        ip(f'address add {ipv6}/64 dev {netdev.name} nodad')
        device = Device(netdev=netdev.name, address=netdev.ip)
        rdma(f'link add {device.name} type {DRIVER} netdev {netdev.name}')
        self.addCleanup(device.delete)
        self.assertIsNotNone(device.find_gid(netdev.ip))
        self.assertIsNotNone(device.find_gid(ipv6))
        self.assertEqual(device.read('ports/1/state'), '4: ACTIVE')

    def test_name_in_use_and_missing_netdev_are_refused(self):
        device = self.enter(Device())
        spare = self.enter(Netdev('type dummy'))
        before = os.listdir(SYS_RDMA)
        for name, netdev in ((device.name, spare.name), ('fresh', 'missing')):
            with self.assertRaises(CommandError):
                rdma(f'link add {name} type {DRIVER} netdev {netdev}')
        self.assertEqual(os.listdir(SYS_RDMA), before)
        adapter = self.open(device)
        self.assert_traffic(adapter, adapter)

    def test_device_goes_with_its_netdev_and_no_other_does(self):
        doomed, spared = self.enter(Device()), self.enter(Device())
        ip(f'link delete {doomed.netdev}')
        wait_for(lambda: not doomed.exists(), 'the device to go')
        adapter = self.open(spared)
        self.assert_traffic(adapter, adapter)


class Renaming(Case):
    def rename_device(self, device):
        name = unique_name('mlx5_')
        rdma(f'dev set {device.name} name {name}')
        device.name = name

    def test_device_opens_under_any_name(self):
        device = self.enter(Device())
        self.rename_device(device)
        self.assert_traffic(self.open(device), self.open(device))

    def test_renamed_device_keeps_its_connections(self):
        device = self.enter(Device())
        adapter = self.open(device)
        pair = connect(Endpoint(adapter), Endpoint(adapter))
        self.rename_device(device)
        self.assert_delivers(*pair)

    def rename_netdev(self, device):
        old, new = device.netdev, unique_name('renamed')
        ip(f'link set {old} down', f'link set {old} name {new}',
           f'link set {new} up')
        device.netdev = new

    def test_device_follows_its_renamed_netdev(self):
        device = self.enter(Device())
        self.rename_netdev(device)
        self.assertIn(f'netdev {device.netdev}',
                      rdma(f'link show {device.name}/1'))
        adapter = self.open(device, address=device.ip)
        self.assert_traffic(adapter, adapter)

    @not_on_rxe(NO_PARENT)
    def test_parent_links_to_the_netdev_under_its_current_name(self):
        device = self.enter(Device())
        net = device.sysfs / 'device/net'
        self.assertEqual(os.listdir(net), [device.netdev])
        self.rename_netdev(device)
        self.assertEqual(os.listdir(net), [device.netdev])
        self.assertEqual((net / device.netdev).resolve(),
                         (SYS_NET / device.netdev).resolve())


class Identity(Case):
    @classmethod
    def setUpClass(cls):
        cls.twins = []
        for _ in range(2):
            netdev = cls.enterClassContext(Netdev(
                'address 02:00:00:00:00:07 type dummy', unique_ipv4()))
            cls.twins.append(cls.enterClassContext(
                Device(netdev=netdev.name, address=netdev.ip)))
        cls.device = cls.twins[0]

    def test_device_is_a_rocev2_channel_adapter(self):
        adapter = self.open(self.device)
        self.assertEqual(self.device.read('node_type'), '1: CA')
        self.assertEqual(adapter.port().link_layer, e.IBV_LINK_LAYER_ETHERNET)
        for index in (0, self.device.gid_index):
            self.assertEqual(
                [self.device.read(f'ports/1/gid_attrs/{attribute}/{index}')
                 for attribute in ('types', 'ndevs')],
                ['RoCE v2', self.device.netdev])

    def test_vendor_is_not_zero(self):
        self.assertNotEqual(self.open(self.device).limits().vendor_id, 0)

    @not_on_rxe('makes its GUID from the MAC address alone')
    def test_guids_differ_even_on_netdevs_with_one_mac_address(self):
        guids = {self.open(twin).limits().node_guid for twin in self.twins}
        self.assertEqual(len(guids - {0}), 2)

    @not_on_rxe('reports 2.5 Gb/s on a netdev without a speed')
    def test_speed_on_a_dummy_is_that_of_a_real_adapter(self):
        gigabits = float(self.device.read('ports/1/rate').split()[0])
        self.assertTrue(10 <= gigabits <= 800, gigabits)

    @not_on_rxe(NO_PARENT)
    def test_each_device_has_a_parent_of_its_own(self):
        parents = {(twin.sysfs / 'device').resolve(strict=True)
                   for twin in self.twins}
        self.assertEqual(len(parents), 2)

    @not_on_rxe(NO_PARENT)
    def test_parent_goes_with_the_device(self):
        with Device() as device:
            parent = (device.sysfs / 'device').resolve(strict=True)
        wait_for(lambda: not parent.exists(), 'the parent to go')
