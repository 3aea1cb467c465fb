# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Choosing a model: `rivet models`, `up --like`, `set like`, --limit, and their netlink."""
import errno
import os
import pathlib
import subprocess
import tempfile
import threading

from harness.guest import pair
from kernel.consumer import Consumer
from lib import family
from lib.adapter import Adapter
from lib.env import KERNEL
from lib.family import put, u64
from lib.net import SYS_NET, SYS_RDMA, Device, Netdev, neighbour, run, unique_name
from lib.process import NOBODY
from manage import devinfo
from manage.modelled import ADAPTERS, MODELS, ModelCase, listed
from manage.observe import rivet, rivet_json

SET, ADD = 1, 2
DIRECT, IFNAME, MODEL = 1, 4, 8
NAME, CHANGED, LIMITS = 1, 2, 3

NAMES = '''max_qp_wr max_sge max_sge_rd max_inline_data min_inline_data max_msg_sz max_qp_rd_atom
    max_qp_init_rd_atom max_cqe max_srq_wr max_srq_sge max_fast_reg_pages max_dm_size max_qp max_cq
    max_pd max_mr max_ah max_mw max_srq max_mcast_grp max_mcast_qp_attach atomic_cap atomic_write
    flush uc ud xrc srq_resize mw_type2 odp odp_implicit ack_delay qp_type_errno count_errno
    rd_atomic_errno send_errno recv_errno'''


def entry(name, value):
    return put(1, [put(1, name), put(2, u64(value))])


def model(*entries, name='test'):
    return put(MODEL, [put(NAME, name), put(LIMITS, list(entries))])


class Listing(ModelCase):
    def test_the_table_has_the_values_of_the_json(self):
        self.assertEqual(list(listed()), ['rivet', *MODELS])
        titles, *rows = map(str.split, run('rivet', 'models').split('\n\n')[1].splitlines())
        self.assertEqual(titles[1:], list(listed()))
        self.assertEqual(rows, [[name, *(str(it['limits'][name]) for it in listed().values())]
                                for name in listed()['rivet']['limits']])

    def test_names_are_only_ever_added(self):
        self.assertLessEqual(set(NAMES.split()), set(self.shown()['limits']))
        self.assertEqual(list(self.shown()['limits']), list(listed()['rivet']['limits']))

    def test_portable_is_the_tightest_of_the_adapters(self):
        for name, value in listed()['portable']['limits'].items():
            if not name.endswith('_errno'):
                self.assertEqual(value, min(listed()[it]['limits'][name] for it in ADAPTERS), name)

    def test_each_value_that_is_not_rivets_own_has_its_source(self):
        for row in listed().values():
            for name, value in row['limits'].items():
                if value != listed()['rivet']['limits'][name]:
                    self.assertRegex(row['sources'][name], r'^(github\.com/|Linux |rdma-core )')
        self.assertRegex(rivet('models', 'connectx', user=NOBODY).stdout,
                         r'\nmax_cq +524288 +16777216 +github\.com/')


