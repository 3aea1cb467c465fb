# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Random MADs for a fabric's agents, and taking a fabric apart under traffic."""
import contextlib
import random
import signal
import socket
import threading
import time

from fabric.case import SWITCH, FabricCase, through
from fabric.ipoib import Host
from hardening.case import HardCase
from hardening.test_fuzz import EDGES
from lib import mad
from lib.env import SEED, rounds, wait_for
from lib.fabric import Fabric
from lib.net import run

TREE = ('--topology', 'fat-tree:2,2')


class Mads(HardCase, FabricCase):
    STATUSES = {0, mad.BAD_VERSION, mad.BAD_METHOD, mad.BAD_ATTRIBUTE, mad.BAD_VALUE}

    def any_mad(self, rng, port_info):
        attribute = rng.choice((*range(mad.NODE_DESCRIPTION, mad.MULTICAST + 1), mad.PORT_INFO,
                                mad.PORT_INFO, mad.NOTICE, mad.SM_INFO, rng.randrange(1 << 16)))
        modifier = rng.choice((0, 0, 2, rng.choice(EDGES),
                               rng.randrange(4) << 16 | rng.randrange(4)))
        data = rng.choice((None, None, rng.randbytes(64), mad.with_port_fields(port_info, **{
            name: rng.randrange(1 << min(mad.PORT_FIELDS[name][1], 3))
            for name in rng.sample(sorted(set(mad.PORT_FIELDS) - {'mkey'}), 2)})))
        request = bytearray(rng.choice((
            lambda: mad.smp(attribute, modifier, data, version=rng.choice((1,) * 9 + (2,)),
                            path=rng.choice((None, None, SWITCH, through(2), through(3),
                                             (1, *rng.choices(range(5), k=rng.randrange(63)))))),
            lambda: mad.gmp(rng.choice((mad.PERFORMANCE, mad.DEVICE)), rng.choice((1, 0x12, 0x1d)),
                            rng.choice((b'', rng.randbytes(4))), rng.choice((mad.GET, mad.SET))),
        )[:rng.choice((1, 2))])())
        for _ in range(rng.choice((0, 0, 1, 3))):
            request[rng.choice((0, 2, 3, 3, 4, 6, 7, 33, 35, rng.randrange(256)))] = rng.choice(
                (0, 1, 2, 9, 0x80, rng.randrange(256)))
        return bytes(request)

    def test_each_gets_a_known_status_or_none_while_data_flows(self):
        rng, statuses, sent = random.Random(SEED), set(), 0
        for number in rounds(3):
            with Fabric() as fabric:
                a, _, c = fabric.add(*TREE * (number % 2)), fabric.add(), fabric.add()
                fabric.manage(a)
                fabric.dismiss()
                program = self.start_traffic('until_something_goes', c)
                with mad.Port(a) as port:
                    port_info = port.value(mad.PORT_INFO, path=through(2))
                    for _ in range(12):
                        asked = sum(port.send(self.any_mad(rng, port_info), rng.choice(
                            (mad.PERMISSIVE, mad.PERMISSIVE, 1, 2, 3, 4, rng.randrange(1 << 16))),
                            0.05) for _ in range(50))
                        sent += asked
                        answers = [port.receive(0.002) for _ in range(asked)]
                        statuses |= {int.from_bytes(it[4:6], 'big') & 0x7fff
                                     for it in answers if it}
                program.kill()
                program.communicate()
        self.assertEqual(statuses, self.STATUSES)
        print(f'figures: {sent} MADs')


class Model(HardCase, FabricCase):
    def test_random_verbs_give_the_same_results_as_on_roce(self):
        (adapter,), roce = self.make(1), self.device()
        self.fabric.manage(adapter)
        for number in rounds(1):
            self.assertEqual(*(self.run_program('sequences', 'run', it, SEED + number)
                               for it in (adapter, roce)), f'seed {SEED + number}')


class Teardown(HardCase):
    """A program runs on one adapter, IPoIB floods it from another, and OpenSM has a third."""

    def setUp(self):
        super().setUp()
        run('modprobe', 'ib_ipoib')
        self.addCleanup(run, 'modprobe', '-r', 'ib_ipoib')

    @contextlib.contextmanager
    def flood(self, source, destination):
        done = threading.Event()

        def send():
            while not done.wait(0.001):
                with contextlib.suppress(OSError):
                    for address in (destination.ip, '10.9.0.255'):
                        sender.sendto(bytes(8000), (address, 9))

        with source.socket(socket.SOCK_DGRAM) as sender:
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            sender.setblocking(False)
            thread = threading.Thread(target=send)
            thread.start()
            try:
                yield
            finally:
                done.set()
                thread.join()

    def repeat(self, act, *topology):
        rng = random.Random(SEED)
        for number in rounds(1):
            with Fabric() as fabric:
                manager, sender, victim = fabric.add(*topology), fabric.add(), fabric.add()
                fabric.manage(manager)
                mode = rng.choice(('datagram', 'connected'))
                with Host(sender, '10.9.0.1', mode) as source, \
                        Host(victim, '10.9.0.2', mode) as destination, \
                        self.flood(source, destination):
                    program = self.start_traffic('until_something_goes', victim, SEED + number)
                    wait_for(lambda: sender.counter('tx_send_bytes') > 100000, 'the flood')
                    time.sleep(rng.random() / 10)
                    act(fabric, program)
                    self.assert_ends_well(program)
        print(f'figures: {number + 1} rounds')

    def test_deleting_the_adapter_of_a_stopped_program(self):
        def act(fabric, program):
            program.send_signal(signal.SIGSTOP)
            fabric.adapters[2].delete()
            program.send_signal(signal.SIGCONT)

        self.repeat(act)

    def test_deleting_the_whole_fabric_under_opensm(self):
        def act(fabric, program):
            run('rivet', 'fabric', 'del', '--fabric', fabric.name)
            fabric.adapters.clear()

        self.repeat(act)

    def test_pulling_cables(self):
        def act(fabric, program):
            for adapter in fabric.adapters[:2] * 2:
                adapter.link('down')
                adapter.link('up')
            fabric.adapters[2].delete()

        self.repeat(act)

    def test_pulling_spines_and_taking_places_again(self):
        def act(fabric, program):
            for spine in ('spine1', 'spine2') * 2:
                for state in ('down', 'up'):
                    run('rivet', 'fabric', 'link', spine, state, '--fabric', fabric.name)
                fabric.add().delete()
            fabric.adapters[2].delete()
            fabric.add()

        self.repeat(act, *TREE)
