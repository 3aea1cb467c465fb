# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Watches take hostile notes, and let go of whatever is removed under them."""
import json
import pathlib
import random
import signal
import subprocess
import tempfile
import time

from hardening.case import HardCase, command
from lib.env import SEED, rounds
from lib.net import Device
from manage.observe import rivet, rivet_json
from run.case import FOUND, UNPRIVILEGED, script

# Sends the doorbell random arguments for the ioctls of rivet-watch.h. The doorbell is the one
# descriptor that knows them.
HOSTILE = '''
import errno, fcntl, random, struct
NOTE, REFUSAL, FACTS, MAY_POST = 0x40601bd1, 0xc1281bd2, 0xc0101bd3, 0xc0101bd4

def call(fd, request, data):
    try:
        return fcntl.ioctl(fd, request, bytearray(data))
    except OSError as error:
        return error.errno

bell, = (fd for fd in range(3, 30) if not call(fd, FACTS, struct.pack('I12x', a.qpn)))
rng = random.Random(int(sys.argv[1]))

def word():
    return rng.choice((0, 1, 2, 22, a.qpn, 0xffffff, 0xffffffff, rng.getrandbits(32)))

def text(size):
    return rng.choice((rng.randbytes(size), b'%n%s\\x1b[2J', b'stalled', b'max_sge',
                       b'10 /etc/passwd\\n', b'10 /dev/zero\\n' * 9, b'ffffffffffffffff /bin/sh\\n',
                       b'\\xff' * size, b'\\n\\n \\n'))[:size].ljust(size, b'\\0')

results = set()
for _ in range(400):
    size = rng.choice((0, 95, 96, 97, 120, 200, 8192, 8193, 0xffffffff))
    results.add(call(bell, NOTE, struct.pack(
        'IHHIIIIQ', size, rng.randrange(8), rng.randrange(64), word(), word(), word(), word(),
        word()) + text(32) + text(32) + text(9000)))
    results.add(call(bell, REFUSAL, struct.pack('III', word(), word(), word()) + text(28)
                     + text(256)))
    for request in (FACTS, MAY_POST):
        results.add(call(bell, request, struct.pack('4I', word(), word(), word(), word())))
assert {0, errno.EINVAL} <= results <= {0, errno.EINVAL, errno.EMSGSIZE}, results
print(done(a.post(Write(a.filled(8), b.blank(8)))).status)
'''


class Notes(HardCase):
    def test_random_ones_hurt_neither_the_kernel_nor_the_tool(self):
        self.device()
        report = pathlib.Path(tempfile.gettempdir(), 'notes.json')
        self.addCleanup(report.unlink, missing_ok=True)
        for number in rounds(1):
            done = rivet('run', '--trace=/dev/null', f'--json={report}', '--', *script(HOSTILE),
                         SEED + number, **UNPRIVILEGED)
            self.assertEqual((done.returncode, done.stdout), (FOUND, '0\n'), done.stderr[-2000:])
            self.assertTrue(json.loads(report.read_text())['findings'])
            self.assertNotIn('\x1b', done.stderr + rivet('why').stdout)
            self.assertLessEqual(len(rivet_json('why')), 64)


class Teardown(HardCase):
    """A run with a rule and a capture of the device both watch full traffic."""

    def start(self, **arguments):
        child = self.enter(subprocess.Popen(**arguments))
        self.addCleanup(child.kill)
        return child

    def repeat(self, act):
        rng = random.Random(SEED)
        for number in rounds(2):
            with Device() as device:
                device.set_direct('off' if number % 2 else 'on')
                capture = self.start(args=['rivet', 'capture', device.name, '/dev/null'],
                                     stderr=subprocess.DEVNULL)
                traffic = command('traffic', 'until_something_goes', device, SEED + number)
                traffic['args'][:0] = ('rivet', 'run', '--pcap=/dev/null', '--trace=/dev/null',
                                       '--fault=drop --times 2', '--json=/dev/null', '--')
                run = self.start(**traffic | dict(stderr=subprocess.DEVNULL))
                self.assertEqual(run.stdout.readline(), 'ready\n')
                time.sleep(rng.random() / 10)
                act(device, run, capture)
            for tool in (run, capture):
                tool.send_signal(signal.SIGCONT)
                tool.communicate()
            self.assertIn(run.returncode, (0, FOUND, -signal.SIGKILL))
            self.assertIn(capture.returncode, (0, -signal.SIGKILL))

    def test_deleting_the_device(self):
        self.repeat(lambda device, *tools: device.delete())

    def test_stopping_the_tools_and_deleting_the_device(self):
        self.repeat(lambda device, *tools: ([tool.send_signal(signal.SIGSTOP) for tool in tools],
                                            time.sleep(1), device.delete()))

    def test_killing_the_tools(self):
        self.repeat(lambda device, *tools: [tool.kill() for tool in tools])
