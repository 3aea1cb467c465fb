# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`rivet up` and `rivet down`."""
import json
import os
import socket
import subprocess

from harness.guest import pair
from lib.case import Case
from lib.env import wait_for
from lib.net import SYS_NET, SYS_RDMA, Device, Netdev, ip, rdma, run, unique_ipv4, unique_name
from lib.process import NOBODY
from manage.observe import rivet, rivet_json, rivet_only


def everything():
    return {path.name for folder in (SYS_RDMA, SYS_NET) for path in folder.iterdir()}


@rivet_only
class UpAndDown(Case):
    def setUp(self):
        self.before = everything()
        self.addCleanup(run, 'rivet', 'down')

    def up(self, *words):
        row, = rivet_json('up', *words)
        return row

    def netdev(self):
        return self.enter(Netdev('type dummy', unique_ipv4()))

    def assert_refuses(self, words, *argv, status=1, **options):
        before = everything()
        done = rivet(*argv, **options)
        self.assertEqual((done.returncode, done.stdout), (status, ''))
        self.assertIn(words, done.stderr)
        self.assertEqual(everything(), before)

    def test_a_netdev_can_go_by_an_altname(self):
        netdev = self.netdev()
        for altname in ('short', 'an-alternative-name-of-many-letters'):
            ip(f'link property add dev {netdev.name} altname {altname}')
            self.assertEqual(self.up(altname)['netdev'], netdev.name)
            run('rivet', 'down', altname)
            self.assertEqual(everything(), self.before | {netdev.name})

    def test_loopback_is_refused_with_what_to_do(self):
        self.assert_refuses("Run 'rivet up' alone", 'up', 'lo')

    def test_a_namespace_that_dies_leaves_nothing(self):
        run('unshare', '-nm', 'sh', '-ec', 'mount -t sysfs sysfs /sys; rivet up')
        wait_for(lambda: everything() == self.before, 'the device to go')
        self.assertEqual(os.listdir('/run/rivet'), [])

    def test_version(self):
        self.assertRegex(run('rivet', '--version'), r'^rivet \d+\.\d+\n$')

    def test_from_nothing_to_a_pingpong_and_back(self):
        row = self.up()
        self.assertEqual((row['device'], row['netdev'], row['address']),
                         ('rivet0', 'rivet-dummy0', '198.18.0.1'))
        argv = ['ibv_rc_pingpong', '-d', 'rivet0', '-g', str(row['gid_index']), '-m', '4096']
        self.assertIn('1000 iters', pair.run(argv, [*argv, row['address']])[1])
        run('rivet', 'down')
        self.assertEqual(everything(), self.before)

    def test_each_can_be_run_twice(self):
        first, made = self.up(), everything()
        self.assertEqual((self.up(), everything()), (first, made))
        self.assertEqual(run('rivet', 'up').split()[4:], list(map(str, first.values())))
        for _ in range(2):
            run('rivet', 'down', 'rivet0')
        self.assertEqual(everything(), self.before)

    def test_many_at_once_make_one_device(self):
        children = [subprocess.Popen(['rivet', 'up', '--json'], stdout=subprocess.PIPE)
                    for _ in range(4)]
        rows = [json.loads(child.communicate()[0]) for child in children]
        self.assertEqual(rows, [rows[0]] * 4)
        self.assertEqual(everything() - self.before, {'rivet0', 'rivet-dummy0'})

    def test_two_named_devices_connect_through_rdma_cm(self):
        server, client = self.up('--name', 'rxe0'), self.up('--name', 'rxe1')
        self.assertEqual((server['device'], client['device']), ('rxe0', 'rxe1'))
        self.assertEqual(self.up('--name', 'rxe1'), client)
        common = ['rping', '-a', server['address'], '-C', '2', '-V', '-v']
        self.assertIn('rdma-ping-1', pair.run(
            [*common, '-s'], [*common, '-c', '-I', client['address']], pair.cm_listens)[1])
        run('rivet', 'down', '--name', 'rxe0')
        self.assertEqual(everything() - self.before, {'rxe1', client['netdev']})

    def test_a_named_netdev_is_used_and_kept(self):
        first, second = self.netdev(), self.netdev()
        for netdev, name in ((first, 'rivet0'), (second, 'rivet1'), (first, 'rivet0')):
            row = self.up(netdev.name)
            self.assertEqual((row['device'], row['address']), (name, netdev.ip))
        run('rivet', 'down', first.name)
        self.assertEqual(everything() - self.before, {first.name, second.name, 'rivet1'})

    def test_a_vlan_gets_its_own_address(self):
        real = self.netdev()
        vlan = self.enter(Netdev(f'link {real.name} type vlan id 7', unique_ipv4()))
        row = self.up(vlan.name)
        self.assertEqual((row['address'], self.up(vlan.name)), (vlan.ip, row))

    def test_down_spares_what_up_did_not_make_and_follows_a_rename(self):
        self.up()
        other = self.enter(Device())
        self.assertEqual(self.up(other.netdev)['device'], other.name)
        rdma('dev set rivet0 name renamed')
        run('rivet', 'down', '')
        self.assertIn('renamed', everything())
        run('rivet', 'down')
        self.assertEqual(everything() - self.before, {other.name, other.netdev})

    def test_what_was_left_half_undone_is_put_right(self):
        row = self.up()
        ip(f'address flush {row["netdev"]}', f'link set {row["netdev"]} down')
        self.assertEqual(self.up()['address'], row['address'])
        rdma('link delete rivet0')
        self.assertEqual(self.up()['netdev'], row['netdev'])
        rdma('link delete rivet0')
        run('rivet', 'down')
        self.assertEqual(everything(), self.before)

    def test_an_address_in_use_is_passed_over(self):
        self.enter(Netdev('type dummy', '198.18.0.1'))
        self.assertEqual(self.up()['address'], '198.18.0.2')

    def test_refusals_name_the_cause_and_change_nothing(self):
        netdev, down = self.netdev(), unique_name('net')
        ip(f'link add {down} type dummy')
        self.addCleanup(ip, f'link delete {down}')
        self.assert_refuses("no netdev 'absent'", 'up', 'absent')
        self.assert_refuses(f'ip link set {down} up', 'up', down)
        for name in ('', 'a/b', 'x%d', '..', 'x' * 64):
            self.assert_refuses('--name takes', 'up', '--name', name, status=2)
        with socket.socket(type=socket.SOCK_DGRAM) as squatter:
            squatter.bind(('', 4791))
            self.assert_refuses('UDP port 4791', 'up')
        self.up()
        for command in ('up', 'down'):
            self.assert_refuses('only root', command, user=NOBODY)
        self.assert_refuses('rivet0 is on rivet-dummy0', 'up', netdev.name, '--name', 'rivet0')
        self.assert_refuses('takes only one', 'up', 'rivet-dummy0', '--name', 'other')
