# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Loss, congestion, and links that change under traffic."""
import ctypes
import functools
import hashlib
import json
import os
import socket
import struct
import threading
import time
from pathlib import Path

import pyverbs.enums as e

from lib.case import next_completion
from lib.endpoint import UC, UD, Endpoint, connect
from lib.env import scaled, wait_for
from lib.memory import KIB, MIB, PAGE
from lib.net import NETDEV_MTU, Device, ip, run, tc
from lib.paging import OnDemand
from lib.work import Read, Recv, Send, Write
from manage.observe import finding, rivet_json
from wire.puppet import ETH_P_IP
from wire.traffic import CableCase

SO_ATTACH_FILTER, SKF_AD_RANDOM, BPF_LOAD, BPF_RETURN = 26, -0x1000 + 56, 0x20, 6


class Loss(CableCase):
    def check(self, netem, rounds=60):
        a, b = self.pair(timeout=17)
        self.cable.impair(netem)
        self.assert_mixed_traffic(a, b, scaled(rounds) + 4)
        self.assert_mixed_traffic(b, a, scaled(rounds) + 4, seed=1)
        return {name: self.cable.near.counter(name) + self.cable.far.counter(name)
                for name in ('req_retries', 'duplicate_request', 'drop_bad_icrc')}

    def test_one_percent(self):
        self.check('loss 1%', rounds=150)

    def test_ten_percent(self):
        self.assertGreater(self.check('loss 10%')['req_retries'], 0)

    def test_reordering(self):
        self.assertGreater(self.check('delay 1ms reorder 20%')['req_retries'], 0)

    def test_duplication(self):
        self.assertGreater(self.check('duplicate 20%')['duplicate_request'], 0)

    def test_corruption(self):
        self.assertGreater(self.check('corrupt 10%')['drop_bad_icrc'], 0)

    def test_long_delay_is_not_taken_for_loss(self):
        a, b = self.pair()
        self.cable.impair('delay 50ms')
        self.assert_mixed_traffic(a, b, 2)
        before, source = self.cable.near.counter('req_retries'), a.filled(2 * MIB)
        self.assert_done(a.post(Write(source, b.blank(2 * MIB))))
        # There are 512 packets. A sender that kept probing would repeat most of them singly.
        self.assertLess(self.cable.near.counter('req_retries') - before, 128)


