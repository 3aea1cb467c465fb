# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The `rivet` tool: its habits, and `cm`, `top`, `stats` and `ioc`."""
import concurrent.futures
import json
import os
import pathlib
import re
import socket
import subprocess

import pyverbs.enums as e
from pyverbs.cm_enums import RAI_PASSIVE, RDMA_PS_TCP
from pyverbs.cmid import CMID, AddrInfo

from lib.env import wait_for
from lib.net import Device, ip, neighbour, run, unique_ipv6
from lib.process import NOBODY
from lib.work import Send, Write
from manage.observe import DeviceCase, link_counters, rdma_json, rivet, rivet_json

COMMANDS = ('up', 'down', 'why', 'top', 'stats', 'cm', 'doctor', 'show', 'set', 'ioc list',
            'ioc add', 'ioc update', 'ioc del', 'ioc query', 'fault list', 'fault add', 'fault del',
            'fault clear', 'event', 'fabric add', 'fabric del', 'fabric list', 'fabric link',
            'models', 'bench', 'run', 'capture', 'cdi',
            *(f'cluster {it}' for it in ('up', 'down', 'exec', 'hostfile', 'partition', 'heal',
                                         'link', 'list', 'top', 'why')))
NASTY = b'\x1b[2J"\\\n\xff\xc2\x9b'


class Habits(DeviceCase):
    def test_every_command_has_help_with_examples_and_is_in_the_manual(self):
        overview = run('rivet', '--help')
        manual = pathlib.Path('/usr/share/man/man8/rivet.8').read_text().replace('\\-', '-')
        self.assertEqual(len(re.findall(r'^  [a-z]+ (?!.*#|ioc list)', overview, re.M)),
                         len(COMMANDS))
        for command in COMMANDS:
            text = run('rivet', *command.split(), '--help')
            self.assertIn(f'\n  {command} ', overview)
            self.assertIn(f'Examples:\n  rivet {command}', text)
            self.assertIn(f'.BR "{command} "', manual)
            for option in re.findall(r'--[a-z-]+', text):
                self.assertIn(option, manual)

    def test_a_wrong_command_line_is_named(self):
        name = self.device.name
        for words, line in (
                ("no command 'frob'", 'frob'), ("no command 'ioc frob'", 'ioc frob'),
                ("no option '--frob'", 'cm --frob'), ("no option '--=1'", 'cm --=1'),
                ("no option '-x'", 'top -x'), ('one word too many', 'why a b'),
                ('needs a device', 'ioc add'), ('needs an address', f'ioc query {name}'),
                ('needs a value', 'top --count'), ('takes no value', 'stats --nonzero=1'),
                ('--count must be', 'top --count -1'), ('--interval must', 'top --interval nan'),
                ('choose one', 'stats --json --prometheus'), ('neither', f'ioc query {name} x'),
                ('--guid is missing', f'ioc del {name}'),
                ('--guid must be', f'ioc add {name} --guid 0x11112222333344445'),
                ('NAME=ID', f'ioc add {name} --guid 1 --service x'),
                ('most is 63', f'ioc add {name} --guid 1 --id {"x" * 64}'),
                ('Usage:', ''), ('Usage:', 'ioc')):
            with self.subTest(line):
                done = rivet(*line.split())
                self.assertEqual((done.returncode, done.stdout), (2, ''))
                self.assertIn(words, done.stderr)

    def test_an_unknown_device_fails_with_the_fix(self):
        for command in ('why', 'top', 'stats', 'cm', 'doctor', 'ioc list', 'ioc del --guid=1'):
            with self.subTest(command):
                done = rivet(*command.split(), 'absent')
                self.assertEqual((done.returncode, done.stdout), (1, ''))
                self.assertRegex(done.stderr, "no rivet device 'absent'.*rdma link add")

    def test_a_full_disk_is_a_failure(self):
        with open('/dev/full', 'w') as full:
            done = subprocess.run(['rivet', 'stats'], stdout=full, stderr=subprocess.PIPE)
        self.assertEqual(done.returncode, 1)

    def test_completion(self):
        for line, expected in (('w', 'why'), ('ioc ', 'add del list query update'),
                               ('top --i', '--interval'), ('-j why ', self.device.name),
                               ('ioc update x --no', '--no-services'), ('why x ', ''),
                               ('set x direct o', 'off on'), ('up l', 'lo'),
                               ('fault ', 'add clear del list'), ('fault add x r', 'rate rnr'),
                               ('event x p', 'port-down port-up'), ('set x l', 'like'),
                               ('set x like portab', 'portable'), ('up --like e8', 'e810'),
                               ('bench --only l', 'lat lists'), ('bench ', ''),
                               ('fabric add x --limit max_sge', 'max_sge= max_sge_rd=')):
            words = ['rivet', *line.split(' ')]
            self.assertEqual(run('bash', '-c', '''
                shopt -s extglob; . /usr/share/bash-completion/completions/rivet
                COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
                _rivet rivet "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}"''',
                                 'bash', *words).strip(), expected)


