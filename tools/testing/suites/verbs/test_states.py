# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The QP state machine, and the events that go with it."""
import errno

import pyverbs.enums as e

from lib import rxe
from lib.case import LinkCase
from lib.endpoint import (ERR, INIT, MASKS, PSN_COUNT, RC, REQUIRED, RESET,
                          RTR, RTS, SQD, SQE, TYPES, UC, UD, connect)
from lib.env import not_on_rxe, wait_for
from lib.memory import MIB, REMOTE_READ
from lib.work import Recv, Send, Write

NO_RESUME = 'does not resume sending when it returns to RTS'

LEGAL = {
    RESET: {RESET, INIT},
    INIT: {RESET, ERR, INIT, RTR},
    RTR: {RESET, ERR, RTS},
    RTS: {RESET, ERR, RTS, SQD},
    SQD: {RESET, ERR, RTS, SQD},
    SQE: {RESET, ERR, RTS},
    ERR: {RESET, ERR},
}
STEPS_UP = ((RESET, INIT), (INIT, RTR), (RTR, RTS))

_SENDING = {RC: 'cur_qp_state qp_access_flags min_rnr_timer',
            UC: 'cur_qp_state qp_access_flags', UD: 'cur_qp_state qkey'}

# The attributes that a transition may carry besides those that it needs.
OPTIONAL = {
    (RESET, INIT): {RC: '', UC: '', UD: ''},
    (INIT, INIT): {RC: 'pkey_index port_num qp_access_flags',
                   UC: 'pkey_index port_num qp_access_flags',
                   UD: 'pkey_index port_num qkey'},
    (INIT, RTR): {RC: 'pkey_index qp_access_flags',
                  UC: 'pkey_index qp_access_flags', UD: 'pkey_index qkey'},
    (RTR, RTS): _SENDING,
    (RTS, RTS): _SENDING,
    (RTS, SQD): dict.fromkeys((RC, UC, UD), 'en_sqd_async_notify'),
    (SQD, RTS): _SENDING,
    (SQD, SQD): {RC: 'port_num ah_attr timeout retry_cnt rnr_retry pkey_index '
                     'max_rd_atomic max_dest_rd_atomic qp_access_flags '
                     'min_rnr_timer',
                 # No ah_attr: the core adds the port to it, which UC lacks.
                 UC: 'qp_access_flags pkey_index',
                 UD: 'pkey_index qkey'},
    (RTS, ERR): {RC: '', UC: '', UD: ''},
    (RTS, RESET): {RC: '', UC: '', UD: ''},
}


class StateCase(LinkCase):
    def put_in(self, a, state):
        if self.settled_state(a) == state:
            return
        a.move_to(RESET)
        a.bring_up(min(state, RTS))
        if state == SQE:
            self.assert_status(a.post(Send(a.filled(8).but(lkey=0xbad00))),
                               e.IBV_WC_LOC_PROT_ERR)
        elif state in (SQD, ERR):
            a.move_to(state)
        self.assertEqual(self.settled_state(a), state)

    @staticmethod
    def settled_state(a):
        """A QP may refuse to leave SQD until it has drained."""
        state = a.state
        if state == SQD:
            wait_for(lambda: not a.query().sq_draining, 'the drain')
        return state

    @staticmethod
    def needed(a, old, new):
        return a.required(new) if (old, new) in STEPS_UP else {}

    def assert_not_moved(self, a, state, **fields):
        before = a.state
        with self.assert_errno(errno.EINVAL):
            a.move_to(state, **fields)
        self.assertEqual(a.state, before)


