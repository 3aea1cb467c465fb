# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A packed guest, on a machine that has only QEMU: no root, no compiler and no Python."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

from harness import host
from harness.cache import CHECKOUT, folder
from harness.process import HARNESS_FAILED
from harness.shell import caller_environment
from harness.trees import Tree, inside
from host import guest
from host.terminal import TerminalCase

# Debian 12, whose QEMU is older than the one that the harness uses.
OTHER = Tree("only-qemu", "bookworm", base=("qemu-system-x86",))
NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
AWKWARD = "a  'b' \"c\" $d, `f` # g\\\nh"


class Packed(guest.Case, TerminalCase):
    time_limit = 1800
    top: Path

    @classmethod
    def setUpClass(cls) -> None:
        OTHER.require()
        top = tempfile.TemporaryDirectory(dir=folder("runs"))
        cls.addClassCleanup(top.cleanup)
        cls.top = Path(top.name)
        cls.top.chmod(0o755)
        subprocess.run(["make", "pack", f"PACKED={cls.top}/the, guest", "PACKAGES=jq", "KERNEL="],
                       cwd=CHECKOUT, env=caller_environment(), check=True)

    def setUp(self) -> None:
        self.work = Path(tempfile.mkdtemp(prefix="work, ", dir=self.top))
        self.work.chmod(0o777)
        self.addCleanup(self.succeed, [*host.as_root(), "rm", "-rf", str(self.work)])

    def command(self, *arguments: str, name: str = "the, guest") -> list[str | Path]:
        return list(OTHER.as_root([*NOBODY, "env", "-C", inside(self.work), f"WORD={AWKWARD}",
                                   "SHELL=/bin/sh", "PS1=ready>", f"../{name}", *arguments]))

    def run_packed(self, *arguments: str, data: bytes = b"",
                   name: str = "the, guest") -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(self.command(*arguments, name=name), input=data, capture_output=True)

    def test_it_runs_a_command_with_a_device(self) -> None:
        self.succeed(OTHER.command(["sh", "-c", "! command -v gcc && ! command -v python3"]))
        data = os.urandom(300000)
        done = self.run_packed("--mem", "1G", "bash", "-ec", f"""
            device=$RIVET_DEVICE gid=$(rivet doctor --json | jq '.[].gid_index // empty')
            ( {guest.PINGPONG} ) > pingpong < /dev/null
            printf %s "$1$WORD" > words
            stat -fc %T "$RIVET_SCRATCH" >&2
            rivet down "$device"; rmmod rivet; modprobe rivet
            cat
            exit 7""", "bash", AWKWARD, data=data)
        self.assertEqual((done.returncode, done.stderr), (7, b"ext2/ext3\n"))
        self.assertEqual(done.stdout, data)
        self.assert_pingpong((self.work / "pingpong").read_text())
        self.assertEqual((self.work / "words").read_text(), 2 * AWKWARD)

    def test_terminal(self) -> None:
        self.assert_is_a_shell(self.command("--accel=tcg"))

    def test_failures_of_the_guest_come_with_the_kernel_log(self) -> None:
        for arguments, words in (
                (("--timeout=3", "sh", "-c", "echo last words > /dev/kmsg; sleep 999"),
                 rb"timed out.*last words"),
                (("sh", "-c", "echo 'WARNING: made up' > /dev/kmsg"), rb"trouble.*made up")):
            with self.subTest(words):
                done = self.run_packed("--accel", "tcg", *arguments)
                self.assertEqual(done.returncode, HARNESS_FAILED)
                self.assertRegex(done.stderr, rb"(?s)" + words)

    def test_wrong_options_and_a_short_copy_are_named(self) -> None:
        with open(self.top / "the, guest", "rb") as whole:
            (self.top / "short").write_bytes(whole.read(1 << 20))
        (self.top / "short").chmod(0o755)
        for done, words in ((self.run_packed("true", name="short"), b"copy it again"),
                            (self.run_packed("--timeout=soon"), b"whole seconds"),
                            (self.run_packed("--cpus"), b"needs a value"),
                            (self.run_packed("--fast"), b"--fast is not understood")):
            self.assertEqual(done.returncode, HARNESS_FAILED)
            self.assertIn(words, done.stderr)
