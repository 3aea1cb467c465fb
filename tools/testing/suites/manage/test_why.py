# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`rivet why` names the cause."""
import os
import time

import pyverbs.enums as e

from harness.guest.netns import Namespace
from lib.endpoint import ERR, INIT, MTU, RESET, SQD, UC, UD
from lib.env import wait_for
from lib.memory import LOCAL_WRITE
from lib.net import Device, ip, neighbour, run
from lib.process import Child
from lib.work import FetchAdd, Read, Recv, Send, Write
from manage.observe import DeviceCase, SharedCase, finding, hw_counters, rivet_json


class Explaining(SharedCase):
    def assert_says(self, endpoint, kind, *words):
        found = finding(endpoint)
        self.assertEqual(found['finding'], kind)
        for part in words:
            self.assertIn(part, found['explanation'])


class Stalls(Explaining):
    def stalled(self, prepare, *words, **wrong):
        a, b = self.endpoints(timeout=0)
        a.attrs.update(wrong)
        a.bring_up()
        prepare(b)
        a.post(Send(a.filled(8)))
        self.assert_says(a, 'stalled', *words)

    def test_no_receive(self):
        self.stalled(lambda b: b.bring_up(), 'Its send of 8 bytes waits: '
                     'the peer has posted no receive. With an rnr_retry of 7 it tries for ever.')

    def test_another_psn(self):
        self.stalled(lambda b: (b.attrs.update(rq_psn=5), b.bring_up()),
                     'the peer expects another PSN: 5, not 77', 'a timeout of 0', sq_psn=77)

    def test_peer_not_ready(self):
        self.stalled(lambda b: b.bring_up(INIT), 'the peer is in the state INIT')

    def test_peer_gone(self):
        self.stalled(lambda b: b.destroy(), 'has no QP')

    def test_peer_connected_elsewhere(self):
        self.stalled(lambda b: (b.attrs.update(dest_qp_num=4242), b.bring_up()), 'to QP 4242')

    def test_address_that_nobody_has(self):
        self.stalled(lambda b: None, 'the peer does not answer',
                     ah_attr=self.near.path_to(neighbour(self.device.ip)))

    def test_paused(self):
        a, _ = self.pair()
        a.move_to(SQD)
        a.post(Send(a.filled(8)))
        self.assert_says(a, 'stalled', 'SQD')

    def test_a_stall_is_as_old_as_its_first_try(self):
        a, _ = self.pair(min_rnr_timer=1)
        a.post(Send(a.filled(8)))
        start, tries = time.monotonic_ns(), hw_counters(self.device)['req_retries']
        wait_for(lambda: hw_counters(self.device)['req_retries'] > tries + 20, 'retries')
        waited = time.monotonic_ns() - start
        self.assertGreater(finding(a)['refusal']['age_ns'], waited)


class Failures(Explaining):
    def failed(self, make, *words, peer=(), **options):
        a, b = self.pair(**options)
        a.post(make(a, b))
        self.assert_says(a, 'failed', *words)
        if peer:
            self.assert_says(b, 'failed', *peer)

    def test_past_the_end(self):
        self.failed(lambda a, b: Write(a.filled(80), b.blank(64)),
                    'Its write of 80 bytes failed with IBV_WC_REM_ACCESS_ERR: '
                    "the write ran 16 bytes past the region's end.",
                    peer=["The peer's write of 80 bytes failed: the write ran 16 bytes past"])

    def test_wrong_rkey(self):
        self.failed(lambda a, b: Read(a.blank(8), b.blank(8).but(rkey=1)),
                    'the read has an rkey that is wrong')

    def test_region_without_the_right(self):
        self.failed(lambda a, b: Write(a.blank(8), b.blank(8, access=LOCAL_WRITE)),
                    'an access flag that its region was not given')

    def test_region_of_another_domain(self):
        self.failed(lambda a, b: Send(a.blank(8, pd=self.near.new_pd())), 'IBV_WC_LOC_PROT_ERR',
                    'its local buffer has the lkey of a region in another protection domain')

    def test_qp_without_the_right(self):
        self.failed(lambda a, b: Write(a.blank(8), b.blank(8)), 'qp_access_flags of the peer',
                    peer=['qp_access_flags of this QP'], qp_access_flags=0)

    def test_no_read_depth(self):
        self.failed(lambda a, b: Read(a.blank(8), b.blank(8)), 'max_dest_rd_atomic of 0',
                    max_dest_rd_atomic=0)

    def test_misaligned_atomic(self):
        self.failed(lambda a, b: FetchAdd(a.blank(8), b.blank(16)[1:9]), 'not a multiple of 8')

    def test_short_atomic(self):
        self.failed(lambda a, b: FetchAdd(a.blank(4), b.blank(8)),
                    'fetch-and-add of 4 bytes', 'must have 8 bytes')

    def test_path_mtus_differ(self):
        self.failed(lambda a, b: Write(a.blank(2000), b.blank(2000)), 'the peer has 1024 bytes',
                    far=dict(path_mtu=e.IBV_MTU_1024))

    def test_receive_too_short(self):
        self.failed(lambda a, b: (b.expect(64), Send(a.blank(100)))[1],
                    'the peer posted a receive of 64 bytes',
                    peer=['send of 100 bytes failed with IBV_WC_LOC_LEN_ERR: this QP posted'])

    def test_receive_past_the_end(self):
        self.failed(lambda a, b: (b.post(Recv(b.blank(8).but(length=9))), Send(a.blank(9)))[1],
                    "the peer's receive buffer ran 1 byte past", peer=['its receive buffer'])

    def test_retries_ran_out(self):
        self.failed(lambda a, b: Send(a.blank(8)), 'IBV_WC_RNR_RETRY_EXC_ERR',
                    'posted no receive', rnr_retry=0)

    def test_overrun(self):
        a, b = self.pair(near=dict(send_cq=self.near.cq(1)))
        a.post_all(Write(a.blank(8), b.blank(8)) for _ in range(2))
        self.assert_says(a, 'failed', 'the CQ of its send queue overran')

    def test_datagram_too_long(self):
        self.failed(lambda a, b: Send(a.blank(MTU + 1)), 'limit of 4096 bytes', qp_type=UD)

    def test_moved_to_error_by_its_owner(self):
        a, _ = self.pair()
        a.move_to(ERR)
        self.assert_says(a, 'failed', 'its owner moved it')


