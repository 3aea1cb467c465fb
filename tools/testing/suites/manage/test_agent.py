# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The Device Management Agent, as a libibumad client sees it."""
import errno
import struct
import subprocess

from lib.kmod import module
from lib.net import Device, ip, neighbour, run, unique_ipv6
from manage.observe import BIN, DeviceCase, rivet, rivet_json

PERFORMANCE, DEVICE_MGMT = 4, 6
GET, SET, GET_RESP = 1, 2, 0x81
CLASS_PORT_INFO, UNIT_INFO, PROFILE, SERVICES = 0x01, 0x10, 0x11, 0x12
BAD_VERSION, BAD_METHOD, BAD_ATTRIBUTE, BAD_FIELD, NO_IOC = 0x04, 0x08, 0x0c, 0x1c, 0x100
DEVICE_MGMT_BIT = 1 << 19
SAMPLE_GUID = 0x0272760000005a5a


class AgentCase(DeviceCase):
    def setUp(self):
        super().setUp()
        self.client = None

    def start_client(self):
        """It asks from another device. The core matches answers only over IPv6."""
        run('modprobe', 'ib_umad')
        asker, address = self.enter(Device()), unique_ipv6()
        ip(f'address add {address}/64 dev {self.device.netdev} nodad',
           f'address add {neighbour(address)}/64 dev {asker.netdev} nodad')
        self.device.wait_for_gid(address)
        self.client = self.enter(subprocess.Popen(
            [BIN / 'mad_client', asker.name, str(asker.wait_for_gid(neighbour(address))), address],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))

    def ask(self, attribute, modifier=0, method=GET, version=1, mgmt_class=DEVICE_MGMT):
        """The answer's status and data."""
        if not self.client:
            self.start_client()
        print(*(f'{n:x}' for n in (mgmt_class, version, method, attribute, modifier)),
              file=self.client.stdin, flush=True)
        mad = bytes.fromhex(self.client.stdout.readline())
        self.assertEqual(struct.unpack_from('>xBxB12xHxxI', mad), (
            mgmt_class, GET_RESP if method == SET else method | 0x80, attribute, modifier))
        return struct.unpack_from('>H', mad, 4)[0], mad[64:]

    def get(self, attribute, modifier=0, **options):
        status, data = self.ask(attribute, modifier, **options)
        self.assertEqual(status, 0)
        return data

    def unit(self):
        """The change id, and a hexadecimal digit for each slot."""
        data = self.get(UNIT_INFO)
        change_id, slots = struct.unpack_from('>HB', data)
        states = data[4:132].hex()
        self.assertEqual(set(states[slots:]), {'f'})
        return change_id, states[:slots]

    def services(self, slot, first, last):
        data = self.get(SERVICES, slot << 16 | last << 8 | first)
        return [(name.rstrip(b'\0').decode(), number)
                for name, number in struct.iter_unpack('>40sQ', data) if any(name)]

    def ioc(self, verb, guid, *options):
        run('rivet', 'ioc', verb, self.device.name, '--guid', hex(guid), *options)

    def advertises(self):
        bit = bool(self.near.port().port_cap_flags & DEVICE_MGMT_BIT)
        self.assertEqual(bool(int(self.device.read('ports/1/cap_mask'), 16) & DEVICE_MGMT_BIT),
                         bit)
        return bit