class Transitions(StateCase):
    def check_transitions(self, a, old):
        for new in LEGAL:
            with self.subTest(type=a.type, old=old, new=new):
                self.put_in(a, old)
                if new in LEGAL[old]:
                    a.move_to(new, **self.needed(a, old, new))
                    self.assertEqual(a.state, new)
                    continue
                self.assert_not_moved(a, new)
                if new in REQUIRED[a.type]:
                    self.assert_not_moved(a, new, **a.required(new))

    def test_only_legal_transitions_happen(self):
        for qp_type in TYPES.values():
            a, _ = self.endpoints(qp_type)
            for old in (RESET, INIT, RTR, RTS, SQD, ERR):
                self.check_transitions(a, old)

    @not_on_rxe(rxe.NO_SQE)
    def test_only_legal_transitions_leave_sqe(self):
        for qp_type in (UC, UD):
            self.check_transitions(self.endpoints(qp_type)[0], SQE)

    def test_each_required_attribute_is_required(self):
        for qp_type in TYPES.values():
            a, _ = self.endpoints(qp_type)
            for _, new in STEPS_UP:
                for name in a.required(new):
                    with self.subTest(type=qp_type, new=new, without=name):
                        fields = a.required(new)
                        del fields[name]
                        self.assert_not_moved(a, new, **fields)
                a.bring_up(new)

    def test_only_optional_attributes_may_be_added(self):
        for qp_type in TYPES.values():
            a, _ = self.endpoints(qp_type)
            for (old, new), optional in OPTIONAL.items():
                with self.subTest(type=qp_type, old=old, new=new):
                    self.check_extras(a, old, new, optional[qp_type].split())

    def check_extras(self, a, old, new, optional):
        values = dict(a.attrs, cur_qp_state=old, en_sqd_async_notify=0)
        needed = self.needed(a, old, new)
        self.put_in(a, old)
        for name in sorted(MASKS.keys() - {'qp_state', *needed, *optional}):
            with self.subTest(extra=name), self.assert_errno(errno.EINVAL):
                a.move_to(new, **needed, **{name: values[name]})
        self.assertEqual(a.state, old)
        a.move_to(new, **needed, **{name: values[name] for name in optional})
        self.assertEqual(a.state, new)


class Attributes(StateCase):
    def check_bad_values(self, *cases):
        for (old, new), name, value in cases:
            with self.subTest(**{name: value}):
                a, _ = self.endpoints()
                a.bring_up(old)
                self.assert_not_moved(a, new,
                                      **a.required(new) | {name: value})

    def test_values_beyond_the_devices_limits_are_refused(self):
        to_init, to_rtr, to_rts = STEPS_UP
        limits = self.near.limits()
        self.check_bad_values(
            (to_init, 'port_num', 0), (to_init, 'port_num', 2),
            (to_rtr, 'path_mtu', e.IBV_MTU_4096 + 1),
            (to_rts, 'max_rd_atomic', limits.max_qp_init_rd_atom + 1),
            (to_rts, 'timeout', 32))

    @not_on_rxe('does not check these values')
    def test_values_beyond_their_fields_are_refused(self):
        to_init, to_rtr, to_rts = STEPS_UP
        limits = self.near.limits()
        self.check_bad_values(
            (to_init, 'pkey_index', limits.max_pkeys), (to_rtr, 'path_mtu', 0),
            (to_rtr, 'max_dest_rd_atomic', limits.max_qp_rd_atom + 1),
            (to_rtr, 'min_rnr_timer', 32), (to_rts, 'retry_cnt', 8),
            (to_rts, 'rnr_retry', 8))

    def test_query_returns_what_was_set(self):
        a, b = self.pair(near=dict(
            qp_access_flags=REMOTE_READ, path_mtu=e.IBV_MTU_512, timeout=21,
            retry_cnt=5, rnr_retry=3, min_rnr_timer=9, max_rd_atomic=128,
            max_dest_rd_atomic=4, sq_psn=PSN_COUNT - 1))
        actual = a.query()
        for name in sum(REQUIRED[RC].values(), ()):
            if name != 'ah_attr':
                self.assertEqual(getattr(actual, name), a.attrs[name], name)
        for name in ('dgid', 'sgid_index', 'is_global', 'port_num'):
            self.assertEqual(getattr(actual.ah_attr, name),
                             getattr(a.attrs['ah_attr'], name), name)

    def test_refused_modify_changes_nothing(self):
        a, b = self.endpoints()
        a.bring_up(RTR)
        self.assert_not_moved(a, RTS, min_rnr_timer=3, qp_access_flags=0,
                              **a.required(RTS) | {'max_rd_atomic': 255})
        actual = a.query()
        for name in ('min_rnr_timer', 'qp_access_flags'):
            self.assertEqual(getattr(actual, name), a.attrs[name], name)
        a.bring_up()
        b.bring_up()
        self.assert_delivers(a, b)

    @not_on_rxe('takes the current state from the caller')
    def test_false_current_state_cannot_skip_a_step(self):
        a, _ = self.endpoints()
        self.assert_not_moved(a, RTS, cur_qp_state=RTS)

    def test_right_taken_away_in_rts_is_gone(self):
        a, b = self.pair()
        source, target = a.filled(8), b.blank(8)
        self.assert_done(a.post(Write(source, target)))
        b.modify(qp_access_flags=REMOTE_READ)
        self.assert_status(a.post(Write(source, target)),
                           e.IBV_WC_REM_INV_REQ_ERR)