class Stats(DeviceCase):
    def test_table_is_aligned(self):
        self.assert_delivers(*self.pair(), 12345)
        lines = run('rivet', 'stats').splitlines()
        self.assertEqual(len(set(map(len, lines))), 1)
        self.assertEqual({name: int(value) for _, name, value in map(str.split, lines[1:])},
                         link_counters(self.device))
        self.assertNotIn(' 0\n', run('rivet', 'stats', '--nonzero'))


class Top(DeviceCase):
    def test_rates_and_errors_by_qp_and_process(self):
        a, b = self.pair()
        source, target = a.filled(1000), b.blank(1000)
        self.assert_done(a.post(Write(source, target)))
        failing, _ = self.pair()
        self.assert_status(failing.post(Send(source.but(lkey=1))), e.IBV_WC_LOC_PROT_ERR)

        top = self.enter(subprocess.Popen(['rivet', 'top', '--interval=0.2', '--json'],
                                          stdout=subprocess.PIPE))
        self.addCleanup(top.kill)
        frames = [json.loads(top.stdout.readline())]
        self.assert_done(*a.post_all(Write(source, target) for _ in range(50)))

        def total(kind, key, **which):
            return round(sum(row[key] * frame['interval_s'] for frame in frames
                             for row in frame[kind] if which.items() <= row.items()))

        def has_seen_all():
            frames.append(json.loads(top.stdout.readline()))
            return min(total('qps', 'tx_requests_per_s'), total('qps', 'rx_requests_per_s')) >= 50

        wait_for(has_seen_all, 'the writes to show')
        self.assertEqual([total('qps', 'tx_bytes_per_s', qp_num=a.qpn),
                          total('qps', 'rx_bytes_per_s', qp_num=b.qpn),
                          total('processes', 'tx_bytes_per_s', pid=os.getpid())], [50000] * 3)
        first = frames[-1]['processes'][0]
        self.assertEqual((first['pid'], first['qps'], first['errors']), (os.getpid(), 4, 1))
        self.assertIn(frames[-1]['qps'][0]['qp_num'], (a.qpn, b.qpn))

    def test_frames_as_text(self):
        a, _ = self.pair()
        a.post(Send(a.filled(8)))
        text = run('rivet', 'top', '--interval', '0.01', '--count', '2')
        self.assertEqual(len(re.findall(rf' {a.qpn} +RC +RTS +{os.getpid()} .* receive$', text,
                                        re.M)), 2)
        self.assertNotIn('\x1b', text)


class Connections(DeviceCase):
    def start(self, *argv):
        program = self.enter(subprocess.Popen(argv, stdout=subprocess.DEVNULL))
        self.addCleanup(program.kill)
        return program

    def ids(self, state, *device):
        return [row for row in rivet_json('cm', *device) if row['cm_state'] == state]

    def test_both_ends_and_the_listener(self):
        address = self.device.ip
        server = self.start('rping', '-s', '-a', address, '-p', '7100')
        listener, = wait_for(lambda: self.ids('LISTEN'), 'the listener')
        ifindex = socket.if_nametoindex(self.device.netdev)
        self.assertEqual(listener, dict(
            device=self.device.name, cm_id=listener['cm_id'], qp_num=0, bound_dev_if=ifindex,
            port_space='TCP', pid=server.pid, owner='rping', cm_state='LISTEN', node_type='CA',
            port_num=1, qp_type='RC', src_addr=f'{address}:7100', dst_addr='0.0.0.0:0',
            qp_state=None, peer_qp_num=None, counters=None))

        client = self.start('rping', '-c', '-a', address, '-p', '7100')

        def busy_ends():
            ends = [row for row in self.ids('CONNECT') if row['counters']
                    and row['counters']['rx_requests']]
            return len(ends) == 2 and sorted(ends, key=lambda row: row['dst_addr'][-5:] == ':7100')

        passive, active = wait_for(busy_ends, 'traffic')
        self.assertEqual((active['pid'], active['bound_dev_if'], active['qp_state']),
                         (client.pid, ifindex, 'RTS'))
        self.assertEqual((active['src_addr'], active['peer_qp_num']),
                         (passive['dst_addr'], passive['qp_num']))
        self.assertRegex(run('rivet', 'cm'), rf'LISTEN +TCP +{address}:7100 .* rping\n')
        self.assertEqual(
            {(row['drv_bound_dev_if'], row['drv_node_type'], row['drv_qp_type'])
             for row in rdma_json('-dd resource show cm_id')}, {(ifindex, 1, 2)})

    def test_a_wildcard_listener_is_on_each_device(self):
        other = self.enter(Device())
        self.start('udaddy')
        rows = wait_for(lambda: len(self.ids('LISTEN')) == 2 and self.ids('LISTEN'), 'listeners')
        self.assertEqual([(row['device'], row['port_space'], row['qp_type']) for row in rows],
                         [(self.device.name, 'UDP', 'UD'), (other.name, 'UDP', 'UD')])
        self.assertEqual(self.ids('LISTEN', other.name), rows[1:])

    def test_an_id_that_a_thread_made_belongs_to_its_process(self):
        def listen():
            ids.append(CMID(AddrInfo(src=self.device.ip, src_service='7102',
                                     port_space=RDMA_PS_TCP, flags=RAI_PASSIVE)))
            ids[0].listen()

        ids = []
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            thread.submit(listen).result()
            self.addCleanup(ids[0].close)
            self.assertEqual([row['pid'] for row in self.ids('LISTEN')], [os.getpid()])

    def test_ipv6(self):
        address = unique_ipv6()
        ip(f'address add {address}/64 dev {self.device.netdev} nodad')
        self.device.wait_for_gid(address)
        self.start('rping', '-s', '-a', address, '-p', '7101')
        listener, = wait_for(lambda: self.ids('LISTEN'), 'the listener')
        self.assertEqual(listener['src_addr'], f'[{address}]:7101')


