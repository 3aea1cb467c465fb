# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Which path a connection takes, `rivet set` and `rivet show`, and namespaces."""
import errno
import os
import pathlib
import socket

import pyverbs.enums as e

from harness.guest import driver, pair
from harness.guest.netns import Namespace
from lib import family
from lib.adapter import Adapter
from lib.case import Case
from lib.endpoint import UD, Endpoint, connect, introduce
from lib.env import wait_for
from lib.net import (NETDEV_MTU, CommandError, Device, Netdev, ip, neighbour, rdma, run,
                     unique_ipv4)
from lib.process import NOBODY
from lib.work import Write
from manage.observe import DeviceCase, rivet, rivet_json, rivet_only
from wire.roce import PORT
from wire.traffic import CableCase

DEVICES, SET, DIRECT = 4, 1, 1


def port_is_bound():
    return f':{PORT:04X} ' in pathlib.Path('/proc/self/net/udp').read_text()


class Paths:
    def path_of(self, a, b):
        """That a message from a to b takes."""
        device = b.adapter.device
        before = device.counter('rx_wire_requests')
        self.assert_delivers(a, b)
        return 'wire' if device.counter('rx_wire_requests') - before else 'direct'


class OneHost(Paths, DeviceCase):
    def test_off_forces_the_wire_and_a_connection_keeps_its_path(self):
        old, datagrams = self.pair(), self.pair(UD)
        self.device.set_direct('off')
        new = self.pair()
        self.assertEqual([self.path_of(*it) for it in (old, new, datagrams)],
                         ['direct', 'wire', 'wire'])
        self.device.set_direct('on')
        self.assertEqual([self.path_of(*it) for it in (old, new, datagrams, self.pair())],
                         ['direct', 'wire', 'direct', 'direct'])
        rows = rdma(f'-dd resource show qp link {self.device.name}/1 lqpn {new[0].qpn}')
        self.assertIn('transport wire', rows)

    def test_one_end_that_is_off_is_enough(self):
        other = self.enter(Device(address=neighbour(self.device.ip)))
        other.set_direct('off')
        a, b = connect(Endpoint(self.near), Endpoint(self.open(other)))
        self.assertEqual((self.path_of(a, b), self.path_of(b, a)), ('wire', 'wire'))

    def test_ends_that_chose_differently_still_talk(self):
        a, b = introduce(Endpoint(self.near), Endpoint(self.far))
        a.bring_up()
        self.device.set_direct('off')
        b.bring_up()
        self.assertEqual((self.path_of(a, b), self.path_of(b, a)), ('direct', 'wire'))

    def test_show_lists_devices_and_settings(self):
        self.device.set_direct('cross-netns')
        self.assertEqual(rivet_json('show', self.device.name), [{
            'device': self.device.name, 'netdev': self.device.netdev, 'state': 'ACTIVE',
            'mtu': 4096, 'direct': 'cross-netns', 'ack_delay': 16, 'faults': 0,
            'unplugged': False, 'added': False, 'model': 'rivet', 'model_changed': False,
            'limits': rivet_json('models', 'rivet')[0]['limits']}])
        self.assertEqual(run('rivet', 'show').splitlines()[1].split(),
                         [self.device.name, self.device.netdev, 'ACTIVE', '4096', 'cross-netns',
                          '16', 'rivet'])

    def test_bad_settings_are_refused_with_their_cause(self):
        name = self.device.name
        for argv, status, cause in (((name,), 2, "needs a setting"),
                                    ((name, 'direct', 'no'), 2, 'on, off or cross-netns'),
                                    (('absent', 'direct', 'on'), 1, 'no rivet device')):
            done = rivet('set', *argv)
            self.assertEqual((done.returncode, cause in done.stderr), (status, True), done.stderr)
        self.assertIn('CAP_NET_ADMIN', rivet('set', name, 'direct', 'off', user=NOBODY).stderr)
        with family.Family() as netlink:
            for data in ([], [family.put(DIRECT, 3)]):
                with self.assertRaises(family.Refused) as caught:
                    netlink.change(DEVICES, SET, name, *data)
                self.assertTrue(caught.exception.strerror)
        self.assertEqual(rivet_json('show', name)[0]['direct'], 'on')


