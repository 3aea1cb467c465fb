# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Each check finds its mistake, names the argument and the place, and passes the fix."""
import re

from faults.case import add_rule
from harness.guest.pace import stretched
from lib.env import LINK
from lib.kmod import module
from lib.net import run
from manage.observe import rivet_json
from run.case import FOUND, MISTAKES, TIMED_OUT, UNPRIVILEGED, RunCase, script

# For each mistake of tools/examples: the call that is blamed, and words of the message.
ERRORS = {
    'bad-argument': ('ibv_create_cq', 'EINVAL: cqe is 0'),
    'over-limit': ('ibv_post_recv', "num_sge is 2, and the QP's max_recv_sge is 1"),
    'bad-transition': ('ibv_modify_qp', 'cannot go from RESET to RTR'),
    'missing-attribute': ('ibv_modify_qp', 'lacks IBV_QP_MIN_RNR_TIMER, which RC needs'),
    'unexpected-attribute': ('ibv_modify_qp', 'has IBV_QP_QKEY, which RC cannot take'),
    'bad-address': ('ibv_modify_qp', 'is_global is 0'),
    'access-flags': ('ibv_reg_mr', 'IBV_ACCESS_REMOTE_WRITE, which needs IBV_ACCESS_LOCAL_WRITE'),
    'bad-memory': ('ibv_reg_mr', 'read-only'),
    'memlock': ('ibv_reg_mr', '(ulimit -l) is 512 KiB'),
    'in-use': ('ibv_destroy_cq', 'the CQ is still used by QP '),
    'wrong-state': ('ibv_post_send', 'the QP is in RESET'),
    'bad-request': ('ibv_post_send', 'a read or an atomic cannot be inline'),
    'queue-full': ('ibv_post_send', 'None of them is signalled'),
    'deadlock': ('ibv_destroy_qp', 'ibv_start_poll()'),
    'connect-rejected': ('rdma_connect', 'port 7471 was rejected with reason 8: nobody listens'),
    'stalled': ('ibv_post_send', 'the peer has posted no receive'),
    'source-changed': ('ibv_post_send', 'source of a write of 64 bytes changed'),
    'region-deregistered': ('ibv_post_send', 'deregistered before its completion was polled'),
    'buffer-unmapped': ('ibv_post_send', 'unmapped before its completion was polled'),
    'never-signalled': ('ibv_post_send', "None of the QP's 4 requests was signalled"),
    'read-depth': ('ibv_modify_qp', "max_rd_atomic is 4, and the peer's max_dest_rd_atomic is 1"),
}

# The responder of such a request fails too.
FAILURES = {
    'failed-completion': 'IBV_WC_REM_ACCESS_ERR',
    'wrong-key': 'IBV_WC_REM_ACCESS_ERR',
    'deregistered-key': 'deregistered',
}

WARNINGS = {
    'unsupported': 'no raw packet',
    'small-cq': 'the queues that feed it hold',
    'lost-message': 'dropped without a word',
    'portability': 'It needs 220 inline bytes; ',
}

# These have tests of their own, here or in the other files of this suite.
OTHERS = {'cq-overrun', 'timeout', 'poison'}
WITHOUT_EXAMPLE = {'refused', 'connect-unanswered', 'injected-fault', 'records-lost', 'unwatched'}


class Mistakes(RunCase):
    def assert_points_at(self, finding, name):
        """Some frame is the example's function, with its file and line."""
        places = {frame['function']: frame for frame in finding['stack'] + finding['other_stack']}
        frame = places[name.replace('-', '_')]
        self.assertRegex(f'{frame["file"]}:{frame["line"]}', r'mistakes\.c:[1-9]')

    def assert_fixed(self, name):
        outcome = self.mistake(name, fixed=True, **UNPRIVILEGED)
        self.assert_passes(outcome)
        self.assertNotIn(name, outcome.checks('warning'))

    def error(self, name):
        if LINK == 'fabric' and name in ('bad-address', 'connect-rejected'):
            self.skipTest('the example is about IP addresses')
        call, words = ERRORS[name]
        finding = self.assert_finds(self.mistake(name, **UNPRIVILEGED), name, words)
        self.assertEqual((finding['call'], finding['process'], finding['device']),
                         (call, 'mistakes', self.device.name))
        self.assertEqual(bool(finding['wr_id']), 'post' in call)
        self.assert_points_at(finding, name)
        self.assert_fixed(name)

    def failure(self, name):
        outcome = self.mistake(name, **UNPRIVILEGED)
        self.assertEqual(outcome.status, FOUND)
        self.assertIn(name, outcome.checks())
        self.assertLessEqual(set(outcome.checks()), {name, 'failed-completion'})
        self.assertIn(FAILURES[name], outcome.text)
        posted, = (it for it in outcome.findings if it['wr_id'] == '0x1')
        self.assert_points_at(posted, name)
        self.assert_fixed(name)

    def warning(self, name):
        outcome = self.mistake(name, **UNPRIVILEGED)
        self.assert_passes(outcome)
        self.assertIn(name, outcome.checks('warning'))
        self.assertIn(WARNINGS[name], outcome.text)
        if name != 'lost-message':
            self.assert_fixed(name)

    def test_a_limit_that_is_taken_from_the_device_is_portable(self):
        """rdma_cm asks for as many reads as the device has."""
        if LINK == 'fabric':
            self.skipTest('the example is about IP addresses')
        self.assertEqual(self.mistake('connect-rejected', fixed=True).findings, [])

    def test_cq_overrun(self):
        self.assertIn('cq-overrun', self.mistake('cq-overrun').checks())
        self.assert_fixed('cq-overrun')

    def test_timeout(self):
        outcome = self.mistake('timeout', '--timeout', stretched(5))
        self.assertEqual((outcome.status, outcome.checks()), (TIMED_OUT, ['stalled', 'timeout']))
        self.assert_points_at(outcome.only('stalled'), 'timeout')
        self.assert_fixed('timeout')

    def test_poison(self):
        self.assertEqual(self.mistake('poison').stdout, 'imm_data is 0xdbdbdbdb\n')
        self.assertEqual(self.mistake('poison', '--disable', 'poison').stdout, 'imm_data is 0\n')

    def test_every_check_and_every_example_has_a_test(self):
        tested = {*ERRORS, *FAILURES, *WARNINGS, *OTHERS}
        self.assertEqual(set(run(MISTAKES).split()), tested)
        self.assertEqual({row['check'] for row in rivet_json('run', '--list-checks')},
                         tested | WITHOUT_EXAMPLE)


