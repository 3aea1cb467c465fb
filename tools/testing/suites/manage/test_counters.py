# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`rdma statistic show link` is exact, and sysfs agrees."""
import os

import pyverbs.enums as e

from harness.guest import pair
from lib.endpoint import INIT, MTU, UC, UD, Endpoint, introduce
from lib.env import wait_for
from lib.memory import LOCAL_WRITE
from lib.net import Device, ip, neighbour, rdma
from lib.work import CompareSwap, FetchAdd, Read, Recv, Send, Write
from manage.observe import (DeviceCase, hw_counters, link_counters, nonzero, port_counter,
                            rivet_json)

IMPATIENT = dict(timeout=16, retry_cnt=2)


def traffic(**operations):
    """The counters after each operation's (requests, bytes) has arrived."""
    counters = {}
    for side in ('tx', 'rx'):
        for name, (requests, size) in operations.items():
            counters |= {f'{side}_{name}_requests': requests, f'{side}_{name}_bytes': size}
        counters[f'{side}_direct_requests'] = sum(both[0] for both in operations.values())
        counters[f'{side}_direct_bytes'] = sum(both[1] for both in operations.values())
    return nonzero(counters)


class CounterCase(DeviceCase):
    def assert_counted(self, **expected):
        """These, and no other counter but `doorbells`."""
        counters = nonzero(link_counters(self.device))
        counters.pop('doorbells', None)
        self.assertEqual(counters, expected)


class Traffic(CounterCase):
    def test_a_new_port_has_counted_nothing(self):
        self.assertEqual(nonzero(link_counters(self.device)), {})

    def test_each_operation_has_its_requests_and_bytes(self):
        a, b = self.pair()
        target = b.blank(200000)
        self.assert_delivers(a, b, 100)
        self.assert_delivers(a, b, 0, imm=1)
        self.assert_delivers(b, a, 7, inline=True)
        b.expect(0)
        self.assert_done(*a.post_all([
            Write(a.filled(200000), target), Write(a.filled(5), target, imm=1),
            Read(a.blank(70001), target),
            FetchAdd(a.blank(8), target[:8]), CompareSwap(a.blank(8), target[:8])]))
        self.assert_counted(**traffic(send=(3, 107), write=(2, 200005), read=(1, 70001),
                                      atomic=(2, 16)))

    def test_unreliable_traffic_counts_without_the_header(self):
        self.assert_delivers(*self.pair(UD), 200)
        self.assert_delivers(*self.pair(UC), 5000)
        self.assert_counted(**traffic(send=(2, 5200)))

    def test_a_list_rings_one_doorbell(self):
        a, b = self.pair()
        source, target = a.filled(8), b.blank(8)
        for _ in range(3):
            self.assert_done(*a.post_all(Write(source, target) for _ in range(10)))
        self.assertEqual(link_counters(self.device)['doorbells'], 3)

    def test_two_programs_on_two_cpus_lose_no_count(self):
        common = ['ib_write_bw', '-d', self.device.name, '-x', str(self.device.gid_index),
                  '-s', '24', '-n', '5000', '-b', '-F', '-N']
        pair.run(common, [*common, self.device.ip])
        self.assert_counted(**traffic(write=(10000, 240000)))

    def test_sysfs_is_fresh_at_each_read(self):
        a, b = self.pair()
        source, target = a.filled(8), b.blank(8)
        for count in range(1, 50):
            self.assert_done(a.post(Write(source, target)))
            self.assertEqual(self.device.read('ports/1/hw_counters/tx_write_requests'), str(count))

    def test_every_way_of_asking_gives_the_same(self):
        self.assert_delivers(*self.pair())
        counters = link_counters(self.device)
        self.assertEqual(hw_counters(self.device), counters)
        self.assertEqual(rivet_json('stats', self.device.name)[0]['counters'], counters)


