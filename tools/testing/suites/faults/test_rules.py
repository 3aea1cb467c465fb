# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Adding, listing and removing rules."""
import errno
import os

from faults.case import add_rule
from lib.family import FAULTS, Family, Refused, put, u64
from lib.net import Device, run
from lib.process import NOBODY
from lib.work import Send
from manage.observe import DeviceCase, rivet, rivet_json

ADD, EVENT = 1, 4
ID, ACTION, VERB, ERRNO, STATUS, TIME = range(1, 7)
PROBABILITY = 14
FAIL, ERROR, DROP, DELAY = range(1, 5)


class Rules(DeviceCase):
    def listed(self):
        return {rule['id']: rule['rule'] for rule in rivet_json('fault', 'list', self.device.name)}

    def test_a_rule_is_listed_as_it_can_be_added_again(self):
        rules = [f'fail reg_mr --errno ENOMEM --pid {os.getpid()} --after 3',
                 'error --status IBV_WC_REM_OP_ERR --qpn 99 --opcode write_imm --times 2',
                 'delay --time 1500us --peer 192.0.2.1', 'rate --limit 100mbit --peer fd00::1',
                 'rate --limit 10MiB/s', 'strict --time 10ms', 'corrupt --seed 5',
                 f'drop --probability 0.25% --seed {(1 << 64) - 1}']
        self.assertEqual([add_rule(self.device, rule) for rule in rules], [*range(1, 9)])
        self.assertEqual(self.listed(), dict(enumerate(rules, 1)))
        self.assertRegex(run('rivet', 'fault', 'list'), r'MATCHES +HITS +RULE\n.* 1 +0 +0 +fail ')

    def test_a_rule_without_a_seed_gets_one_that_can_be_used_again(self):
        for _ in range(2):
            add_rule(self.device, 'drop --probability 0.5')
        one, other = self.listed().values()
        self.assertRegex(one, r'^drop --probability 50% --seed \d+$')
        self.assertNotEqual(one, other)

    def test_del_and_clear(self):
        other = self.enter(Device())
        for device in (self.device, self.device, self.device, other):
            add_rule(device, 'drop')
        run('rivet', 'fault', 'del', self.device.name, '2')
        self.assertEqual([*self.listed()], [1, 3])
        self.assertIn('no rule with that number', rivet('fault', 'del', self.device.name, 2).stderr)
        self.assertIn('2 rules inject faults', run('rivet', 'doctor', self.device.name))

        run('rivet', 'fault', 'clear', self.device.name)
        self.assertEqual(rivet_json('fault', 'add', self.device.name, 'rnr'),
                         dict(device=self.device.name, id=4))
        self.assertEqual(len(rivet_json('fault', 'list')), 2)
        run('rivet', 'fault', 'clear')
        self.assertEqual(rivet_json('fault', 'list'), [])

    def test_a_rule_is_for_its_device_and_goes_with_it(self):
        other = self.enter(Device())
        add_rule(other, 'error --status general_err')
        self.assert_delivers(*self.pair())

        add_rule(self.device, 'delay --time 3600s')
        self.pair()[0].post(Send([]))
        self.device.delete()
        self.assertEqual([rule['device'] for rule in rivet_json('fault', 'list')], [other.name])

    def test_the_limit(self):
        with Family() as family:
            for _ in range(64):
                family.change(FAULTS, ADD, self.device.name, put(ACTION, DROP))
        self.assertEqual([*self.listed()], [*range(1, 65)])
        self.assertIn('at most 64 rules', rivet('fault', 'add', self.device.name, 'drop').stderr)

    def test_all_of_it_needs_cap_net_admin(self):
        add_rule(self.device, 'rnr')
        for line in ('fault add {} drop', 'fault list {}', 'fault del {} 1', 'fault clear {}',
                     'event {} fatal'):
            with self.subTest(line):
                done = rivet(*line.format(self.device.name).split(), user=NOBODY)
                self.assertEqual((done.returncode, done.stdout), (1, ''))
                self.assertIn('CAP_NET_ADMIN', done.stderr)
        self.assertEqual(self.listed(), {1: 'rnr'})

    def test_units_are_taken_as_people_write_them(self):
        for action, option, key, value, spellings in (
                ('rate', '--limit', 'limit_bits_per_s', 10 ** 8,
                 ('100Mb/s', '100Mbit/s', '100 Mbit/s', '100mbit', '100MBIT', '0.1Gb/s',
                  '100000kb/s', '12.5MB/s', '12.5MBps', '12.5Mbytes/s')),
                ('rate', '--limit', 'limit_bits_per_s', 8 << 20, ('1MiB/s', '8Mib/s', '8mibit')),
                ('delay', '--time', 'time_ns', 10 ** 7,
                 ('10msec', '10 ms', '10000usecs', '10000\u00b5s', '0.01sec'))):
            for text in spellings:
                run('rivet', 'fault', 'add', self.device.name, action, option, text)
                rule = rivet_json('fault', 'list', self.device.name)[-1]
                self.assertEqual(rule[key], value, text)

    def test_a_wrong_rule_is_refused_with_its_cause(self):
        for line, words in (
                ('', 'the action is'), ('fail', 'followed by a verb'), ('drop x', 'no other'),
                ('fail destroy_qp', 'no verb that can'), ('fail reg_mr --qpn 5', 'not about a QP'),
                ('fail reg_mr --errno EFOO', 'like ENOMEM'),
                ('fail reg_mr --errno 93', 'No driver'),
                ('error', 'needs --status'), ('error --status success', 'no status'),
                ('drop --time 1s', 'takes no --time'), ('delay --time 5', 'like 200us'),
                ('delay --time 3601s', '--time must be from 1ns to 3600s'),
                ('rate --limit 1e3bit', 'like 100mbit'),
                ('drop --probability 2', 'from 0.0000001% to 1'),
                ('drop --opcode frob', 'no such opcode'),
                ('drop --opcode recv', 'A receive takes'), ('drop --peer x', 'neither a GID'),
                ('drop --pid 4000000', 'no such process'),
                ('drop --qpn 0x1000000', 'from 1 to 0xffffff'),
                ('fail modify_qp --qpn 1', 'never recover'),
                ('error --status wr_flush_err --qpn 1', 'never recover'),
                ('error --status loc_len_err --opcode recv --qpn 1', 'never recover'),
                ('delay --time 1001ms --qpn 1', 'up to 1 s'),
                ('rate --limit 1kbit --qpn 1', 'up to 1 s'),
                ('strict --qpn 1', 'up to 1 s'),
                ('drop --probability 0.0000000001', '--probability must be from'),
                ('delay --time 0.1ns', '--time must be from'),
                ('rate --limit 7bit', '--limit must be from 1B/s'),
                *((f'rate --limit 100{unit}', '100Mbit/s or 100MB/s')
                  for unit in ('Mbps', 'mbps', 'mb/s', 'M')),
                ('rate --limit 100', '100bit/s or 100B/s'),
                *((f'drop --times {times}', '--times must be a number from 1 to 0xffffffff')
                  for times in (0, 2 ** 64))):
            with self.subTest(line):
                done = rivet('fault', 'add', self.device.name, *line.split())
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(words, done.stderr)
        self.assertEqual(self.listed(), {})

    def test_the_kernel_checks_what_the_tool_does(self):
        for op, data, code, words in (
                (ADD, [], errno.EINVAL, 'needs an action'),
                (ADD, [put(ACTION, 9)], errno.ERANGE, 'out of range'),
                (ADD, [put(ACTION, FAIL)], errno.EINVAL, 'lacks'),
                (ADD, [put(ACTION, DROP), put(TIME, u64(1))], errno.EINVAL, 'does not take'),
                (ADD, [put(ACTION, DELAY), put(TIME, u64(0))], errno.ERANGE, 'out of range'),
                (ADD, [put(ACTION, ERROR), put(STATUS, 0)], errno.EINVAL, 'that status'),
                (ADD, [put(ACTION, DROP), put(PROBABILITY, 2 * 10 ** 9)], errno.EINVAL, 'at most'),
                (ADD, [put(ACTION, FAIL), put(VERB, 'reg_mr'), put(ERRNO, 512)], errno.ERANGE, ''),
                (EVENT, [], errno.EINVAL, 'missing'), (EVENT, [put(1, 4)], errno.EINVAL, 'number')):
            with self.subTest(data), Family() as family, self.assertRaises(Refused) as caught:
                family.change(FAULTS, op, self.device.name, *data)
            self.assertEqual(caught.exception.errno, code)
            self.assertIn(words, caught.exception.strerror)