class Containers(Paths, CableCase):
    def test_direct_path_crosses_only_if_both_devices_opt_in(self):
        paths = [self.path_of(*self.pair())]
        for device in (self.cable.near, self.cable.far):
            device.set_direct('cross-netns')
            a, b = self.pair()
            paths += [self.path_of(a, b), self.path_of(b, a), self.path_of(*self.pair(UD))]
        self.assertEqual(paths, ['wire'] * 4 + ['direct'] * 3)
        self.assert_mixed_traffic(a, b)

    def twin_of_the_far_end(self):
        with self.enter(Namespace()).entered():
            return self.enter(Device(address=self.cable.far.ip))

    def test_address_that_two_open_namespaces_have_goes_by_the_wire(self):
        for device in (self.cable.near, self.cable.far, self.twin_of_the_far_end()):
            device.set_direct('cross-netns')
        a, b = self.pair()
        self.assertEqual((self.path_of(a, b), self.path_of(b, a)), ('wire', 'wire'))

    def test_packets_never_reach_a_twin_in_another_namespace(self):
        twin = self.open(self.twin_of_the_far_end())
        a, b = connect(Endpoint(self.near, timeout=12, retry_cnt=1), Endpoint(twin))
        target = b.blank(8)
        self.assert_status(a.post(Write(a.filled(8), target)), e.IBV_WC_RETRY_EXC_ERR)
        self.assert_blank(target)
        self.assertGreater(self.cable.far.counter('drop_no_qp'), 0)

    def test_rdma_cm_connects_across(self):
        argv = ['rping', '-V', '-C', '5', '-S', '20000', '-a', self.cable.near.ip]
        pair.run([*argv, '-s'], self.cable.namespace.command(*argv, '-c'), pair.cm_listens)
        self.assertGreater(self.cable.near.counter('rx_wire_requests'), 10)

    def test_containers_macvlan_talks_through_the_hosts_device(self):
        container, address = self.enter(Namespace()), neighbour(self.cable.far.ip)
        ip(f'link add mv0 link {self.cable.near.netdev} netns {container.path} type macvlan')
        with container.entered():
            self.assertFalse(port_is_bound())
            ip('link set mv0 up', f'address add {address}/24 dev mv0')
            inside = self.open(self.cable.near, address=address)
            self.assertTrue(port_is_bound())
        self.assert_traffic(inside, self.far)
        with container.entered():
            ip('link delete mv0')
            wait_for(lambda: not port_is_bound(), 'the port to be given up')

    def test_qp_outlives_the_namespace_of_its_ipv6_route(self):
        container, address = Namespace(), neighbour(self.cable.far_ipv6)
        ip(f'link add mv0 link {self.cable.near.netdev} netns {container.path} type macvlan')
        with container.entered():
            ip('link set mv0 up', f'address add {address}/64 dev mv0 nodad')
            inside = self.open(self.cable.near, address=address)
        a, b = connect(Endpoint(inside, timeout=14, retry_cnt=1),
                       Endpoint(self.open(self.cable.far, address=self.cable.far_ipv6)))
        self.assert_delivers(a, b)
        container.destroy()
        wait_for(lambda: self.cable.near.find_gid(address) is None, 'the GID to go')
        # This one's end frees the memory of the last.
        with Namespace() as later, later.entered():
            device = self.enter(Device())
        wait_for(lambda: not device.exists(), 'the later namespace to go')
        self.assert_status(a.post(Write([], b.blank(8))), e.IBV_WC_RETRY_EXC_ERR)


