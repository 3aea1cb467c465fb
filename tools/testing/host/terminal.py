# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Typing into an interactive shell, as a person does."""

from __future__ import annotations

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import unittest

from harness.process import Command
from harness.shell import caller_environment


class TerminalCase(unittest.TestCase):
    def assert_is_a_shell(self, command: Command) -> None:
        """It knows the terminal's size, obeys Ctrl-C, and leaves the terminal as it was."""
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 33, 111, 0, 0))
        before = termios.tcgetattr(theirs)
        environment = {**caller_environment(), "SHELL": "/bin/sh", "PS1": "ready>",
                       "LINES": "33", "COLUMNS": "111"}
        shell = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs,
                                 env=environment)
        self.addCleanup(shell.wait)
        self.addCleanup(shell.terminate)

        def expect(text: bytes) -> None:
            seen = b""
            while text not in seen:
                self.assertIsNone(shell.poll(), seen)
                if select.select([ours], [], [], 1)[0]:
                    seen += os.read(ours, 4096)

        expect(b"ready>")
        os.write(ours, b"sh -c 'stty size; exec sleep 10000'\n")
        expect(b"33 111")
        os.write(ours, b"\x03")
        expect(b"ready>")
        os.write(ours, b"exit 5\n")
        self.assertEqual(shell.wait(), 5)
        self.assertEqual(termios.tcgetattr(theirs), before)
