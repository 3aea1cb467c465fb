# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The harness counts as a failure everything that is one."""

from __future__ import annotations

import subprocess
import tempfile
import textwrap
import unittest
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from harness import machine
from harness.cache import TESTING
from harness.guest import kunit
from harness.results import FAIL, PASS, SKIP, Result
from harness.runner import Runner


class Files(unittest.TestCase):
    def run_file(self, body: str, pattern: str = "") -> list[Result]:
        """body is that of a test class, which also gets a last test that passes."""
        results: list[Result] = []
        with tempfile.TemporaryDirectory() as top:
            Path(top, "sample").mkdir()
            Path(top, "sample/test_it.py").write_text(
                "import os, time, unittest\nclass Case(unittest.TestCase):\n"
                + textwrap.indent(body + "\ndef test_z(self): pass\n", "    "))
            Runner(Path(top), 60, results.append).run("sample/test_it", [pattern])
        return results

    def assert_first(self, body: str, status: str, detail: str) -> None:
        results = self.run_file(body)
        self.assertEqual([result.status for result in results], [status, PASS])
        self.assertRegex(results[0].detail, detail)

    def test_failure_shows_traceback_and_output(self) -> None:
        self.assert_first("def test_a(self): print('clue'); self.fail('why')", FAIL,
                          r"(?s)AssertionError: why.*output ---\nclue")

    def test_failing_subtest_fails_the_test(self) -> None:
        self.assert_first("def test_a(self):\n with self.subTest(n=3): self.fail()", FAIL, "n=3")

    def test_skip_gives_its_reason(self) -> None:
        self.assert_first("def test_a(self): self.skipTest('why')", SKIP, "^why$")

    def test_crash_fails_only_its_own_test(self) -> None:
        self.assert_first("def test_a(self): os.kill(os.getpid(), 9)", FAIL, "SIGKILL")

    def test_silent_exit_is_no_success(self) -> None:
        self.assert_first("def test_a(self): os._exit(0)", FAIL, "exited with status 0")

    def test_hang_shows_where_it_was(self) -> None:
        self.assert_first("time_limit = 2\ndef test_a(self): time.sleep(1000)", FAIL,
                          r"(?s)timed out.*in test_a")

    def test_broken_file_or_fixture_fails(self) -> None:
        for body in ("import no_such_module", "@classmethod\ndef setUpClass(cls): 1 / 0"):
            with self.subTest(body):
                self.assertEqual([result.status for result in self.run_file(body)], [FAIL])

    def test_pattern_picks_whole_names(self) -> None:
        self.assertEqual([r.name for r in self.run_file("def test_zz(self): 1 / 0", "Case.test_z")],
                         ["sample/test_it.Case.test_z"])
        self.assertEqual([result.status for result in self.run_file("", "Cas")], [FAIL])

    def test_selecting_nothing_fails_the_run(self) -> None:
        done = subprocess.run([TESTING / "run", "test", "no_such_suite"], capture_output=True,
                              text=True)
        self.assertEqual((done.returncode, done.stdout.splitlines()[-1]), (1, "0 passed, 1 failed"))


class KUnit(unittest.TestCase):
    def statuses(self, *lines: str) -> list[str]:
        return [result.status for result in kunit.parse("rivet_x", "\n".join(lines))]

    def test_each_case_counts_once(self) -> None:
        self.assertEqual(self.statuses("        ok 1 row", "    ok 1 a", "    not ok 2 b",
                                       "    ok 3 c # SKIP why", "not ok 1 rivet_x"),
                         [PASS, FAIL, SKIP])

    def test_empty_or_failed_suite_fails(self) -> None:
        self.assertEqual(self.statuses("ok 1 rivet_x"), [FAIL])
        self.assertEqual(self.statuses("    ok 1 a", "not ok 1 rivet_x"), [PASS, FAIL])


class Boots(unittest.TestCase):
    SPEAK = """echo '{"kind": "booted"}' >&$0"""
    HANG = "exec sleep 1000"

    def boot(self, *scripts: str) -> machine.Guest:
        """Each script plays one QEMU."""
        left = list(scripts)
        stack = ExitStack()
        self.addCleanup(stack.close)
        stack.enter_context(mock.patch.multiple(
            machine, FIRST_TRY_SECONDS=3, BOOT_SECONDS=3,
            _command=lambda _, run, ports, shared: ["bash", "-c", left.pop(0), str(ports[0])]))
        return stack.enter_context(machine.boot(machine.Machine(mock.Mock(debug=False), {}, {})))

    def test_a_hang_before_the_agent_gets_one_more_try(self) -> None:
        guest = self.boot(self.HANG, f"{self.SPEAK}; {self.SPEAK}")
        self.assertEqual(guest.receive(3)["kind"], "booted")
        with self.assertRaisesRegex(machine.GuestError, "timed out"):
            self.boot(self.HANG, self.HANG, self.SPEAK)

    def test_a_death_or_a_later_hang_gets_none(self) -> None:
        with self.assertRaisesRegex(machine.GuestError, "died"):
            self.boot("exit", self.SPEAK)
        with self.assertRaisesRegex(machine.GuestError, "timed out"):
            self.boot(f"{self.SPEAK}; {self.HANG}", f"{self.SPEAK}; {self.SPEAK}").receive(0.1)