class Retries(CounterCase):
    def test_rnr_retries_run_out(self):
        a, b = self.pair(rnr_retry=3, min_rnr_timer=1)
        self.assert_status(a.post(Send(a.filled(8))), e.IBV_WC_RNR_RETRY_EXC_ERR)
        self.assert_counted(out_of_buffer=4, rnr_nak_retry_err=3, req_retries=3, req_cqe_error=1,
                            req_rnr_retries_exceeded=1, qp_failures=1)

    def test_a_message_that_was_tried_again_counts_once(self):
        a, b = self.pair(min_rnr_timer=1)
        send = a.post(Send(a.filled(50)))
        wait_for(lambda: hw_counters(self.device)['req_retries'] > 2, 'retries')
        self.assert_received(b.expect(50), send)
        self.assert_done(send)
        tries = link_counters(self.device)['req_retries']
        self.assert_counted(**traffic(send=(1, 50)), out_of_buffer=tries,
                            rnr_nak_retry_err=tries, req_retries=tries)

    def assert_lost(self, a, **drops):
        self.assert_status(a.post(Send(a.filled(8))), e.IBV_WC_RETRY_EXC_ERR)
        self.assert_counted(local_ack_timeout_err=2, req_retries=2, req_cqe_error=1,
                            req_transport_retries_exceeded=1, qp_failures=1, **drops)

    def lopsided(self, **wrong):
        a, b = introduce(Endpoint(self.near, **IMPATIENT), Endpoint(self.far))
        a.attrs.update(wrong)
        a.bring_up()
        return a, b

    def test_peer_that_is_gone(self):
        a, b = self.lopsided()
        b.destroy()
        self.assert_lost(a, drop_no_qp=3)

    def test_tries_before_a_lengthened_timeout_count_as_probes(self):
        a, b = self.pair(timeout=1, retry_cnt=2)
        b.destroy()
        self.assert_status(a.post(Send(a.filled(8))), e.IBV_WC_RETRY_EXC_ERR)
        self.assert_counted(local_ack_timeout_err=2, roce_adp_retrans=2, req_retries=4,
                            drop_no_qp=5, req_cqe_error=1, req_transport_retries_exceeded=1,
                            qp_failures=1)

    def test_peer_that_is_not_ready(self):
        a, b = self.lopsided()
        b.bring_up(INIT)
        self.assert_lost(a, drop_qp_state=3)

    def test_peer_that_is_connected_elsewhere(self):
        a, b = self.lopsided()
        b.attrs['dest_qp_num'] += 100
        b.bring_up()
        self.assert_lost(a, drop_other_peer=3)

    def test_peer_whose_device_is_gone(self):
        with Device(address=neighbour(self.device.ip)) as other:
            a, _ = self.lopsided(ah_attr=self.near.path_to(other.ip))
        self.assert_lost(a, drop_no_route=3)
        self.assertEqual(port_counter(self.device, 'port_xmit_discards'), 3)

    def test_port_that_is_down(self):
        a, _ = self.lopsided()
        ip(f'link set {self.device.netdev} carrier off')
        wait_for(lambda: self.near.port().state == e.IBV_PORT_DOWN, 'the port to go down')
        self.assert_lost(a, drop_port_down=3)
        self.assertEqual(port_counter(self.device, 'link_downed'), 1)

    def test_psn_ahead(self):
        a, b = self.lopsided(sq_psn=2)
        b.attrs['rq_psn'] = 0xffffff
        b.bring_up()
        self.assert_lost(a, out_of_sequence=3, packet_seq_err=3)

    def test_psn_behind(self):
        a, b = self.lopsided(sq_psn=0xffffff)
        b.attrs['rq_psn'] = 2
        b.bring_up()
        self.assert_lost(a, duplicate_request=3, packet_seq_err=3)