class Establishment(StateCase):
    @not_on_rxe('does not raise the event')
    def test_first_message_in_rtr_raises_one_event(self):
        for qp_type in (RC, UC):
            a, b = self.endpoints(qp_type)
            a.bring_up()
            b.bring_up(RTR)
            self.assert_delivers(a, b)
            self.assert_event(self.far, e.IBV_EVENT_COMM_EST, b.qp)
            self.assert_delivers(a, b)
            self.assertEqual(b.state, RTR)
        self.assert_no_events(self.near, self.far)

    def test_message_in_rts_or_to_ud_raises_none(self):
        self.assert_delivers(*self.pair())
        a, b = self.endpoints(UD)
        a.bring_up()
        b.bring_up(RTR)
        self.assert_delivers(a, b)
        self.assert_no_events(self.near, self.far)


class Draining(StateCase):
    @not_on_rxe(NO_RESUME)
    def test_sqd_holds_new_sends_until_rts_and_still_receives(self):
        for name, qp_type in TYPES.items():
            with self.subTest(type=name):
                a, b = self.pair(qp_type)
                a.move_to(SQD)
                recv, send = b.expect(8), a.post(Send(a.filled(8)))
                self.assert_delivers(b, a)
                self.assert_empty(a.send_cq, b.recv_cq)
                a.move_to(RTS)
                self.assert_done(send)
                self.assert_received(recv, send)

    def test_drained_event_comes_when_asked_for(self):
        a, _ = self.pair()
        a.move_to(SQD, en_sqd_async_notify=1)
        self.assert_event(self.near, e.IBV_EVENT_SQ_DRAINED, a.qp)
        self.assertFalse(a.query().sq_draining)
        self.assert_no_events(self.near)

    @not_on_rxe('raises the event unasked')
    def test_drained_event_does_not_come_otherwise(self):
        for fields in ({}, dict(en_sqd_async_notify=0)):
            self.pair()[0].move_to(SQD, **fields)
        self.assert_no_events(self.near)

    @not_on_rxe('is drained while a send waits for a receive')
    def test_drain_waits_for_the_send_that_has_begun(self):
        a, b = self.pair()
        send = a.post(Send(a.filled(8)))
        self.assert_waits_for_receive(a)
        a.move_to(SQD, en_sqd_async_notify=1)
        self.assert_no_events(self.near)
        self.assertTrue(a.query().sq_draining)
        self.assert_not_moved(a, SQD, ah_attr=a.attrs['ah_attr'])
        self.assert_received(b.expect(8), send)
        self.assert_event(self.near, e.IBV_EVENT_SQ_DRAINED, a.qp)
        self.assert_done(send)

    @not_on_rxe(NO_RESUME)
    def test_pause_in_mid_transfer_loses_nothing(self):
        a, b = self.pair()
        source, target = a.filled(4 * MIB), b.blank(4 * MIB)
        write = a.post(Write(source, target))
        a.move_to(SQD, en_sqd_async_notify=1)
        self.assert_event(self.near, e.IBV_EVENT_SQ_DRAINED, a.qp)
        a.move_to(RTS)
        self.assert_done(write)
        self.assert_data(target.data, source.data)

    def test_held_sends_flush_in_err(self):
        a, _ = self.pair()
        a.move_to(SQD)
        send = a.post(Send(a.filled(8)))
        a.move_to(ERR)
        self.assert_flushed(send)


