# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make test-all` takes up where it left off. Its guests are played by a function."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from harness import shell
from harness.cache import CHECKOUT, TESTING

ALL = ["6.1", "6.12", "7.3", "debug"]

# This replaces tools/testing/run. On the kernel 7.3 a guest first does what MISHAP says.
RUN = """
import os, sys, time
from unittest import mock
from harness import cli, kernels, testrun
from harness.cache import CHECKOUT
from harness.process import HarnessError
from harness.results import FAIL, PASS, SKIP, Result

def guest(run, selection, driver, report):
    print("booted", run, flush=True)
    report.add(str(run), Result("first", PASS))
    if run.place == "7.3":
        exec(os.environ.get("MISHAP", ""))
    report.add(str(run), Result("second", SKIP))

testrun._in_guest, testrun.TRIXIE = guest, mock.Mock()
kernels.get = lambda name: mock.Mock(
    identity=name, toolchain=(),
    release=os.environ.get("RELEASE") if name == "6.12" else name)
sys.exit(cli.main())
"""


class Resuming(unittest.TestCase):
    def setUp(self) -> None:
        top = tempfile.TemporaryDirectory()
        self.addCleanup(top.cleanup)
        self.checkout = Path(top.name, "checkout")
        self.environment = {**shell.caller_environment(), "RIVET_CACHE": f"{top.name}/cache"}
        for name in ("FRESH", "KERNEL", "LINK", "DRIVER"):
            self.environment.pop(name, None)
        for name in ("harness", "bench"):
            shutil.copytree(TESTING / name, self.checkout / "tools/testing" / name)
        shutil.copy(CHECKOUT / "Makefile", self.checkout)
        self.write("tools/testing/run", f"#!{sys.executable} -B{RUN}").chmod(0o755)
        self.write("tools/testing/suites/sample/test_it.py", "")
        self.source = self.write("source.c", "old")

    def write(self, name: str, text: str) -> Path:
        path = self.checkout / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def start(self, *arguments: str, goal: str = "test-all") -> subprocess.Popen[str]:
        # A shell's background job ignores SIGINT, and so would its children.
        return subprocess.Popen(["make", goal, "T=sample", "JOBS=1", *arguments], text=True,
                                cwd=self.checkout, env=self.environment, start_new_session=True,
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))

    def make(self, *arguments: str, goal: str = "test-all", fails: bool = False) -> list[str]:
        """Returns the runs that were carried out."""
        with self.start(*arguments, goal=goal) as make:
            self.output, self.said = make.communicate()
        self.assertEqual(bool(make.returncode), fails, self.output + self.said)
        return [line.split()[1] for line in self.output.splitlines() if line.startswith("booted")]

    def test_runs_that_have_passed_are_counted_and_not_repeated(self) -> None:
        self.assertEqual(self.make(), ALL)
        self.assertRegex(self.said, r"0 of 4 runs .* left: 6.1, 6.12, 7.3, debug\n.*4 of 4 .* none")
        self.assertTrue(self.output.endswith("\n\n4 passed, 0 failed, 4 skipped\n"), self.output)
        self.assertEqual(self.make(), [])
        self.assertIn("make test-all FRESH=1", self.said)
        self.assertRegex(self.output, r"not run again: 4 passed and 4 skipped .*\n"
                                      r"4 passed, 0 failed, 4 skipped\n$")

    def test_a_run_that_fails_or_does_not_finish_is_left(self) -> None:
        self.assertEqual(self.make("MISHAP=report.add('', Result('', FAIL))", fails=True), ALL)
        self.assertEqual(self.make("MISHAP=raise HarnessError('died')", fails=True), ["7.3"])
        self.assertEqual(self.said.count("3 of 4 runs have passed on this tree; left: 7.3\n"), 2)
        self.assertTrue(self.output.endswith("\n4 passed, 1 failed, 3 skipped\n"), self.output)
        self.assertEqual(self.make(), ["7.3"])
        self.assertRegex(self.output, r"not run again: 3 passed .*\n4 passed, 0 failed, 4 skipped")

    def test_an_interrupted_command_keeps_what_has_passed_and_gives_no_count(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            with self.subTest(number.name):
                # The last run must not pass in the moment before the command ends.
                with self.start("FRESH=1", "KERNEL=6.1 6.12 7.3", "MISHAP=time.sleep(600)") as make:
                    assert make.stdout
                    self.assertIn("booted 7.3\n", iter(make.stdout.readline, ""))
                    os.killpg(make.pid, number)
                    output, said = make.communicate()
                self.assertNotIn("passed,", output)
                if number != signal.SIGKILL:
                    self.assertIn("2 of 3 runs have passed on this tree; left: 7.3\n", said)
                self.assertEqual(self.make(), ["7.3", "debug"])

    def assert_changes_forget(self) -> None:
        self.make()
        self.write("build/product", "")
        self.source.touch()
        self.assertEqual(self.make(), [])
        for change in (lambda: self.source.write_text("new"), lambda: self.source.write_text("old"),
                       lambda: self.source.chmod(0o755), lambda: self.write("a/.new", ""),
                       self.source.unlink):
            change()
            self.assertEqual(self.make(), ALL)

    def test_any_change_to_an_unpacked_tree_forgets(self) -> None:
        self.assert_changes_forget()

    @unittest.skipUnless(shutil.which("git"), "git is not installed")
    def test_any_change_to_a_git_checkout_forgets(self) -> None:
        self.write(".gitignore", "/build/\n*.o\n")
        for command in ("init", "add ."):
            subprocess.run(["git", *command.split()], cwd=self.checkout, capture_output=True,
                           check=True)
        self.assert_changes_forget()
        self.write("source.o", "")
        self.assertEqual(self.make(), [])

    def test_a_run_during_which_the_tree_was_edited_is_left(self) -> None:
        self.make("MISHAP=for text in 'new', 'old': (CHECKOUT / 'source.c').write_text(text)")
        self.assertEqual(self.make(), ["7.3"])
        self.make("FRESH=1", "MISHAP=(CHECKOUT / 'source.c').write_text('new')")
        self.assertIn("all runs are left", self.said)
        self.source.write_text("old")
        self.assertEqual(self.make(), ["7.3", "debug"])

    def test_another_kernel_selection_driver_or_seed_is_another_run(self) -> None:
        self.make()
        self.assertEqual(self.make("RELEASE=newer"), ["6.12"])
        for argument in ("T=sample/test_it.Case", "DRIVER=rxe", "RIVET_TEST_SEED=77"):
            self.assertEqual(self.make(argument), ALL, argument)

    def test_fresh_forgets(self) -> None:
        self.make()
        self.assertEqual(self.make("FRESH=1", "MISHAP=raise HarnessError('')", fails=True), ALL)
        self.assertEqual(self.make(), ["7.3"])

    def test_plain_make_test_neither_skips_nor_records(self) -> None:
        self.assertEqual(self.make(goal="test"), ["7.3"])
        self.assertEqual(self.make(), ALL)
        self.assertEqual(self.make(goal="test"), ["7.3"])
        self.assertEqual(self.said, "")
