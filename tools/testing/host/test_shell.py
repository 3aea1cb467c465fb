# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make shell`, used as people use it."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from harness.cache import CHECKOUT, TESTING
from harness.guest.driver import MODULES
from harness.process import HARNESS_FAILED
from harness.shell import caller_environment
from host.terminal import TerminalCase

DRIVER = os.environ["RIVET_TEST_DRIVER"]
MODULE = MODULES[DRIVER]
SHELL = [str(TESTING / "run"), "shell", f"--driver={DRIVER}"]

AWKWARD = "a  'b' \"c\" $d $(e) `f` # g\\\nh"


def script(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([*SHELL, *arguments], stdin=subprocess.DEVNULL, capture_output=True,
                          text=True)


class OneCommand(unittest.TestCase):
    """One boot, looked at from many sides."""

    work: Path
    outside: Path
    done: subprocess.CompletedProcess[str]

    @classmethod
    def setUpClass(cls) -> None:
        top = tempfile.TemporaryDirectory()
        cls.addClassCleanup(top.cleanup)
        cls.work, cls.outside = Path(top.name, "work, 'here'"), Path(top.name, "outside")
        cls.work.mkdir()
        cls.outside.write_text("before")
        command = f"""set -e
cat > literal <<'END'
{AWKWARD}
END
printf %s "$AWKWARD" > environment
cat > input
cat {cls.outside} > seen
echo after > {cls.outside}
nproc > cpus
grep MemTotal /proc/meminfo > memory
{sys.executable} -c 'import sys; print(sys.version, end="")' > python
ibv_devinfo > devinfo
modprobe macvlan
rdma link delete "$RIVET_DEVICE"
rmmod {MODULE}
modprobe {MODULE}
ip link add other type dummy
rdma link add again type {DRIVER} netdev other
ibv_devices > again
grep ' /sys/kernel/config ' /proc/mounts > configfs
grep CONFIG_INFINIBAND= "/boot/config-$(uname -r)" > config
/sbin/losetup --find > loop
stat -Lc %d:%i / /proc/1/root > roots
echo kept > "$RIVET_SCRATCH/file"
df --output=fstype,size -BM "$RIVET_SCRATCH/file" > scratch
sleep 1000 &
echo out
echo err >&2
exit 7"""
        # KERNEL is cleared because `make test KERNEL=host` exports it.
        cls.done = subprocess.run(
            ["make", "shell", f"CMD={command}", f"WORKDIR={cls.work}", "CPUS=3", "MEM=1G",
             "SCRATCH=1G", f"DRIVER={DRIVER}", "KERNEL="],
            cwd=CHECKOUT, env={**caller_environment(), "AWKWARD": AWKWARD}, input="x" * 300000,
            capture_output=True, text=True)
        sys.stderr.write(cls.done.stderr)

    def written(self, name: str) -> str:
        return (self.work / name).read_text()

    def test_make_fails_and_names_the_status(self) -> None:
        self.assertNotEqual(self.done.returncode, 0)
        self.assertRegex(self.done.stderr, r" 7\n$")

    def test_streams_arrive_apart_and_without_boot_noise(self) -> None:
        self.assertEqual(self.done.stdout, "out\n")
        self.assertEqual([line for line in self.done.stderr.splitlines()
                          if not line.startswith(("rivet: ", "make: "))], ["err"])

    def test_standard_input_arrives(self) -> None:
        self.assertEqual(self.written("input"), "x" * 300000)

    def test_quotes_dollars_and_newlines_survive_make(self) -> None:
        self.assertEqual(self.written("literal"), AWKWARD + "\n")

    def test_environment_is_passed_on(self) -> None:
        self.assertEqual(self.written("environment"), AWKWARD)

    def test_callers_own_programs_run(self) -> None:
        self.assertEqual(self.written("python"), sys.version)

    def test_files_outside_the_working_folder_are_seen_but_never_changed(self) -> None:
        self.assertEqual(self.written("seen"), "before")
        self.assertEqual(self.outside.read_text(), "before")

    def test_cpus_and_memory_are_as_asked(self) -> None:
        self.assertEqual(self.written("cpus"), "3\n")
        self.assertIn(int(self.written("memory").split()[1]), range(800 << 10, 1024 << 10))

    def test_device_is_ready_for_the_callers_libibverbs(self) -> None:
        self.assertRegex(self.written("devinfo"), rf"(?s)hca_id:\s+{DRIVER}0.*PORT_ACTIVE")

    def test_modprobe_loads_the_driver(self) -> None:
        self.assertIn("again", self.written("again"))

    def test_configfs_is_mounted(self) -> None:
        self.assertIn(" configfs rw", self.written("configfs"))

    def test_the_kernels_configuration_is_in_boot(self) -> None:
        self.assertEqual(self.written("config"), "CONFIG_INFINIBAND=m\n")

    def test_opening_a_static_node_loads_its_module(self) -> None:
        self.assertEqual(self.written("loop"), "/dev/loop0\n")

    def test_it_is_no_chroot_by_systemds_rule(self) -> None:
        ours, first = self.written("roots").split()
        self.assertEqual(ours, first)

    def test_scratch_disk_has_a_real_file_system(self) -> None:
        self.assertRegex(self.written("scratch"), r"\next4 +9\d\dM\n")


class Endings(unittest.TestCase):
    def test_script_returns_the_exact_status(self) -> None:
        done = script("--root=tree", "sh", "-c", "exit 42")
        self.assertEqual(done.returncode, 42, done.stderr)

    def test_time_out_fails_with_the_kernel_log(self) -> None:
        done = script("--root=tree", "--timeout=5", "sh", "-c",
                      "echo last words > /dev/kmsg; sleep 1000")
        self.assertEqual(done.returncode, HARNESS_FAILED)
        self.assertRegex(done.stderr, r"(?s)timed out.*last words")

    def test_panic_fails_with_the_kernel_log(self) -> None:
        done = script("--root=tree", "sh", "-c", "echo c > /proc/sysrq-trigger")
        self.assertEqual(done.returncode, HARNESS_FAILED)
        self.assertRegex(done.stderr, r"(?s)guest died.*Kernel panic")

    def test_kernel_warning_fails_a_command_that_succeeds(self) -> None:
        """The warning is shown even if it is far from the end of the log."""
        done = script("--root=tree", "sh", "-c", "echo 'WARNING: made up' > /dev/kmsg; "
                      "for n in $(seq 300); do echo later > /dev/kmsg; done")
        self.assertEqual(done.returncode, HARNESS_FAILED)
        self.assertIn("WARNING: made up", done.stderr)


class Terminal(TerminalCase):
    def test_shell_has_the_callers_terminal_and_gives_it_back(self) -> None:
        self.assert_is_a_shell(SHELL)
