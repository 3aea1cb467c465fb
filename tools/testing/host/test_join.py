# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make join`, against one guest that `make shell` keeps running."""

from __future__ import annotations

import os
import subprocess
import time
from contextlib import ExitStack

from harness.cache import CHECKOUT, TESTING
from harness.join import DOORS
from harness.process import HARNESS_FAILED
from harness.shell import caller_environment
from host.terminal import TerminalCase

RUN = str(TESTING / "run")
GUEST = f"test-{os.getpid()}"
JOIN = [RUN, "join", f"--guest={GUEST}"]


def join(*argv: str, data: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([*JOIN, *argv], input=data, capture_output=True)


class Join(TerminalCase):
    @classmethod
    def setUpClass(cls) -> None:
        guest = subprocess.Popen(
            [RUN, "shell", f"--guest={GUEST}", "--root=tree", "--scratch=0", "sh", "-c",
             "echo first > /run/note; echo ready; exec sleep 900"],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        cls.addClassCleanup(guest.communicate)
        cls.addClassCleanup(guest.terminate)
        assert guest.stdout and guest.stdout.readline() == b"ready\n"

    def hold(self, stack: ExitStack) -> subprocess.Popen[bytes]:
        """Starts a visitor who stays, and reads none of its endless input."""
        visitor = stack.enter_context(subprocess.Popen(
            [*JOIN, "sh", "-c", "echo in; exec sleep 901"],
            stdin=stack.enter_context(open("/dev/zero", "rb")), stdout=subprocess.PIPE))
        stack.callback(visitor.kill)
        assert visitor.stdout
        self.assertEqual(visitor.stdout.readline(), b"in\n")
        return visitor

    def test_make_runs_a_command_in_the_same_guest(self) -> None:
        done = subprocess.run(
            ["make", "-s", "join", f"GUEST={GUEST}", "CMD=cat /run/note; echo $RIVET_DEVICE $WORD"],
            cwd=CHECKOUT, env={**caller_environment(), "WORD": "mine"}, stdin=subprocess.DEVNULL,
            capture_output=True, text=True)
        self.assertEqual((done.returncode, done.stdout), (0, "first\nrivet0 mine\n"), done.stderr)

    def test_streams_and_status(self) -> None:
        data = os.urandom(1 << 20)
        done = join("sh", "-c", "cat; echo err >&2; exit 9", data=data)
        self.assertEqual((done.returncode, done.stdout, done.stderr), (9, data, b"err\n"))

    def test_input_that_is_not_read_reaches_no_later_visitor(self) -> None:
        for _ in range(DOORS + 1):
            self.assertEqual(join("true", data=bytes(1 << 19)).returncode, 0)
        self.assertEqual(join("cat", data=b"own").stdout, b"own")

    def test_terminal(self) -> None:
        self.assert_is_a_shell(JOIN)

    def test_a_visitor_too_many_is_refused_and_killed_ones_leave_nothing(self) -> None:
        with ExitStack() as stack:
            for _ in range(DOORS):
                self.hold(stack)
            done = join("true")
            self.assertEqual(done.returncode, HARNESS_FAILED)
            self.assertIn(f"at most {DOORS} visitors".encode(), done.stderr)
        deadline = time.monotonic() + 60
        while join("pgrep", "-fx", "sleep 901").returncode != 1:
            self.assertLess(time.monotonic(), deadline)

    def test_mistakes_are_named(self) -> None:
        for command, words in (([*JOIN, "absent"], "cannot run absent"),
                               ([RUN, "join", "--guest=absent", "true"], "no guest named absent"),
                               ([RUN, "join", "--guest=../x", "true"], "a guest's name has"),
                               ([RUN, "shell", f"--guest={GUEST}", "true"], "is running already")):
            with self.subTest(words):
                done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True,
                                      text=True)
                self.assertEqual(done.returncode, HARNESS_FAILED)
                self.assertIn(words, done.stderr)
