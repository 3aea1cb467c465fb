# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Whatever is taken away under full traffic goes at once, and leaves nothing."""
import itertools
import random
import signal
import time

from hardening.case import HardCase
from harness.guest.netns import Namespace
from lib.env import SEED, rounds, wait_for
from lib.net import CommandError, Device, run


class UnderTraffic(HardCase):
    """Under `make soak` the eight tests make 1,000 rounds, or as many as they have time for."""

    def rounds(self):
        return itertools.islice(rounds(2), 125)

    def setUp(self):
        super().setUp()
        self.rng = random.Random(SEED)

    def traffic_on(self, device, number):
        device.set_direct('off' if number % 2 else 'on')
        program = self.start_traffic('until_something_goes', device, SEED + number)
        time.sleep(self.rng.random() / 10)
        return program


class Programs(UnderTraffic):
    def repeat(self, act):
        device = self.device()
        for number in self.rounds():
            act(self.traffic_on(device, number))

    def tell(self, program, number):
        program.send_signal(number)
        self.assert_ends_well(program)

    def test_killing_the_program(self):
        self.repeat(lambda program: (program.kill(), program.communicate()))

    def test_deregistering_the_region(self):
        self.repeat(lambda program: self.tell(program, signal.SIGUSR1))

    def test_destroying_the_peer(self):
        self.repeat(lambda program: self.tell(program, signal.SIGUSR2))

    def test_unloading_the_module(self):
        def unload(program):
            with self.assertRaisesRegex(CommandError, 'in use|unavailable'):
                run('rmmod', 'rivet')
            self.tell(program, signal.SIGTERM)

        self.repeat(unload)


class Devices(UnderTraffic):
    """The device's netdev is in a namespace that the program does not hold."""

    def repeat(self, act, stop=lambda number: number % 3 == 1):
        for number in self.rounds():
            with Namespace() as home:
                with home.entered():
                    device = Device().__enter__()
                program = self.traffic_on(device, number)
                if stop(number):
                    program.send_signal(signal.SIGSTOP)
                act(home, device)
                wait_for(lambda: not device.exists(), 'the device to go')
                program.send_signal(signal.SIGCONT)
                self.assert_ends_well(program)

    def test_deleting_the_device(self):
        self.repeat(lambda home, device: device.delete(), lambda number: False)

    def test_stopping_the_program_and_deleting_the_device(self):
        self.repeat(lambda home, device: device.delete(), lambda number: True)

    def test_deleting_the_netdev(self):
        self.repeat(lambda home, device: run(*home.command('ip', 'link', 'delete', device.netdev)))

    def test_deleting_the_namespace(self):
        self.repeat(lambda home, device: home.destroy())