class Answers(AgentCase):
    def test_class_port_info(self):
        self.ioc('add', 1)
        self.assertEqual(self.get(CLASS_PORT_INFO)[:8], bytes([1, 1, 0, 0, 0, 0, 0, 18]))

    def test_every_field_of_a_profile_is_in_its_place(self):
        self.ioc('add', 0x0102030405060708, '--id', 'x' * 63, '--service', 'a=1', *(
            f'--{name}={value:#x}' for name, value in (
                ('vendor-id', 0x111213), ('device-id', 0x21222324), ('device-version', 0x3132),
                ('subsys-vendor-id', 0x414243), ('subsys-device-id', 0x51525354),
                ('io-class', 0x6162), ('io-subclass', 0x7172), ('protocol', 0x8182),
                ('protocol-version', 0x9192), ('send-queue-depth', 0xa1a2),
                ('rdma-read-depth', 0xb1), ('send-size', 0xc1c2c3c4), ('rdma-size', 0xd1d2d3d4),
                ('op-cap-mask', 0xe1))))
        self.assertEqual(self.get(PROFILE, 1), bytes.fromhex(
            '0102030405060708 11121300 21222324 3132 0000 41424300 51525354 6162 7172 8182 9192'
            '00000000 a1a2 00 b1 c1c2c3c4 d1d2d3d4 e1 00 01' + '00' * 9) + b'x' * 63 + bytes(65))

        listed, = rivet_json('ioc', 'list', self.device.name)
        asked, = rivet_json('ioc', 'query', self.device.name, self.device.ip)
        self.assertEqual(asked | dict(device=self.device.name, kernel=False), listed)

    def test_services_come_four_at_a_time(self):
        services = [(f'SRP.T10:{n}', 2**63 + n) for n in range(6)]
        self.ioc('add', 1, *(f'--service={name}={number}' for name, number in services))
        self.assertEqual(self.services(1, 0, 3) + self.services(1, 4, 5), services)
        self.assertEqual(self.services(1, 2, 2), services[2:3])

    def test_slots_and_the_change_id(self):
        for guid in (1, 2, 3):
            self.ioc('add', guid)
        self.assertEqual(self.unit(), (3, '111' + '0' * 13))
        self.ioc('del', 2)
        self.assertEqual(self.unit(), (4, '101' + '0' * 13))
        self.ioc('update', 3, '--id', 'new')
        self.ioc('add', 4)
        self.assertEqual(self.unit(), (6, '111' + '0' * 13))
        self.assertEqual([self.get(PROFILE, slot)[7] for slot in (1, 2, 3)], [1, 4, 3])

    def test_anything_else_gets_its_status(self):
        self.ioc('add', 1, '--service', 'a=1')
        for status, request in (
                (NO_IOC, dict(attribute=PROFILE, modifier=2)),
                (BAD_FIELD, dict(attribute=PROFILE, modifier=0)),
                (BAD_FIELD, dict(attribute=PROFILE, modifier=17)),
                (NO_IOC, dict(attribute=SERVICES, modifier=2 << 16)),
                (BAD_FIELD, dict(attribute=SERVICES, modifier=1 << 16 | 1 << 8)),
                (BAD_ATTRIBUTE, dict(attribute=0x20)),
                (BAD_ATTRIBUTE, dict(attribute=UNIT_INFO, method=SET)),
                (BAD_METHOD, dict(attribute=UNIT_INFO, method=0x12)),
                (BAD_VERSION, dict(attribute=UNIT_INFO, version=2))):
            with self.subTest(request):
                self.assertEqual(self.ask(**request), (status, bytes(192)))

    def test_an_empty_unit_is_a_clean_refusal(self):
        self.assertEqual(self.ask(UNIT_INFO)[0], BAD_ATTRIBUTE)
        self.assertEqual(rivet_json('ioc', 'query', self.device.name, self.device.ip), [])

    def test_the_performance_agent_answers_too(self):
        self.assert_delivers(*self.pair(), 4000)
        data = self.get(0x1d, mgmt_class=PERFORMANCE)
        self.assertEqual(struct.unpack_from('>QQ', data, 8), (1000, 1000 + 256 // 4))


class OtherAgents(AgentCase):
    def test_the_bit_is_set_while_either_wants_it(self):
        step = self.enter(module('rivet_api')) / 'run'
        for action, expected in (
                (lambda: None, False),
                (lambda: self.ioc('add', 1), True),
                (lambda: step.write_text('ask_for_bit'), True),
                (lambda: step.write_text('clear_bit'), True),
                (lambda: step.write_text('ask_for_bit'), True),
                (lambda: self.ioc('del', 1), True),
                (lambda: step.write_text('clear_bit'), False)):
            action()
            self.assertEqual(self.advertises(), expected)

    def test_ib_srpt_answers_only_while_the_unit_is_empty(self):
        def offered():
            return self.get(PROFILE, 1)[64:128].rstrip(b'\0')

        if subprocess.run(['modinfo', 'ib_srpt'], capture_output=True).returncode:
            self.skipTest('the kernel lacks ib_srpt')
        run('modprobe', 'ib_srpt')
        try:
            self.assertTrue(self.advertises())
            self.assertEqual(offered(), b'Linux SRP target')
            self.assertEqual([ioc['id'] for ioc in rivet_json(
                'ioc', 'query', self.device.name, self.device.ip)], ['Linux SRP target'])
            self.ioc('add', 1, '--id', 'ours')
            self.assertEqual(offered(), b'ours')
            self.ioc('del', 1)
            self.assertEqual(offered(), b'Linux SRP target')
        finally:
            run('rmmod', 'ib_srpt')
        self.assertFalse(self.advertises())


class KernelApi(AgentCase):
    def test_the_sample_registers_updates_and_unregisters(self):
        with module('rivet_ioc_sample') as parameters:
            self.assertTrue(self.advertises())
            self.assertEqual(self.unit(), (1, '1' + '0' * 15))
            self.assertEqual(struct.unpack_from('>Q', self.get(PROFILE, 1))[0], SAMPLE_GUID)
            (parameters / 'disks').write_text('3')
            self.assertEqual(self.unit()[0], 2)
            self.assertEqual(self.services(1, 1, 2), [('disk1', 0x1001), ('disk2', 0x1002)])

            for verb in ('update', 'del'):
                self.assertIn('belongs to a kernel module', rivet(
                    'ioc', verb, self.device.name, '--guid', hex(SAMPLE_GUID)).stderr)
            self.assertTrue(rivet_json('ioc', 'list', self.device.name)[0]['kernel'])
        self.assertFalse(self.advertises())

    def test_its_errors_are_told_apart(self):
        step = self.enter(module('rivet_api')) / 'run'
        for name in ('bad_parameters', 'bad_profiles', 'fill_unit'):
            with self.subTest(name):
                step.write_text(name)
        self.assertFalse(self.advertises())

    def test_a_handle_outlives_its_device(self):
        step = self.enter(module('rivet_api')) / 'run'
        self.ioc('add', 1, '--service', 'a=1')
        step.write_text('hold')
        step.write_text('update_held')
        self.device.delete()
        with self.assertRaises(OSError) as caught:
            step.write_text('update_held')
        self.assertEqual(caught.exception.errno, errno.ENODEV)