@rivet_only
class UdpPort(Case):
    def assert_refused_with_a_finding(self, words):
        netdev = self.enter(Netdev('type dummy', unique_ipv4()))
        log = self.enter(open('/dev/kmsg', 'rb', 0))
        log.seek(0, os.SEEK_END)
        os.set_blocking(log.fileno(), False)
        with self.assertRaisesRegex(CommandError, os.strerror(errno.EADDRINUSE)):
            rdma(f'link add taken type rivet netdev {netdev.name}')
        self.assertIn(b'UDP port 4791 is in use', b''.join(iter(lambda: log.read(8192), None)))
        done = rivet('doctor')
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stdout, rf'fail +udp_port .*4791 is taken{words}')

    def test_port_is_held_while_there_is_a_device(self):
        self.assertFalse(port_is_bound())
        with Device():
            self.assertTrue(port_is_bound())
            self.assertRegex(rivet('doctor').stdout, 'ok +udp_port .*rivet has')
        self.assertFalse(port_is_bound())

    def test_program_that_holds_the_port(self):
        self.enter(socket.socket(socket.AF_INET, socket.SOCK_DGRAM)).bind(('', PORT))
        self.assert_refused_with_a_finding(',')

    def test_rxe_that_holds_the_port(self):
        driver.load('rxe')
        self.addCleanup(driver.unload, 'rxe')
        self.enter(Device(driver='rxe'))
        self.assert_refused_with_a_finding(' and rdma_rxe is loaded')


@rivet_only
class Exclusive(Case):
    """Each namespace sees its own devices, so each end is a stock program in its own."""

    def setUp(self):
        # The mode cannot change while another namespace exists, and old ones die slowly.
        wait_for(lambda: self.try_mode('exclusive'), 'exclusive mode')
        self.addCleanup(wait_for, lambda: self.try_mode('shared'), 'shared mode')
        self.container = self.enter(Namespace())
        self.address = unique_ipv4()
        self.netdev = self.enter(Netdev(f'mtu {NETDEV_MTU} type veth peer name eth9 '
                                        f'mtu {NETDEV_MTU} netns {self.container.path}',
                                        self.address)).name
        with self.container.entered():
            ip('link set eth9 up', f'address add {neighbour(self.address)}/24 dev eth9')

    @staticmethod
    def try_mode(mode):
        try:
            return rdma(f'system set netns {mode}') is not None
        except CommandError:
            return False

    def seen(self):
        inside = run(*self.container.command('rdma', 'dev'))
        return 'boxed' in rdma('dev'), 'boxed' in inside

    def assert_talks_to_the_host(self):
        host = self.enter(Device(netdev=self.netdev, address=self.address))
        host.wait_until_active()
        argv = ['rping', '-V', '-C', '5', '-a', self.address]
        pair.run([*argv, '-s'], self.container.command(
            'unshare', '-m', 'sh', '-c', 'mount -t sysfs sysfs /sys && exec "$@"', 'sh', *argv,
            '-c'), pair.cm_listens)
        with Adapter(host) as adapter:
            self.assert_traffic(adapter, adapter)

    def test_device_made_in_a_namespace_stays_there(self):
        with self.container.entered():
            rdma('link add boxed type rivet netdev eth9')
        self.assertEqual(self.seen(), (False, True))
        self.assert_talks_to_the_host()

    def add_outside(self):
        with self.container.entered():
            ip('link set eth9 netns 1')
        rdma('link add boxed type rivet netdev eth9')
        self.assertEqual(self.seen(), (True, False))

    def move_inside(self):
        os.makedirs('/run/netns', exist_ok=True)
        os.symlink(self.container.path, '/run/netns/box')
        self.addCleanup(os.unlink, '/run/netns/box')
        ip('link set eth9 netns box')
        rdma('dev set boxed netns box')
        self.assertEqual(self.seen(), (False, True))
        with self.container.entered():
            ip('link set eth9 up', f'address add {neighbour(self.address)}/24 dev eth9')

    def test_device_can_follow_its_netdev(self):
        self.add_outside()
        self.move_inside()
        self.assert_talks_to_the_host()

    def test_fault_rules_move_along_and_spare_the_new_mad_layer(self):
        self.add_outside()
        for verb in 'alloc_pd', 'create_cq', 'create_qp':
            run('rivet', 'fault', 'add', 'boxed', 'fail', verb)
        self.move_inside()
        with self.container.entered():
            self.assertEqual([rule['hits'] for rule in rivet_json('fault', 'list')], [0, 0, 0])
            run('rivet', 'fault', 'clear', 'boxed')
        self.assert_talks_to_the_host()