class Losses(Explaining):
    def test_wrong_qkey(self):
        a, _ = self.pair(UD)
        self.assert_done(*a.post_all(Send(a.filled(8), qkey=5) for _ in range(3)))
        self.assert_says(a, 'losing', 'the peer has another Q_Key. Losses so far: 3.')

    def test_datagram_too_long_for_the_receive(self):
        a, b = self.pair(UD)
        b.expect(7)
        self.assert_done(a.post(Send(a.filled(8))))
        self.assert_says(b, 'losing', 'receive', '47 bytes')

    def test_a_long_message_is_one_loss_with_its_first_reason(self):
        a, _ = self.pair(UC)
        self.assert_done(a.post(Send(a.filled(200000))))
        self.assert_says(a, 'losing', 'posted no receive. Losses so far: 1.')


class History(DeviceCase):
    def findings(self):
        return rivet_json('why', self.device.name)

    def words(self):
        return run('rivet', 'why', self.device.name)

    def fail_one(self, size=9):
        a, _ = self.pair()
        self.assert_status(a.post(Send(a.blank(size).but(lkey=1))), e.IBV_WC_LOC_PROT_ERR)
        return a

    def test_healthy_qps_and_ordinary_ends_are_not_news(self):
        a, b = self.pair()
        self.assert_delivers(a, b)
        b.expect(8)
        a.move_to(ERR)
        a.destroy()
        self.assertEqual(self.findings(), [])
        self.assertIn('Nothing to report', self.words())

    def test_seeing_no_qp_is_not_called_health(self):
        self.assertIn('no QP of a rivet device is visible',
                      run('unshare', '--pid', '--fork', 'rivet', 'why'))

    def test_a_peer_is_not_named_if_two_qps_could_be_it(self):
        def stall():
            a, b = self.pair()
            a.post(Send(a.filled(8)))
            return b.qpn

        peer = stall()
        with self.enter(Namespace()).entered():
            self.near = self.far = self.open(self.enter(Device(address=self.device.ip)))
            self.assertEqual(stall(), peer)
        self.assertEqual(run('rivet', 'why').count(f'QP {peer} at {self.device.ip}.\n'), 2)

    def test_a_failure_outlives_its_program(self):
        def program(ready):
            self.near = self.far = self.open(self.device)
            self.fail_one()

        with Child(program) as child:
            self.assertEqual(child.exit_code(), 0)
        found, = rivet_json('why', self.device.name)
        self.assertEqual((found['pid'], found['current'], found['dst_addr']),
                         (child.pid, False, self.device.ip))
        self.assertRegex(self.words(), rf'pid {child.pid}\) failed .* ago, and has since '
                         r'been destroyed or reset\n +Its send of 9 bytes failed')

    def test_a_failure_is_listed_once(self):
        a = self.fail_one()
        self.assertEqual([qp['current'] for qp in self.findings()], [True])
        a.move_to(RESET)
        self.assertEqual([qp['current'] for qp in self.findings()], [False])

    def test_a_cause_comes_before_its_effect_and_keeps_its_time(self):
        a, b = self.pair()
        b.expect(8)
        before = time.time_ns()
        self.assert_status(a.post(Send(a.filled(9))), e.IBV_WC_REM_INV_REQ_ERR)
        after, numbers = time.time_ns(), [b.qpn, a.qpn]
        a.destroy()
        b.destroy()
        first, second = ([(qp['qp_num'], qp['failure']['time_ns'], qp['time'])
                          for qp in self.findings()] for _ in range(2))
        self.assertEqual(first, second)
        self.assertEqual([qpn for qpn, _, _ in first], numbers)
        self.assertTrue(before < first[0][1] < first[1][1] < after, (before, first, after))

    def test_the_most_recent_are_kept(self):
        for size in range(1, 71):
            self.fail_one(size).destroy()
        self.assertEqual([qp['failure']['length'] for qp in self.findings()], list(range(7, 71)))

    def test_the_peer_and_its_program_are_named(self):
        a, b = self.pair(timeout=0)
        ip(f'link set {self.device.netdev} carrier off')
        wait_for(lambda: self.near.port().state == e.IBV_PORT_DOWN, 'the port to go down')
        a.post(Send(a.filled(8)))
        self.assertRegex(self.words(), (
            rf'{self.device.name} RC QP {a.qpn} \(.*, pid {os.getpid()}\) has been stalled for .*\n'
            rf'.*the port is down.*\n +Its peer is QP {b.qpn} at {self.device.ip} \(.*pid '))
