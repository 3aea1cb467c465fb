# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Running programs under `rivet run`, and reading what it writes."""
import collections
import json
import os
import pathlib
import struct
import subprocess
import sys
import tempfile

from lib.case import Case
from lib.env import LINK
from lib.fabric import Fabric
from lib.net import Device
from lib.process import NOBODY
from manage.observe import BIN, rivet, rivet_only

FOUND, TIMED_OUT = 66, 124
MISTAKES = str(BIN / 'mistakes')
UNPRIVILEGED = dict(user=NOBODY, group=NOBODY, extra_groups=[])

# The kinds of block in a pcapng file, and where the BTH is in a frame of RoCE over IPv4.
STATISTICS_BLOCK, PACKET_BLOCK = 5, 6
_BTH = 28
_INBOUND = 1

Packet = collections.namedtuple('Packet', 'opcode qpn psn rest length')


class Outcome:
    """What one run has printed, and its JSON report."""

    def __init__(self, done, report):
        self.status, self.stdout, self.text = done.returncode, done.stdout, done.stderr
        self.report = report
        self.findings = report['findings']

    def checks(self, severity='error'):
        return sorted(it['check'] for it in self.findings if it['severity'] == severity)

    def only(self, check):
        found = [it for it in self.findings if it['check'] == check]
        assert len(found) == 1, f'{len(found)} findings of {check}:\n{self.text}'
        return found[0]


def blocks(path):
    data = pathlib.Path(path).read_bytes()
    while data:
        kind, size = struct.unpack_from('II', data)
        assert struct.unpack_from('I', data, size - 4) == (size,), 'a block is cut short'
        yield kind, data[8:size - 4]
        data = data[size:]


def packets(path, arrivals=False):
    """Those of a capture of RoCE over IPv4. `rest` is what follows the BTH.

    On the wire a packet shows when it leaves, and again when it arrives.
    """
    found = []
    for body in (body for kind, body in blocks(path) if kind == PACKET_BLOCK):
        # The flags are the only option, and come before the end of options.
        if LINK == 'wire' and (struct.unpack('I', body[-8:-4]) == (_INBOUND,)) != arrivals:
            continue
        kept, length = struct.unpack_from('II', body, 12)
        opcode, qpn, psn = struct.unpack_from('!B3xII', body, 20 + _BTH)
        found.append(Packet(opcode, qpn & 0xffffff, psn & 0xffffff,
                            body[20 + _BTH + 12:20 + kept], length))
    return found


def lost_packets(path):
    body, = (body for kind, body in blocks(path) if kind == STATISTICS_BLOCK)
    return struct.unpack_from('Q', body, 16)[0]


def script(text):
    """A command that runs Python, with `a` and `b` a connected pair on the first device."""
    return [sys.executable, '-c', f'import sys; sys.path[:] = {sys.path!r}\n'
            f'from run.scripted import *\n{text}\nleave()']


@rivet_only
class RunCase(Case):
    """A test with the only device there is, and a folder that anybody can write."""

    def setUp(self):
        if LINK == 'fabric':
            fabric = self.enter(Fabric())
            self.device = fabric.add()
            fabric.manage(self.device)
        else:
            self.device = self.enter(Device())
        self.folder = pathlib.Path(self.enter(tempfile.TemporaryDirectory()))
        os.chmod(self.folder, 0o777)

    def watch(self, command, *options, **how):
        report = self.folder / 'report.json'
        report.unlink(missing_ok=True)
        done = rivet('run', f'--json={report}', *options, '--', *command, **how)
        self.assertTrue(report.exists(), done.stderr)
        return Outcome(done, json.loads(report.read_text()))

    def mistake(self, name, *options, fixed=False, **how):
        return self.watch([MISTAKES, name, *['--fixed'] * fixed], *options, **how)

    def start(self, *argv, **how):
        child = self.enter(subprocess.Popen(list(map(str, argv)), text=True, stdin=subprocess.PIPE,
                                            stdout=subprocess.PIPE, stderr=subprocess.PIPE, **how))
        self.addCleanup(child.kill)
        return child

    def assert_passes(self, outcome):
        self.assertEqual((outcome.status, outcome.checks()), (0, []), outcome.text)

    def assert_finds(self, outcome, check, *words):
        """The run has this one error, whose message has the words."""
        self.assertEqual((outcome.status, outcome.checks()), (FOUND, [check]), outcome.text)
        for part in words:
            self.assertIn(part, outcome.only(check)['message'])
        return outcome.only(check)
