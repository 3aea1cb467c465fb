# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Removing a device, its netdev or the module never waits for a program."""
import contextlib
import os
import pathlib
import signal

import pyverbs.enums as e
from pyverbs.pyverbs_error import PyverbsRDMAError

from lib.adapter import Adapter
from lib.case import Case, poll
from lib.endpoint import Endpoint, connect
from lib.env import not_on_rxe, wait_for
from lib.memory import KIB
from lib.net import CommandError, Device, ip, run
from lib.process import Child
from lib.work import Recv, Send, Write

MODULE = pathlib.Path('/sys/module/rivet')


def keep_busy(a, b, source, sink):
    """One round of every data-path call; any of them may be refused."""
    for call in (lambda: b.post(Recv(sink)), lambda: a.post(Send(source)),
                 lambda: a.post(Write(source, sink)), b.recv_cq.req_notify,
                 lambda: poll(a.send_cq, 8), lambda: poll(b.recv_cq, 8)):
        with contextlib.suppress(PyverbsRDMAError):
            call()


@not_on_rxe('waits for programs to close the device')
class UnderAProgram(Case):
    polling = False

    def setUp(self):
        self.device = self.enter(Device())
        self.server = self.enter(Child(self.serve))
        self.server.wait_until_ready()

    def serve(self, ready):
        with Adapter(self.device, polling=self.polling) as adapter:
            a, b = connect(Endpoint(adapter), Endpoint(adapter))
            self.assert_delivers(a, b)
            waiting, _ = connect(Endpoint(adapter), Endpoint(adapter))
            waiting.post(Send([]))
            work = (a, b, a.filled(300 * KIB), b.blank(300 * KIB))
            ready()
            while not adapter.take_event(e.IBV_EVENT_DEVICE_FATAL):
                keep_busy(*work)
            for _ in range(100):
                keep_busy(*work)

    def test_deletion_tells_a_running_program(self):
        self.device.delete()
        self.assertFalse(self.device.exists())
        self.assertEqual(self.server.exit_code(), 0)

    def test_deletion_does_not_wait_for_a_stopped_program(self):
        self.server.stop()
        self.device.delete()
        self.assertFalse(self.device.exists())
        self.server.signal(signal.SIGCONT)
        self.assertEqual(self.server.exit_code(), 0)

    def test_netdev_does_not_wait_for_a_stopped_program(self):
        self.server.stop()
        ip(f'link delete {self.device.netdev}')
        wait_for(lambda: not self.device.exists(), 'the device to go')
        self.server.signal(signal.SIGCONT)
        self.assertEqual(self.server.exit_code(), 0)


class UnderAPollingProgram(UnderAProgram):
    polling = True


@not_on_rxe('is not the module under test')
class Unloading(Case):
    def setUp(self):
        self.addCleanup(self.load)

    @staticmethod
    def load():
        if not MODULE.exists():
            run('insmod', os.environ['RIVET_TEST_KO'])

    def test_rmmod_removes_every_device_and_insmod_starts_afresh(self):
        devices = [self.enter(Device()), self.enter(Device())]
        run('rmmod', 'rivet')
        self.assertEqual([d.name for d in devices if d.exists()], [])
        self.load()
        old = devices[0]
        adapter = self.open(self.enter(Device(old.name, old.netdev, old.ip)))
        self.assert_traffic(adapter, adapter)

    def test_rmmod_is_refused_while_a_device_is_open(self):
        with Adapter(self.enter(Device())) as adapter:
            with self.assertRaisesRegex(CommandError, 'in use|unavailable'):
                run('rmmod', 'rivet')
            self.assert_traffic(adapter, adapter)
        run('rmmod', 'rivet')
        self.assertFalse(MODULE.exists())