class Congestion(CableCase):
    def dropped(self):
        qdisc, = json.loads(run('tc', '-j', '-s', 'qdisc', 'show', 'dev', self.cable.near.netdev))
        return qdisc['drops']

    def test_fast_sender_adapts_to_a_slow_link_with_a_short_queue(self):
        for kind, netdev in ((Write, 0), (Read, 1)):
            a, b = self.pair()[::1 - 2 * netdev]
            # With a delay, netem takes a packet off its sender's hands as a switch does.
            ip(f'link set {self.cable.near.netdev} gso_max_segs 1')
            tc(f'qdisc replace dev {self.cable.near.netdev} root netem delay 1ms '
               'rate 100mbit limit 24')
            before, local, remote = self.dropped(), a.filled(4 * MIB), b.filled(4 * MIB)
            self.assert_done(a.post(kind(local, remote)))
            self.assert_data(local.data, remote.data)
            self.assertLess(self.dropped() - before, 2 * 1024, 'more than two drops a packet')

    def drops_under_incast(self, kind):
        """Four streams meet at a short queue. Each has had two requests to find its share."""
        pairs = [self.pair(path_mtu=e.IBV_MTU_1024)[::-1 if kind is Read else 1] for _ in range(4)]
        regions = [(a, a.filled(MIB // 2), b.filled(MIB // 2)) for a, b in pairs]
        for count in (2, 6):
            before = self.dropped()
            for requests in [a.post_all(kind(local, remote) for _ in range(count))
                             for a, local, remote in regions]:
                self.assert_done(*requests)
        for _, local, remote in regions:
            self.assert_data(local.data, remote.data)
        return self.dropped() - before

    def test_reads_lose_hardly_more_than_writes_under_incast(self):
        ip(f'link set {self.cable.near.netdev} gso_max_segs 1')
        tc(f'qdisc add dev {self.cable.near.netdev} root netem delay 1ms rate 50mbit limit 100')
        writes, reads = map(self.drops_under_incast, (Write, Read))
        print(f'figures: of 12288 packets, writes lose {writes} and reads {reads}')
        self.assertLess(reads, 12288 // 4)

    def test_full_netdev_queue_holds_an_unreliable_sender_back(self):
        tc(f'qdisc add dev {self.cable.near.netdev} root tbf rate 80mbit burst 100k limit 1m')
        a, b = self.pair(UC)
        source, target = a.filled(4 * MIB), b.blank(4 * MIB)
        start = time.monotonic()
        self.assert_done(a.post(Write(source, target)))
        self.assertGreater(time.monotonic() - start, 3 * MIB / 10e6)
        self.assertEqual((self.dropped(), self.cable.near.counter('drop_not_sent')), (0, 0))

    def test_qp_can_go_while_its_packets_are_queued(self):
        tc(f'qdisc add dev {self.cable.near.netdev} root tbf rate 8kbit burst 100k limit 1m')
        a, b = self.pair(UC)
        a.post(Write(a.filled(4 * MIB), b.blank(4 * MIB)))
        self.assert_empty(a.send_cq)
        a.destroy()
        tc(f'qdisc delete dev {self.cable.near.netdev} root')
        self.assert_traffic(self.near, self.far)

    def test_marks_slow_the_sender_down(self):
        a, b = self.pair()
        # What netem cannot mark, it drops.
        self.cable.do_without_arp()
        tc(f'qdisc add dev {self.cable.near.netdev} root netem loss 100% ecn')
        source, target = a.filled(8 * MIB), b.blank(8 * MIB)
        start = time.monotonic()
        self.assert_done(a.post(Write(source, target)))
        # At its slowest a stream goes at 8 MB/s.
        self.assertGreater(time.monotonic() - start, 4 * MIB / 16e6)
        self.assert_data(target.data, source.data)
        self.assertGreaterEqual(self.cable.far.counter('np_ecn_marked_roce_packets'), 2048)
        self.assertGreater(self.cable.near.counter('rp_cnp_handled'), 0)


class SlowReceiver(CableCase):
    """veth queues packets on the CPU that sends them, and here that CPU hardly gets to them."""

    def setUp(self):
        self.make_ends()
        self.assert_traffic(self.near, self.far)
        for name in ('dev_weight', 'netdev_budget'):
            setting = Path('/proc/sys/net/core', name)
            self.addCleanup(setting.write_text, setting.read_text())
            setting.write_text('1')

    def make_ends(self):
        super().setUp()
        ip(f'link set {self.cable.near.netdev} gso_max_segs 1')

    def post_and_hog_the_cpu(self, qp, *requests, meanwhile=lambda: None, seconds=0.5):
        """A thread on another CPU calls `meanwhile` while the packets wait on this one."""
        cpus, posted = os.sched_getaffinity(0), threading.Event()

        def elsewhere():
            os.sched_setaffinity(0, {max(cpus)})
            posted.wait()
            meanwhile()

        other = threading.Thread(target=elsewhere)
        other.start()
        os.sched_setaffinity(0, {min(cpus)})
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        try:
            qp.post_all(requests)
            posted.set()
            end = time.monotonic() + seconds
            # Hashing releases the interpreter's lock, and so lets the other thread run.
            while time.monotonic() < end:
                hashlib.md5(bytes(64 * KIB))
        finally:
            posted.set()
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
            os.sched_setaffinity(0, cpus)
            other.join()
        self.assert_done(*requests)

    def test_ack_from_another_cpu_does_not_overtake_a_read(self):
        """A page fault moves the send to a worker."""
        a, b = self.pair(path_mtu=e.IBV_MTU_256, retry_cnt=0, timeout=22)
        # This opens the window, so that the send need not wait for the read.
        self.assert_done(a.post(Write(a.filled(MIB), b.blank(MIB))))
        b.post(Recv(self.far.blank(PAGE, kind=OnDemand)))
        self.post_and_hog_the_cpu(a, Read(a.blank(60 * KIB), b.filled(60 * KIB)),
                                  Send(a.filled(8)))

    def assert_arrives_whole(self, source, target):
        lost = functools.partial(self.far.device.counter, 'out_of_sequence')
        wait_for(lambda: target.data == source.data or lost(), 'the written data')
        self.assertEqual(lost(), 0)

    def test_unreliable_stream_does_not_overflow_that_queue(self):
        """The queue holds 1,000 packets, and the write has 2,048."""
        a, b = self.pair(UC, path_mtu=e.IBV_MTU_256)
        source, target = a.filled(512 * KIB), b.blank(512 * KIB)
        self.post_and_hog_the_cpu(a, Write(source, target))
        self.assert_arrives_whole(source, target)

    def test_unreliable_write_from_another_cpu_does_not_overtake_that_queue(self):
        a, b = self.pair(UC, path_mtu=e.IBV_MTU_256)
        source, target = a.filled(64 * KIB), b.blank(64 * KIB)
        second = Write(source[-256:], target[-256:])
        self.post_and_hog_the_cpu(a, Write(source[:-256], target[:-256]),
                                  meanwhile=lambda: a.post(second))
        self.assert_done(second)
        self.assert_arrives_whole(source, target)


class SlowLoopback(SlowReceiver):
    """lo does the same, and also hides its packets from the socket that has sent them."""

    def make_ends(self):
        device = self.enter(Device())
        device.set_direct('off')
        self.near, self.far = self.open(device), self.open(device)
        ip('link set lo gso_max_segs 1')
        self.addCleanup(ip, 'link set lo gso_max_segs 65535')

    def add_costly_tap(self):
        """Its filter draws 500 random numbers for each packet, and keeps none."""
        code = ctypes.create_string_buffer(struct.pack('H2xi', BPF_LOAD, SKF_AD_RANDOM) * 500
                                           + struct.pack('H2xi', BPF_RETURN, 0))
        tap = self.enter(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        tap.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER,
                       struct.pack('HP', 501, ctypes.addressof(code)))
        tap.bind(('lo', ETH_P_IP))

    def slow_down(self, seconds):
        """Makes each packet take that long, or as long as 255 taps can make it."""
        a, b = self.pair(path_mtu=e.IBV_MTU_256, timeout=25)
        write = Write(a.filled(8 * KIB), b.blank(8 * KIB))
        for doublings in range(8):
            start = time.monotonic()
            self.assert_done(a.post(write))
            if time.monotonic() - start > 32 * seconds:
                break
            for _ in range(2 ** doublings):
                self.add_costly_tap()

    def test_the_window_of_a_long_round_trip_does_not_overflow_that_queue(self):
        self.slow_down(0.001)
        a, b = self.pair(path_mtu=e.IBV_MTU_256, retry_cnt=0, timeout=24)
        a.post(Write(a.filled(MIB), b.blank(MIB)))
        self.assertEqual(next_completion(a.send_cq, deadline=120).status, e.IBV_WC_SUCCESS)

    def crawling_pair(self):
        """Its window is open."""
        a, b = self.pair(path_mtu=e.IBV_MTU_256, retry_cnt=0, timeout=25)
        self.assert_done(a.post(Write(a.filled(256 * KIB), b.blank(256 * KIB))))
        self.slow_down(0.01)
        return a, b

    def test_an_ack_waits_behind_a_read_that_takes_seconds(self):
        a, b = self.crawling_pair()
        b.post(Recv(self.far.blank(PAGE, kind=OnDemand)))
        self.post_and_hog_the_cpu(a, Read(a.blank(60 * KIB), b.filled(60 * KIB)),
                                  Send(a.filled(8)), seconds=3)

    def test_a_write_waits_behind_another_that_takes_seconds(self):
        a, b = self.crawling_pair()
        second = Write(a.filled(8), b.blank(8))
        self.post_and_hog_the_cpu(a, Write(a.filled(60 * KIB), b.blank(60 * KIB)),
                                  meanwhile=lambda: a.post(second), seconds=3)
        self.assert_done(second)


class Changes(CableCase):
    def stream_until_it_fails(self, change):
        """Returns the failure that `rivet why` knows."""
        # Removal destroys the newest object first. A QP that outlived its region would NAK.
        source, target = self.near.filled(MIB), self.far.blank(MIB)
        a, _ = self.pair(timeout=14, retry_cnt=3)
        a.post_all(Write(source, target) for _ in range(8))
        change()
        a.post(Write(source, target))
        statuses = [next_completion(a.send_cq).status for _ in range(9)]
        self.assertEqual([s for s in statuses if s not in (e.IBV_WC_SUCCESS,
                                                           e.IBV_WC_WR_FLUSH_ERR)],
                         [e.IBV_WC_RETRY_EXC_ERR])
        return rivet_json('why', self.cable.near.name)[-1]['failure']

    def test_link_that_goes_down_fails_in_time_and_comes_back(self):
        near = self.cable.near
        failure = self.stream_until_it_fails(lambda: ip(f'link set {near.netdev} down'))
        self.assertEqual(failure['reason'], 'port_down')
        self.assert_event(self.near, e.IBV_EVENT_PORT_ERR)
        ip(f'link set {near.netdev} up')
        self.assert_event(self.near, e.IBV_EVENT_PORT_ACTIVE)
        self.cable.far.wait_until_active()
        self.assert_traffic(self.open(near, address=near.ip), self.far)

    def test_short_flap_of_the_far_end_loses_nothing(self):
        a, b = self.pair()
        source, target = a.filled(16 * MIB), b.blank(16 * MIB)
        write = a.post(Write(source, target))
        self.cable.impair('loss 100%')
        time.sleep(0.2)
        self.cable.impair('')
        self.assert_done(write)
        self.assert_data(target.data, source.data)

    def test_address_that_is_removed(self):
        near = self.cable.near

        def remove():
            ip(f'address delete {near.ip}/24 dev {near.netdev}')
            self.assert_event(self.near, e.IBV_EVENT_GID_CHANGE)

        self.assertIn(self.stream_until_it_fails(remove)['reason'], ('port_down', 'no_route'))
        ip(f'address add {near.ip}/24 dev {near.netdev}')
        self.assert_traffic(self.open(near, address=near.ip), self.far)

    def test_any_limit_on_batches_leaves_the_packets_good(self):
        for limit in (0, 1, 2, 65535):
            ip(f'link set {self.cable.near.netdev} gso_max_segs {limit}')
            self.assert_mixed_traffic(*self.pair(path_mtu=e.IBV_MTU_1024), rounds=2)
        self.assertEqual(self.cable.far.counter('drop_bad_icrc'), 0)

    def test_mtu_that_shrinks_below_the_paths(self):
        netdev = self.cable.near.netdev
        failure = self.stream_until_it_fails(lambda: ip(f'link set {netdev} mtu 1500'))
        self.assertEqual((failure['reason'], failure['detail']), ('over_port_mtu', 1024))
        self.assertEqual(self.near.port().active_mtu, e.IBV_MTU_1024)
        self.assert_traffic(self.near, self.far)
        ip(f'link set {netdev} mtu {NETDEV_MTU}')
        self.assert_traffic(self.near, self.far)

    def test_far_end_with_a_smaller_mtu(self):
        with self.cable.namespace.entered():
            ip(f'link set {self.cable.far.netdev} mtu 1500')
        ip(f'link set {self.cable.near.netdev} mtu 9000 gso_max_segs 1')
        wait_for(lambda: self.far.port().active_mtu == e.IBV_MTU_1024, 'the new MTU')
        a, b = self.pair(timeout=14, retry_cnt=1, far=dict(path_mtu=e.IBV_MTU_1024))
        self.assert_delivers(a, b, 1000)
        self.assert_status(a.post(Write(a.filled(4000), b.blank(4000))), e.IBV_WC_RETRY_EXC_ERR)
        self.assertIn("exceed the route's MTU of 1500",
                      rivet_json('why', self.cable.near.name)[-1]['explanation'])

    def test_route_with_a_smaller_mtu(self):
        near, far = self.cable.near, self.cable.far
        failure = self.stream_until_it_fails(
            lambda: ip(f'route add {far.ip} dev {near.netdev} mtu lock 1400'))
        self.assertEqual((failure['reason'], failure['detail']), ('over_link_mtu', 1400))

    def test_peers_device_that_is_deleted(self):
        self.assertEqual(self.stream_until_it_fails(self.cable.far.delete)['reason'], 'no_answer')

    def test_namespace_that_dies_under_traffic_takes_its_device(self):
        a, b = self.pair(timeout=14, retry_cnt=1)
        source, target = b.filled(MIB), a.blank(MIB)
        b.post_all(Write(source, target) for _ in range(32))
        self.cable.namespace.destroy()
        wait_for(lambda: not self.cable.far.exists() and not self.cable.near.exists(),
                 'both devices to go with the veth pair')
        self.assert_event(self.far, e.IBV_EVENT_DEVICE_FATAL)


class Stalls(CableCase):
    def test_why_names_a_missing_receive(self):
        a, _ = self.pair()
        a.post(Send(a.filled(KIB)))
        wait_for(lambda: finding(a)['waiting_for'] == 'receive', 'the RNR NAK')
        self.assertIn('the peer has posted no receive', finding(a)['explanation'])

    def test_why_names_a_wrong_psn(self):
        for offset, reason in ((-9, 'psn_ahead'), (9, 'psn_behind')):
            a, b = Endpoint(self.near, sq_psn=100, timeout=0), Endpoint(self.far)
            a.aim_at(b)
            b.aim_at(a)
            b.attrs['rq_psn'] += offset
            a.bring_up()
            b.bring_up()
            a.post(Send([]))
            refusal = finding(a)['refusal']
            self.assertEqual((refusal['reason'], refusal['detail']), (reason, 100 + offset))
            a.destroy()

    def test_traffic_counts_once_and_as_wire(self):
        self.assert_delivers(*connect(Endpoint(self.near, UD), Endpoint(self.far, UD)), 100)
        a, b = self.pair()
        self.cable.impair('duplicate 50% loss 5%')
        self.assert_done(a.post(Write(a.filled(MIB), b.blank(MIB))))
        for device, role in ((self.cable.near, 'tx'), (self.cable.far, 'rx')):
            self.assertEqual([device.counter(f'{role}_{name}') for name in
                              ('wire_requests', 'wire_bytes', 'direct_requests')],
                             [2, MIB + 100, 0])