for _table, _kind in ((ERRORS, Mistakes.error), (FAILURES, Mistakes.failure),
                      (WARNINGS, Mistakes.warning)):
    for _name in _table:
        setattr(Mistakes, f'test_{_name.replace("-", "_")}',
                lambda self, kind=_kind, name=_name: kind(self, name))


class Refusals(RunCase):
    def test_the_explanations_agree_with_the_kernel_on_every_attribute(self):
        """Each attribute is left out or added in turn, and the kernel decides if that is wrong."""
        outcome = self.watch(script('''
for kind in (RC, UC, UD):
    for before, state in ((RESET, INIT), (INIT, RTR), (RTR, RTS)):
        one, _ = introduce(Endpoint(adapter, kind), Endpoint(adapter, kind))
        for name in MASKS.keys() - {'qp_state'}:
            one.move_to(RESET)
            one.bring_up(before)
            fields = one.required(state)
            if fields.pop(name, None) is None:
                fields[name] = one.attrs.get(name, before if name == 'cur_qp_state' else 0)
            with refusal():
                one.move_to(state, **fields)
            if one.state != state:
                print(name)
'''))
        blamed = [it for it in outcome.findings if it['call'] == 'ibv_modify_qp']
        self.assertEqual({it['check'] for it in blamed},
                         {'missing-attribute', 'unexpected-attribute'}, outcome.text)
        self.assertEqual(sum(it['count'] for it in blamed), len(outcome.stdout.split()))
        for finding in blamed:
            self.assertEqual(len(re.findall(r'IBV_QP_\w+', finding['message'])), 1, finding)

    def test_a_gid_index_that_is_not_in_use(self):
        self.assert_finds(self.watch(script('''
one, _ = introduce(Endpoint(adapter), Endpoint(adapter))
one.attrs['ah_attr'].sgid_index = 9
with refusal():
    one.bring_up()
''')), 'bad-address', 'sgid_index is 9, where the port has no GID')

    def test_on_demand_paging_that_the_model_lacks(self):
        run('rivet', 'set', self.device.name, '--limit', 'odp=0')
        outcome = self.watch(script('''
from lib.paging import OnDemand
with refusal():
    adapter.blank(8, kind=OnDemand)
'''))
        self.assertIn('IBV_ACCESS_ON_DEMAND', outcome.only('unsupported')['message'])

    def test_a_dma_buf_of_another_exporter(self):
        with module('rivet_exporter'):
            outcome = self.watch(script('''
import fcntl
from lib import native
with open('/dev/rivet_exporter') as exporter, refusal():
    native.reg_dmabuf_mr(adapter.pd, 0, 8, 0, fcntl.ioctl(exporter, 0, 1), 0)
'''))
        self.assertIn('only the system heap, and udmabuf', outcome.only('unsupported')['message'])

    def test_a_probe_is_a_warning(self):
        outcome = self.watch(script('''
for size in (1 << 20, 1 << 16, 64):
    with refusal():
        Endpoint(adapter, max_inline_data=size)
'''))
        self.assert_passes(outcome)
        self.assertIn('over-limit', outcome.checks('warning'))
        self.assertIn('max_inline_data is 1048576', outcome.text)

    def test_a_full_queue_that_is_polled_and_tried_again_is_a_warning(self):
        outcome = self.watch(script('''
target = b.blank(8)
with refusal():
    while True:
        last = a.post(Write(a.filled(8), target))
done(last)
a.post(Write(a.filled(8), target))
time.sleep(1)
'''))
        self.assert_passes(outcome)
        self.assertIn('Some of them are signalled', outcome.only('queue-full')['message'])

    def test_a_device_that_is_gone(self):
        self.assert_finds(self.watch(script('''
adapter.device.delete()
with refusal():
    adapter.cq()
''')), 'refused', 'the device has been removed')

    def test_a_connect_without_an_answer(self):
        add_rule(self.device, 'drop --qpn 1')
        outcome = self.mistake('connect-rejected', '--timeout', stretched(8), fixed=True)
        self.assertEqual(outcome.checks(), ['connect-unanswered', 'timeout'], outcome.text)
        self.assertIn(f'{self.device.ip} port 7471 got no answer', outcome.text)