class Flushing(StateCase):
    def test_err_flushes_both_queues_in_order(self):
        a, _ = self.pair()
        recvs = [a.expect(8) for _ in range(5)]
        sends = [a.post(Send(a.filled(8), signaled=i % 2)) for i in range(5)]
        a.move_to(ERR)
        self.assert_flushed(*sends, *recvs)
        self.assert_empty(a.send_cq, a.recv_cq)
        self.assertEqual(self.near.events(), [])

    def test_err_flushes_receives_posted_in_init(self):
        a, _ = self.endpoints()
        a.bring_up(INIT)
        recv = a.expect(8)
        a.move_to(ERR)
        self.assert_flushed(recv)

    def test_send_posted_in_err_is_flushed(self):
        for qp_type in TYPES.values():
            a, _ = self.pair(qp_type)
            a.move_to(ERR)
            self.assert_flushed(*a.post_all([Send([]),
                                             Send([], signaled=False)]))

    @not_on_rxe(rxe.RECV_IN_ERR)
    def test_receive_posted_in_err_is_flushed(self):
        for qp_type in TYPES.values():
            a, _ = self.pair(qp_type, max_recv_wr=2)
            a.move_to(ERR)
            for _ in range(5):
                self.assert_flushed(*a.post_all([Recv([]), Recv([])]))


class Resetting(StateCase):
    def test_reset_discards_work_and_the_qp_is_as_new(self):
        a, b = self.pair()
        old = a.expect(8)
        a.post(Send(a.filled(8)))
        a.move_to(RESET)
        b.move_to(RESET)
        connect(a, b)
        self.assert_empty(a.send_cq, a.recv_cq)
        self.assert_delivers(a, b)
        self.assert_delivers(b, a)
        self.assert_blank(*old.spans)

    @not_on_rxe(rxe.SEND_ERROR)
    def test_failed_qp_connects_to_a_new_peer(self):
        for qp_type in TYPES.values():
            a, _ = self.pair(qp_type)
            self.assert_status(a.post(Send(a.filled(8).but(lkey=0xbad00))),
                               e.IBV_WC_LOC_PROT_ERR)
            a.move_to(RESET)
            _, b = connect(a, self.endpoints(qp_type)[1])
            self.assert_delivers(a, b)
            self.assert_delivers(b, a)

    @not_on_rxe(rxe.OLD_COMPLETIONS)
    def test_unpolled_completions_go_with_their_qp(self):
        for name, end in (('reset', lambda a: a.move_to(RESET)),
                          ('destroy', lambda a: a.destroy())):
            with self.subTest(name):
                cq = self.near.cq()
                shared = dict(near=dict(send_cq=cq, recv_cq=cq))
                (gone, _), (kept, _) = self.pair(**shared), self.pair(**shared)
                gone.move_to(ERR)
                kept.move_to(ERR)
                requests = [a.post(kind([])) for kind in (Send, Recv, Send)
                            for a in (gone, kept)]
                end(gone)
                self.assert_flushed(*requests[1::2])
                self.assert_empty(cq)
