# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A kernel consumer's use of the device. The checks are in the module."""
import contextlib
import unittest

import pyverbs.enums as e

from kernel.consumer import Consumer
from lib.case import Case
from lib.endpoint import Endpoint, connect
from lib.env import DRIVER, wait_for
from lib.net import Device, ip, unique_ipv6
from lib.work import Read, Recv, Send, Write


def setUpModule():
    if DRIVER != 'rivet':
        raise unittest.SkipTest('the test module is built only with rivet')


class OnOneDevice(Case):
    @classmethod
    def setUpClass(cls):
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        cls.device = stack.enter_context(Device())

    def assert_passes(self, case, address=None):
        self.enter(Consumer(self.device, case, address))

    def add_ipv6_address(self):
        address = unique_ipv6()
        ip(f'address add {address}/64 dev {self.device.netdev} nodad')
        self.device.wait_for_gid(address)
        return address


class Module(OnOneDevice):
    def test_a_failed_check_fails_the_load_and_says_why(self):
        with self.assertRaisesRegex(AssertionError, 'FAILED.*no case is called absent'):
            self.assert_passes('absent')


class Transfers(OnOneDevice):
    def test_send_write_and_read_connected_by_hand(self):
        self.assert_passes('transfers_by_hand')

    def test_send_write_and_read_connected_by_rdma_cm(self):
        self.assert_passes('transfers_by_cm')

    def test_send_write_and_read_connected_by_rdma_cm_on_ipv6(self):
        self.assert_passes('transfers_by_cm', self.add_ipv6_address())

    def test_atomics(self):
        self.assert_passes('atomics')

    def test_inline_data_is_taken_during_the_post(self):
        self.assert_passes('inline_data')

    def test_a_bad_request_is_refused_and_named(self):
        self.assert_passes('bad_posts')


class FastRegistration(OnOneDevice):
    def test_scattered_pages_act_as_one_range(self):
        self.assert_passes('fast_region_joins_pages')

    def test_pages_may_be_of_any_size_that_the_device_reports(self):
        self.assert_passes('any_page_size')

    def test_a_key_works_only_while_it_is_registered(self):
        self.assert_passes('fast_key_has_a_lifetime')

    def test_a_send_invalidates_and_says_so(self):
        self.assert_passes('send_invalidates')

    def test_mapping_anew_does_not_touch_the_live_region(self):
        self.assert_passes('remap_before_invalidating')

    def test_bad_registrations_fail(self):
        self.assert_passes('bad_registrations')


class AtomicContext(OnOneDevice):
    def test_posting_under_a_spinlock_with_interrupts_off(self):
        self.assert_passes('post_with_interrupts_off')

    def test_posting_from_a_hard_interrupt(self):
        self.assert_passes('post_from_hard_interrupt')

    def test_an_address_handle_is_made_used_and_destroyed(self):
        self.assert_passes('datagram_in_atomic_context')


class PostingFromTheHandler(OnOneDevice):
    def test_softirq(self):
        self.assert_passes('rally_in_softirq')

    def test_workqueue(self):
        self.assert_passes('rally_in_workqueue')

    def test_direct_polling(self):
        self.assert_passes('rally_by_direct_polling')

    def test_raw_handler(self):
        self.assert_passes('rally_in_raw_handler')


class Polling(OnOneDevice):
    def test_a_qps_slots_stay_taken_until_they_are_polled(self):
        self.assert_passes('slots_of_a_qp')

    def test_so_do_an_srqs(self):
        self.assert_passes('slots_of_an_srq')

    def test_fields_that_mlx5_leaves_unwritten_are_not_written(self):
        self.assert_passes('unwritten_fields')

    def test_an_opcode_of_another_qp_type_fails_in_its_completion(self):
        self.assert_passes('opcode_of_another_qp_type')

    def test_a_moderated_event_waits(self):
        self.assert_passes('moderated_event')


class Queues(OnOneDevice):
    def test_arming_reports_missed_completions(self):
        self.assert_passes('missed_events')

    def test_a_handler_runs_on_the_cpu_of_its_completion_vector(self):
        self.assert_passes('vectors_choose_cpus')

    def test_a_destroyed_qp_leaves_no_completion(self):
        self.assert_passes('destroy_with_unpolled_completions')

    def test_draining_flushes_rc_in_order(self):
        self.assert_passes('drain_rc')

    def test_draining_flushes_ud_in_order(self):
        self.assert_passes('drain_ud')

    def test_draining_leaves_an_srq_its_receives(self):
        self.assert_passes('drain_with_srq')

    def test_an_srq_keeps_its_receives_through_resizes(self):
        self.assert_passes('srq_resize')

    def test_an_srq_reports_its_limit_once(self):
        self.assert_passes('srq_limit')


class Protection(OnOneDevice):
    def test_the_global_rkey_reaches_only_kernel_memory(self):
        self.assert_passes('global_rkey_outside_kernel_memory')

    def test_the_dma_lkey_is_no_rkey(self):
        self.assert_passes('dma_lkey_is_no_rkey')


class AProgramWithTheDmaKey(OnOneDevice):
    """The module checks at the end that its bytes have not changed."""

    def setUp(self):
        consumer = self.enter(Consumer(self.device, 'lend_key'))
        key = consumer.output('lent_key')
        adapter = self.open(self.device)
        self.a, self.b = connect(Endpoint(adapter), Endpoint(adapter))
        self.lent = adapter.blank(64).but(addr=consumer.output('lent_address'),
                                          lkey=key, rkey=key)

    def test_cannot_send_from_kernel_memory(self):
        recv = self.b.expect(64)
        self.assert_status(self.a.post(Send(self.lent)), e.IBV_WC_LOC_PROT_ERR)
        self.assert_blank(*recv.spans)

    def test_cannot_receive_into_kernel_memory(self):
        recv = self.b.post(Recv(self.lent))
        self.a.post(Send(self.a.filled(64)))
        self.assert_status(recv, e.IBV_WC_LOC_PROT_ERR)

    def test_cannot_read_kernel_memory(self):
        read = self.a.post(Read(self.a.blank(64), self.lent))
        self.assert_status(read, e.IBV_WC_REM_ACCESS_ERR)
        self.assert_blank(*read.spans)

    def test_cannot_write_kernel_memory(self):
        write = self.a.post(Write(self.a.filled(64), self.lent))
        self.assert_status(write, e.IBV_WC_REM_ACCESS_ERR)


class UnderTraffic(Case):
    def start(self, case):
        self.device = self.enter(Device())
        self.consumer = self.enter(Consumer(self.device, case))
        wait_for(lambda: self.consumer.output('strokes') > 100, 'traffic')

    def assert_released(self):
        wait_for(lambda: not self.device.exists(), 'the device to go')
        self.assertIn(f'released {self.device.name}', self.consumer.log())

    def test_deleting_the_device(self):
        self.start('endless_rally_by_hand')
        self.device.delete()
        self.assert_released()

    def test_deleting_the_device_of_an_rdma_cm_connection(self):
        self.start('endless_rally_by_cm')
        self.device.delete()
        self.assert_released()

    def test_deleting_the_netdev(self):
        self.start('endless_rally_by_hand')
        ip(f'link delete {self.device.netdev}')
        self.assert_released()
