# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Counters for QPs, in each mode, and for regions."""
import os
import threading

import pyverbs.enums as e

from lib.endpoint import UD
from lib.env import scaled
from lib.memory import LOCAL_WRITE, REMOTE_READ
from lib.net import CommandError, rdma
from lib.process import Child
from lib.work import FetchAdd, Read, Recv, Send, Write
from manage.observe import (DeviceCase, counters_in, hw_counters, link_counters, nonzero,
                            port_counter, rdma_json, rivet_json)


class QpCounters(DeviceCase):
    def statistic(self, verb, rest=''):
        return rdma(f'statistic qp {verb} link {self.device.name}/1 {rest}')

    def bound(self):
        """Each counter's row, by its QPs."""
        return {frozenset(row['lqpn']): row
                for row in rdma_json(f'statistic qp show link {self.device.name}/1') if row}

    def sent_and_received(self):
        return {qpns: (row['tx_send_bytes'], row['rx_send_bytes'])
                for qpns, row in self.bound().items()}

    def assert_total(self, size):
        for counters in (link_counters(self.device), hw_counters(self.device),
                         rivet_json('stats', self.device.name)[0]['counters']):
            self.assertEqual((counters['tx_send_bytes'], counters['rx_send_bytes']), (size, size))
        self.assertEqual(port_counter(self.device, 'port_xmit_data'), size // 4)

    def test_without_a_mode_no_qp_is_bound(self):
        self.assert_delivers(*self.pair(), 100)
        self.assertEqual(self.bound(), {})
        self.assert_total(100)

    def test_auto_by_type(self):
        self.statistic('set', 'auto type on')
        a, b = self.pair()
        c, d = self.pair(UD)
        self.assert_delivers(a, b, 100)
        self.assert_delivers(c, d, 20)
        self.assertEqual(self.sent_and_received(), {frozenset({a.qpn, b.qpn}): (100, 100),
                                                    frozenset({c.qpn, d.qpn}): (20, 20)})
        self.assert_total(120)

        for endpoint in (a, b, c, d):
            endpoint.destroy()
        self.assertEqual(self.bound(), {})
        self.statistic('set', 'auto off')
        self.assert_total(120)

    def test_auto_by_pid(self):
        def other_program(ready):
            self.near = self.far = self.open(self.device)
            self.assert_delivers(*self.pair(), 40)
            ready()
            threading.Event().wait()

        self.statistic('set', 'auto pid on')
        with Child(other_program) as child:
            child.wait_until_ready()
            self.assert_delivers(*self.pair(), 100)
            self.assert_delivers(*self.pair(UD), 20)
            self.assertEqual({row['pid']: row['tx_send_bytes'] for row in self.bound().values()},
                             {os.getpid(): 120, child.pid: 40})
        self.assert_total(160)

    def test_manual_bind_and_unbind(self):
        a, b = self.pair()
        self.assert_delivers(a, b, 4)
        self.statistic('bind', f'lqpn {a.qpn}')
        self.assert_delivers(a, b, 40)
        self.assertEqual(self.sent_and_received(), {frozenset({a.qpn}): (40, 0)})

        counter = self.bound()[frozenset({a.qpn})]['cntn']
        self.statistic('bind', f'lqpn {b.qpn} cntn {counter}')
        self.assert_delivers(a, b, 400)
        self.assertEqual(self.sent_and_received(), {frozenset({a.qpn, b.qpn}): (440, 400)})
        self.assert_total(444)

        self.statistic('unbind', f'cntn {counter} lqpn {a.qpn}')
        self.assert_delivers(a, b, 4000)
        self.assertEqual(self.sent_and_received(), {frozenset({b.qpn}): (440, 4400)})
        self.statistic('unbind', f'cntn {counter}')
        self.assertEqual(self.bound(), {})
        self.assert_total(4444)

    def test_counters_have_ids_of_their_own_and_a_qp_takes_one(self):
        a, b = self.pair()
        self.statistic('bind', f'lqpn {a.qpn}')
        self.statistic('bind', f'lqpn {b.qpn}')
        with self.assertRaises(CommandError):
            self.statistic('bind', f'lqpn {a.qpn}')
        self.assertEqual(len({row['cntn'] for row in self.bound().values()}), 2)

    def test_errors_and_optional_counters_follow_the_qp(self):
        a, b = self.pair(rnr_retry=0)
        self.statistic('bind', f'lqpn {a.qpn}')
        rdma(f'statistic set link {self.device.name}/1 optional-counters busy_time_ns')
        self.assert_status(a.post(Send(a.filled(8))), e.IBV_WC_RNR_RETRY_EXC_ERR)
        self.assertEqual(set(nonzero(counters_in(self.bound()[frozenset({a.qpn})]))), {
            'doorbells', 'req_cqe_error', 'req_rnr_retries_exceeded', 'qp_failures',
            'busy_time_ns'})

    def test_a_message_that_cannot_leave_counts_for_its_qp(self):
        a, _ = self.pair(UD)
        self.statistic('bind', f'lqpn {a.qpn}')
        # An IPv4 address has no route to an IPv6 group.
        self.assert_done(a.post(Send(a.filled(8), ah=self.near.ah('ff0e::1'))))
        self.assertEqual(self.bound()[frozenset({a.qpn})]['drop_no_route'], 1)
        self.assertEqual(link_counters(self.device)['drop_no_route'], 1)

    def test_a_hundred_qps_on_one_counter_can_be_shown(self):
        self.statistic('set', 'auto type on')
        qpns = {end.qpn for _ in range(50) for end in self.pair()}
        self.assertEqual(list(self.bound()), [qpns])

    def test_binding_under_traffic_loses_and_doubles_nothing(self):
        a, b = self.pair()
        source, target, stop, sent = a.filled(12), b.blank(12), threading.Event(), []

        def write():
            while not stop.is_set():
                sent.extend(a.post_all(Write(source, target) for _ in range(32)))
                self.assert_done(*sent[-32:])

        writer = threading.Thread(target=write)
        writer.start()
        try:
            for _ in range(scaled(10)):
                for endpoint in (a, b):
                    self.statistic('bind', f'lqpn {endpoint.qpn}')
                for row in self.bound().values():
                    self.statistic('unbind', f'cntn {row["cntn"]}')
        finally:
            stop.set()
            writer.join()
        counters = link_counters(self.device)
        self.assertEqual((counters['tx_write_requests'], counters['rx_write_bytes']),
                         (len(sent), 12 * len(sent)))
        self.assertEqual(port_counter(self.device, 'port_rcv_packets'), len(sent))

    def test_device_goes_while_its_qps_are_bound(self):
        self.statistic('set', 'auto type on')
        self.assert_delivers(*self.pair())
        self.device.delete()
        self.assertFalse(self.device.exists())


class RegionCounters(DeviceCase):
    def regions(self):
        """The counters of each region, by its length."""
        lengths = {row['mrn']: row['mrlen']
                   for row in rdma_json(f'resource show mr dev {self.device.name}')}
        return {lengths[row['mrn']]: nonzero(counters_in(row))
                for row in rdma_json('statistic show mr')}

    def test_traffic_by_kind_of_access(self):
        a, b = self.pair()
        local, other, remote = a.filled(100000), a.filled(50), b.blank(200000)
        self.assert_done(*a.post_all([
            Write([local, other[:30]], remote), Read(local[:500], remote),
            FetchAdd(other[:8], remote[:8])]))
        self.assertEqual(self.regions(), {
            100000: dict(local_read_bytes=100000, local_write_bytes=500),
            50: dict(local_read_bytes=30, local_write_bytes=8),
            200000: dict(remote_write_bytes=100030, remote_read_bytes=500,
                         remote_atomic_bytes=8)})

    def test_lists_of_small_requests_count_once_each(self):
        a, b = self.pair(path_mtu=e.IBV_MTU_256)
        local, remote = a.filled(1000), b.blank(2000)
        names = [f'{role}_{kind}_{unit}' for role in ('tx', 'rx')
                 for kind in ('send', 'write', 'read') for unit in ('requests', 'bytes')]
        before = [self.device.counter(name) for name in names]
        b.post_all(Recv(remote) for _ in range(3))
        requests = a.post_all([*(Write(local[:300], remote, signaled=False) for _ in range(5)),
                               *(Send(local[:7]) for _ in range(3)),
                               *(Read(local[:20], remote) for _ in range(4)),
                               Write(local[:8], remote.but(addr=remote.addr + 1999))])
        self.assert_done(*requests[5:-1])
        self.assert_status(requests[-1], e.IBV_WC_REM_ACCESS_ERR)
        self.assertEqual([self.device.counter(name) - old for name, old in zip(names, before)],
                         [3, 21, 5, 1500, 4, 80] * 2)
        self.assertEqual(self.regions(), {
            1000: dict(local_read_bytes=1521, local_write_bytes=80),
            2000: dict(remote_write_bytes=1500, local_write_bytes=21, remote_read_bytes=80,
                       refused_accesses=1)})

    def test_a_try_that_moves_nothing_counts_nothing(self):
        a, b = self.pair(rnr_retry=2, min_rnr_timer=1)
        self.assert_status(a.post(Write(a.filled(10), b.blank(20), imm=1)),
                           e.IBV_WC_RNR_RETRY_EXC_ERR)
        self.assertEqual(self.regions(), {10: {}, 20: {}})

    def test_refused_accesses(self):
        source, target = self.near.filled(9), self.far.blank(8, access=LOCAL_WRITE | REMOTE_READ)
        for request in (Write(source[:8], target), Read(source, target)):
            self.assert_status(self.pair()[0].post(request), e.IBV_WC_REM_ACCESS_ERR)
        self.assertEqual(self.regions(), {9: {}, 8: dict(refused_accesses=2)})