class Setting(ModelCase):
    def setUp(self):
        self.give()

    def set(self, *words, **options):
        return rivet('set', self.device.name, *words, **options)

    def assert_has(self, name, changed=False, **limits):
        shown = self.shown()
        self.assertEqual((shown['model'], shown['model_changed'], shown['limits']),
                         (name, changed, listed()[name]['limits'] | limits))

    def test_there_and_back(self):
        for name in (*MODELS, 'rivet'):
            self.give(name)
            self.assert_has(name)
        self.assertEqual(run('rivet', 'show', self.device.name).split()[-1], 'rivet')

    def test_a_limit_changes_one_value_of_the_model(self):
        self.give('e810', max_sge=2, send_errno='enomem')
        self.set('--limit', 'max_srq=0x10', '--limit', 'local_ca_ack_delay=20').check_returncode()
        self.assert_has('e810', True, max_sge=2, send_errno='ENOMEM', max_srq=16, ack_delay=20)
        self.assertRegex(run('rivet', 'show', self.device.name), r' 20  e810 \(changed\)\n')
        self.assertRegex(run('rivet', 'show', self.device.name, '--limits'), r' max_sge +2\n')

    def test_a_limit_above_rivets_own_is_capped_and_said_to_be(self):
        done = self.set('like', 'connectx', '--limit', 'max_sge=64')
        self.assertEqual((done.returncode, done.stderr),
                         (0, "rivet: capped at rivet's own limits: max_sge=32 (not 64).\n"))
        self.assert_has('connectx', True, max_sge=32)

    def test_a_wrong_command_line_is_named_and_changes_nothing(self):
        for words, line in (
                ('followed by a model', 'like'), ('NAME=VALUE', '--limit max_sge'),
                ("no limit 'max'", 'like e810 --limit max=1'), ('from 1 to', '--limit max_sge=0'),
                ('max_sge must be a number', '--limit max_sge=-1'),
                ('from 0 to 31', '--limit ack_delay=32'), ('like EINVAL', '--limit send_errno=x'),
                ("not with 'direct'", 'direct off --limit uc=0')):
            done = self.set(*line.split())
            self.assertEqual((done.returncode, words in done.stderr), (2, True), done.stderr)
        self.assertIn('CAP_NET_ADMIN', self.set('like', 'e810', user=NOBODY).stderr)
        self.assertIn('no rivet device', rivet('set', 'absent', 'like', 'e810').stderr)
        self.assert_has('rivet')

    def test_a_file_names_the_model_and_its_name_stays_text(self):
        path = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()), '\x1b[2J' + 'x' * 99)
        path.write_text(devinfo.verbose())
        self.set('like', path).check_returncode()
        shown = self.shown()
        self.assertEqual(shown['model'], path.name[:63])
        self.assertEqual({name: shown['limits'][name] for name in devinfo.VALUES}, devinfo.VALUES)
        self.assertIn(' \\x1b[2Jxxx', run('rivet', 'show', self.device.name))

    def test_what_ibv_devinfo_says_of_a_model_gives_that_model_again(self):
        hidden = ('max_inline_data', 'max_fast_reg_pages', 'uc', 'mw_type2', 'max_srq_wr',
                  'max_srq_sge', 'min_inline_data')
        if KERNEL < (6, 2):
            hidden += ('flush', 'atomic_write')     # its RDMA core has no such capabilities
        for name in ('rivet', 'connectx', 'e810'):
            self.give(name)
            saved = run('ibv_devinfo', '-v', '-d', self.device.name)
            self.set('like', '-', input=saved).check_returncode()
            for limit, value in self.shown()['limits'].items():
                if limit not in hidden and not limit.endswith('_errno'):
                    self.assertEqual(value, listed()[name]['limits'][limit], (name, limit))

    def test_a_program_that_has_the_device_open_is_named(self):
        with Adapter(self.device):
            done = self.set('like', 'e810')
            self.assertEqual(done.returncode, 1)
            self.assertRegex(done.stderr, rf'in use by python[\d.]* \(pid {os.getpid()}\)\. Its')
            self.assert_has('rivet')
            self.set('--limit', 'ack_delay=3').check_returncode()
        self.set('like', 'e810').check_returncode()

    def test_a_kernel_consumer_is_named(self):
        with Consumer(self.device, 'transfers_by_hand'):
            self.assertIn("in use by the kernel's rivet_consumer. ",
                          self.set('like', 'e810').stderr)
        self.set('like', 'e810').check_returncode()

    def test_a_user_in_another_pid_namespace_is_not_named(self):
        with Adapter(self.device):
            done = subprocess.run(['unshare', '-pf', 'rivet', 'set', self.device.name, 'like',
                                   'e810'], capture_output=True, text=True)
        self.assertIn('in another pid namespace', done.stderr)

    def test_a_program_that_opens_the_device_meanwhile_keeps_the_model_that_it_finds(self):
        def change():
            with family.Family() as netlink:
                while not stop.is_set():
                    try:
                        netlink.change(family.DEVICES, SET, self.device.name,
                                       model(entry('min_inline_data', len(done) % 60)))
                        done.append(True)
                    except family.Refused as refusal:
                        refusals.add(refusal.errno)

        stop, done, refusals, seen = threading.Event(), [], set(), set()
        changer = threading.Thread(target=change)
        changer.start()
        self.addCleanup(changer.join)
        self.addCleanup(stop.set)
        while len(seen) < 10 or not refusals:
            with Adapter(self.device) as self.near:
                rooms = {self.endpoint(max_inline_data=0).cap.max_inline_data for _ in range(4)}
            self.assertEqual(len(rooms), 1)
            seen |= rooms
            stop.wait(0.01)
        self.assertEqual(refusals, {errno.EBUSY})

    def test_netlink_refuses_a_bad_model_with_its_cause_and_changes_nothing(self):
        good = entry('max_sge', 2)
        with family.Family() as netlink:
            for words, bad in (
                    ('needs a name', put(MODEL, [])), ('needs a name', model(name='')),
                    ('policy', model(name='x' * 64)), ('policy', put(MODEL, [put(CHANGED, 1)])),
                    ('name and a value', model(good, put(1, [put(1, 'uc')]))),
                    ('name and a value', model(put(1, [put(2, u64(1))]))),
                    ('no limit of that name', model(good, entry('max_sg', 1))),
                    ('out of its range', model(good, entry('max_sge', 33))),
                    ('out of its range', model(entry('max_sge', 0))),
                    ('out of its range', model(entry('max_sge', 1 << 32 | 1))),
                    ('out of its range', model(entry('send_errno', 0))),
                    ('that errno', model(entry('count_errno', errno.EPROTONOSUPPORT))),
                    ('', model(put(1, [put(1, 'uc'), put(2, 1)]))), ('', model(put(2, []))),
                    ('', put(MODEL, 1))):
                with self.assertRaises(family.Refused) as caught:
                    netlink.change(family.DEVICES, SET, self.device.name, put(DIRECT, 1), bad)
                self.assertIn(words, caught.exception.strerror)
        self.assert_has('rivet')
        self.assertEqual(self.shown()['direct'], 'on')