class Errors(CounterCase):
    def test_remote_access_and_the_flushes_after_it(self):
        a, b = self.pair()
        receives = [b.expect(8), b.expect(8)]
        bad, later = a.post_all([Write(a.filled(9), b.blank(8)), Send(a.filled(8))])
        self.assert_status(bad, e.IBV_WC_REM_ACCESS_ERR)
        self.assert_flushed(later, *receives)
        self.assert_counted(req_remote_access_errors=1, req_cqe_error=2, req_cqe_flush_error=1,
                            resp_remote_access_errors=1, resp_cqe_error=2,
                            resp_cqe_flush_error=2, qp_failures=2)

    def test_invalid_request(self):
        a, b = self.pair(qp_access_flags=0)
        self.assert_status(a.post(Read(a.blank(8), b.filled(8))), e.IBV_WC_REM_INV_REQ_ERR)
        self.assert_counted(req_remote_invalid_request=1, req_cqe_error=1,
                            resp_invalid_request=1, qp_failures=2)

    def test_receive_too_short(self):
        a, b = self.pair()
        b.expect(7)
        self.assert_status(a.post(Send(a.filled(8))), e.IBV_WC_REM_INV_REQ_ERR)
        self.assert_counted(req_remote_invalid_request=1, req_cqe_error=1,
                            resp_local_length_error=1, resp_cqe_error=1, qp_failures=2)

    def test_receive_with_a_bad_key(self):
        a, b = self.pair()
        b.post(Recv(b.blank(8).but(lkey=1)))
        self.assert_status(a.post(Send(a.filled(8))), e.IBV_WC_REM_OP_ERR)
        self.assert_counted(req_remote_operation_errors=1, req_cqe_error=1,
                            resp_local_protection_errors=1, resp_cqe_error=1, qp_failures=2)

    def test_local_errors(self):
        a, _ = self.pair()
        self.assert_status(a.post(Send(a.filled(8).but(lkey=1))), e.IBV_WC_LOC_PROT_ERR)
        a, _ = self.pair(UD)
        self.assert_status(a.post(Send(a.filled(MTU + 1))), e.IBV_WC_LOC_LEN_ERR)
        self.assert_counted(req_local_protection_errors=1, req_local_length_error=1,
                            req_cqe_error=2, qp_failures=2)

    def test_an_overrun_counts_once(self):
        a, b = self.pair(near=dict(send_cq=self.near.cq(1)))
        source, target = a.filled(8), b.blank(8)
        a.post_all(Write(source, target) for _ in range(5))
        self.assert_event(self.near, e.IBV_EVENT_CQ_ERR)
        self.assertEqual(link_counters(self.device)['cq_overruns'], 1)

    def test_dropped_messages_count_as_sent_only(self):
        a, b = self.pair(UD)
        self.assert_done(*a.post_all([Send(a.filled(10)), Send(a.filled(10), qkey=5)]))
        a, b = self.pair(UC)
        self.assert_done(a.post(Write(a.filled(10), b.blank(10, access=LOCAL_WRITE))))
        self.assert_counted(tx_send_requests=2, tx_send_bytes=20, tx_write_requests=1,
                            tx_write_bytes=10, tx_direct_requests=3, tx_direct_bytes=30,
                            out_of_buffer=1, drop_bad_qkey=1, resp_remote_access_errors=1)


class Optional(CounterCase):
    def test_they_count_only_while_they_are_on(self):
        link = f'link {self.device.name}/1'
        a, b = self.pair()
        self.assertRegex(rdma(f'statistic mode supported {link}'),
                         r'optional-counters\s+busy_time_ns,\s*request_time_ns\s*$')
        self.assert_delivers(a, b)
        self.assertNotIn('busy_time_ns', link_counters(self.device))

        rdma(f'statistic set {link} optional-counters busy_time_ns')
        self.assertEqual(link_counters(self.device)['busy_time_ns'], 0)
        self.assert_delivers(a, b)
        counters = link_counters(self.device)
        self.assertGreater(counters['busy_time_ns'], 0)
        self.assertNotIn('request_time_ns', counters)

        rdma(f'statistic set {link} optional-counters request_time_ns')
        self.assert_delivers(a, b)
        rdma(f'statistic set {link} optional-counters busy_time_ns,request_time_ns')
        later = link_counters(self.device)
        self.assertEqual(later['busy_time_ns'], counters['busy_time_ns'])
        self.assertGreater(later['request_time_ns'], 0)

        rdma(f'statistic unset {link} optional-counters')
        self.assertNotIn('request_time_ns', rivet_json('stats', self.device.name)[0]['counters'])


class PortCounters(DeviceCase):
    def test_data_is_in_words_and_goes_the_way_that_it_moves(self):
        other = self.enter(Device(address=neighbour(self.device.ip)))
        self.far = self.open(other)
        a, b = self.pair()
        self.assert_done(a.post(Write(a.filled(3 * MTU + 4), b.blank(4 * MTU))),
                         a.post(Read(a.blank(2 * MTU), b.filled(2 * MTU))))
        for device, out, back in ((self.device, 'xmit', 'rcv'), (other, 'rcv', 'xmit')):
            self.assertEqual(
                [port_counter(device, name) for name in
                 (f'port_{out}_data', f'port_{out}_packets', f'unicast_{out}_packets',
                  f'port_{back}_data', f'port_{back}_packets')],
                [3 * MTU // 4 + 1, 4 + 1, 4 + 1, 2 * MTU // 4, 2])

    def test_every_file_reads_as_a_number(self):
        names = os.listdir(self.device.sysfs / 'ports/1/counters')
        self.assertIn('port_rcv_errors', names)
        self.assertEqual({port_counter(self.device, name) for name in names}, {0})