class Controllers(DeviceCase):
    def ioc(self, verb, *options):
        return rivet('ioc', verb, self.device.name, *options)

    def listed(self):
        return [(ioc['guid'], ioc['id'], ioc['io_class'], ioc['services'])
                for ioc in rivet_json('ioc', 'list')]

    def test_an_update_keeps_what_it_does_not_name(self):
        guid, services = '0x0002c90300001234', [dict(name='a=b', id='0xffffffffffffffff')]
        self.ioc('add', '--guid', '0002:c903:0000:1234', '--id', 'one', '--io-class', '256',
                 '--service', f'a=b={2**64 - 1}').check_returncode()
        self.ioc('update', '--guid', guid, '--id', 'two').check_returncode()
        self.assertEqual(self.listed(), [(guid, 'two', 256, services)])
        self.assertRegex(self.ioc('list').stdout, f'1  {guid}  admin  two  a=b=0xf{{16}}\n')
        self.ioc('update', '--guid', guid[2:], '--no-services').check_returncode()
        self.assertEqual(self.listed(), [(guid, 'two', 256, [])])
        self.ioc('del', '--guid', int(guid, 16)).check_returncode()
        self.assertEqual(self.listed(), [])

    def test_refusals_name_the_cause_and_the_fix(self):
        run('sh', '-ec', f'for n in $(seq 16); do rivet ioc add {self.device.name} --guid $n; done')
        for pattern, done in (
                ('Duplicate GUID.*ioc update', self.ioc('add', '--guid=1')),
                ('unit is full.*ioc del', self.ioc('add', '--guid=17')),
                ('no controller with that GUID', self.ioc('del', '--guid=17')),
                ('CAP_NET_ADMIN.*root',
                 rivet('ioc', 'del', self.device.name, '--guid=1', user=NOBODY))):
            self.assertEqual(done.returncode, 1)
            self.assertRegex(done.stderr, pattern)
        done = self.ioc('update', '--guid=1', '--protocol=65536')
        self.assertEqual(done.returncode, 2)
        self.assertIn('--protocol must be a number from 0 to 65535', done.stderr)
        self.assertEqual(len(self.listed()), 16)

    def test_query_reads_another_devices_unit_by_either_family(self):
        asker = self.enter(Device(address=neighbour(self.device.ip)))
        self.ioc('add', '--guid=1', *(f'--service=s{n}={n}' for n in range(255)))
        self.ioc('add', '--guid=2')
        for address in (self.device.ip, self.device.read('ports/1/gids/0')):
            first, second = rivet_json('ioc', 'query', asker.name, address)
            self.assertEqual([service['name'] for service in first['services']],
                             [f's{n}' for n in range(255)])
            self.assertEqual((second['slot'], second['services']), (2, []))

    def test_query_of_nobody_fails(self):
        done = self.ioc('query', neighbour(self.device.ip))
        self.assertEqual(done.returncode, 1)
        self.assertIn('no answer from', done.stderr)


class UsersText(DeviceCase):
    def assert_stays_text(self, *argv):
        for json_option in ([], ['--json']):
            shown = subprocess.run(['rivet', *argv, *json_option], capture_output=True, check=True,
                                   env=os.environ | {'LC_ALL': 'C.UTF-8'}).stdout.decode()
            self.assertNotRegex(shown, '[\x00-\x09\x0b-\x1f\x7f-\x9f]')
            if json_option:
                self.assertIn(json.dumps(NASTY.decode(errors='replace'))[1:-1],
                              json.dumps(json.loads(shown)))
            else:
                self.assertIn('\\x1b[2J"\\\\x0a\ufffd\\xc2\\x9b', shown)

    def test_in_a_controller(self):
        subprocess.run(['rivet', 'ioc', 'add', self.device.name, '--guid=1', '--id', NASTY,
                        '--service', NASTY + b'=1'], check=True)
        self.assert_stays_text('ioc', 'list')
        self.assert_stays_text('ioc', 'query', self.device.name, self.device.ip)

    def test_in_a_programs_name(self):
        comm = pathlib.Path('/proc/self/comm')
        self.addCleanup(comm.write_bytes, comm.read_bytes().strip())
        comm.write_bytes(NASTY)
        a, _ = self.pair()
        a.post(Send(a.filled(8)))
        self.assert_stays_text('why')
        self.assert_stays_text('top', '--count=1', '--interval=0.01')