class Making(ModelCase):
    def setUp(self):
        self.name = unique_name('like')
        self.addCleanup(run, 'rivet', 'down')

    def up(self, *words):
        return rivet('up', '--name', self.name, *words)

    def test_rdma_cm_connects_programs_under_each_model(self):
        for name in MODELS:
            row, = rivet_json('up', '--name', self.name, '--like', name)
            shown, = rivet_json('show', self.name)
            self.assertEqual((shown['model'], shown['limits']), (name, listed()[name]['limits']))
            argv = ['rping', '-a', row['address'], '-C', '3', '-V', '-v']
            output = pair.run([*argv, '-s'], [*argv, '-c'], pair.cm_listens)[1]
            self.assertEqual(output.count('ping data'), 3)
            run('rivet', 'down')

    def test_the_mad_layer_starts_under_the_least_limits(self):
        least = [f'--limit={name}=1' for name in ('max_qp', 'max_qp_wr', 'max_sge', 'max_cq',
                                                  'max_cqe', 'max_pd', 'max_mr')]
        row, = rivet_json('up', '--name', self.name, '--limit=ud=0', '--limit=max_ah=0', *least)
        run('rivet', 'ioc', 'add', self.name, '--guid=7')
        asker = self.enter(Device(address=neighbour(row['address'])))
        self.assertEqual(len(rivet_json('ioc', 'query', asker.name, row['address'])), 1)

    def test_a_device_that_is_there_already_gets_a_model_only_if_one_is_named(self):
        for words, expected in (([], 'rivet'), (['--like', 'bnxt'], 'bnxt'), ([], 'bnxt')):
            self.up(*words).check_returncode()
            self.assertEqual(rivet_json('show', self.name)[0]['model'], expected)

    def test_it_can_be_run_again_while_a_program_runs(self):
        self.give('e810')
        self.name = self.device.name
        with Adapter(self.device):
            self.up('--like', 'e810').check_returncode()
            self.assertIn('in use by', self.up('--like', 'bnxt').stderr)

    def test_a_bad_model_makes_nothing(self):
        before = set(SYS_RDMA.iterdir()) | set(SYS_NET.iterdir())
        for words, status in ((['--like', 'absent'], 1), (['--limit', 'x=1'], 2),
                              (['--limit', 'count_errno=ENOTTY'], 1)):
            self.assertEqual(self.up(*words).returncode, status)
            self.assertEqual(rivet('fabric', 'add', self.name, *words).returncode, status)
        self.assertEqual(set(SYS_RDMA.iterdir()) | set(SYS_NET.iterdir()), before)

    def test_netlink_refuses_a_bad_new_device_with_its_cause(self):
        free = put(IFNAME, self.enter(Netdev('type dummy')).name)
        with family.Family() as netlink:
            for words, name, data in (
                    ('name a netdev', self.name, []),
                    ('name a netdev', self.name, [put(IFNAME, 'absent')]),
                    ('letters, digits', 'a%d', [free]),
                    ('has that name', self.device.name, [free]),
                    ('rivet device already', self.name, [put(IFNAME, self.device.netdev)]),
                    ('out of its range', self.name, [free, model(entry('uc', 2))])):
                with self.assertRaises(family.Refused) as caught:
                    netlink.change(family.DEVICES, ADD, name, *data)
                self.assertIn(words, caught.exception.strerror)
        self.assertFalse((SYS_RDMA / self.name).exists())
