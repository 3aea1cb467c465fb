# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The manual's commands, taken from its pages and run in guests.

Other files run those that install rivet, and its messaging recipes.
"""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path

from harness import build, files, kernels
from harness.cache import CHECKOUT
from harness.shell import caller_environment
from host import guest

SOURCES = Path("/srv/rivet")

# What the manual takes for granted, and a guest without systemd or udev lacks.
PROLOGUE = f"""
{guest.LOAD}
sudo() {{ "$@"; }}
await() {{ for _ in $(seq 300); do "$@" > /dev/null 2>&1 && return; sleep 0.2; done; "$@"; }}
ip link set lo up
ip link add eth0 up type dummy
ip address add 192.0.2.1/24 dev eth0
"""


def blocks(page: str, heading: str) -> list[str]:
    """The shell code between a heading, or a paragraph's bold opening, and the next."""
    text = (CHECKOUT / page).read_text()
    found, inside = [], False
    for part in re.finditer(r"^```(\w*)\n(.*?)^```|^#+ ([^\n]*)|^\*\*(.*?)\*\*", text,
                            re.MULTILINE | re.DOTALL):
        if part[2] is None:
            inside = heading in (part[3], part[4])
        elif inside and part[1] in ("sh", "console"):
            found.append(part[2])
    assert found, f"{page} has no commands under {heading}"
    return found


def commands(page: str, heading: str) -> str:
    return "".join(blocks(page if page == "README.md" else f"Documentation/{page}", heading))


class Case(guest.Case):
    time_limit = 900

    def follow(self, script: str, *packages: str) -> str:
        kernel = kernels.get(kernels.DEFAULT)
        kernel.tree.require(*packages)
        return self.in_guest(kernel, PROLOGUE + script, {
            **build.driver(kernel, "rivet"),
            **files.under(SOURCES, files.sources("tools/examples"))})


class Tutorial(Case):
    maxDiff = None

    @staticmethod
    def steady(lines: list[str]) -> list[str]:
        """Hides the pids and the ages, which differ from run to run."""
        return [re.sub(r"pid \d+\) failed .*? ago", "pid) failed", line) for line in lines]

    def test_the_program_and_the_commands_print_what_the_page_shows(self) -> None:
        page = (CHECKOUT / "Documentation/tutorial.md").read_text()
        [program], [boot], consoles = (re.findall(rf"^```{kind}\n(.*?)^```", page, re.M | re.S)
                                       for kind in ("c", "sh", "console"))
        lines = "".join(consoles).splitlines()
        typed = "".join(f"{line[2:]}\n" for line in lines if line.startswith("# "))
        shown = [line for line in lines if not line.startswith("# ")]

        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "hello.c").write_text(program)
            # `make test` exports its own variables, and a reader has none of them.
            done = subprocess.run(
                [*boot.replace("~/hello", folder).split(), "KERNEL=", "DRIVER="], cwd=CHECKOUT,
                env={**caller_environment(), "SHELL": "/bin/bash"}, input=f"exec 2>&1\n{typed}",
                capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertEqual(self.steady(done.stdout.splitlines()), self.steady(shown))


class Storage(Case):
    def assert_serves(self, heading: str, before: str, path: str, *packages: str) -> None:
        """What is written to `path` comes back, and has passed through the device."""
        output = self.follow(f"""
            {commands("applications.md", "Applications")}
            modprobe -a brd sd_mod
            {before}
            {commands("applications.md", heading)}
            await dd if={path} of=/dev/null count=1
            head -c 1M /dev/urandom > /tmp/data
            dd if=/tmp/data of={path} bs=1M oflag=direct conv=notrunc
            dd if={path} bs=1M count=1 iflag=direct | cmp - /tmp/data
            echo "moved $(cat /sys/class/infiniband/$DEV/ports/1/hw_counters/tx_direct_bytes)"
            """, *packages)
        self.assertGreaterEqual(int(output.rpartition("moved ")[2]), 2 << 20, output)

    def test_nvme(self) -> None:
        self.assert_serves("NVMe over Fabrics", "", "/dev/nvme0n1", "nvme-cli")

    def test_nfs(self) -> None:
        self.assert_serves("NFS", """
            modprobe nfsd
            mount -t nfsd nfsd /proc/fs/nfsd
            mount -t tmpfs export /srv
            touch /srv/file
            rpc.mountd -N 3
            rpc.nfsd -N 3 --grace-time 10 2""", "/mnt/file", "nfs-kernel-server")

    def test_iser(self) -> None:
        self.assert_serves("iSER", """
            echo InitiatorName=iqn.2026-01.example:user > /etc/iscsi/initiatorname.iscsi
            mkdir /run/lock
            modprobe ib_iser
            iscsid
            tgtd
            await tgtadm --mode sys --op show""", "/dev/sda", "open-iscsi", "tgt")

    def test_srp(self) -> None:
        self.assert_serves("SRP", "", "/dev/sda")


class Pages(Case):
    def test_from_nothing_to_ipoib(self) -> None:
        output = self.follow(commands("fabric.md", "From nothing to IPoIB"),
                             "infiniband-diags", "iputils-ping", "opensm")
        self.assertIn("1 received", output)
        self.assertEqual(output.count("Active/  LinkUp"), 4, output)

    def test_many_switches(self) -> None:
        output = self.follow(commands("fabric.md", "Many switches"), "infiniband-diags")
        self.assertEqual((output.count("\nSwitch\t"), output.count(" -- ")), (6, 16), output)

    def test_a_cluster_with_a_partition(self) -> None:
        output = self.follow(f"""
            {commands("cluster.md", "A test with a partition")}
            rivet cluster up 4
            {commands("cluster.md", "Partitions")}
            {commands("cluster.md", "Links")}
            rivet cluster list
            rivet cluster down
            {commands("cluster.md", "On InfiniBand")}""", "infiniband-diags", "opensm")
        self.assertRegex(output, r"(?s)ping data: .*cut off\n.*gets nothing from host2-4.*"
                         r"ping data: .*DOWN .*loss 0.1%, rate 1gbit\n.*spine2")
        self.assertEqual(output.count("ping data: "), 2, output)

    def test_the_fault_examples_print_what_the_page_shows(self) -> None:
        script, expected = "", []
        for heading in ("Testing reconnect logic", "Strict"):
            lines = [line for line in commands("faults.md", heading).splitlines()
                     if not line.startswith("$ make shell")]
            script += "".join(f"{line[2:]} || true\n" for line in lines if line.startswith("# "))
            expected += [line for line in lines if not line.startswith("# ")]
        output = self.follow(f"""
            read -r _ _ RIVET_ADDRESS _ < <(rivet up | tail -n 1)
            cd {SOURCES}
            {script}""", "librdmacm-dev")
        self.assertEqual(output.splitlines(), expected)

    def test_devices_come_and_go(self) -> None:
        output = self.follow(f"""
            {commands("devices.md", "Devices")}
            {commands("installing.md", "Making a device")}
            echo "left: $(rdma link)" """)
        self.assertRegex(output, r"rivet0 +rivet-dummy0 +198\.18\.0\.1 +1\n")
        self.assertRegex(output, r"rxe0 +eth0 +192\.0\.2\.1 ")
        self.assertTrue(output.endswith("left: \n"), output)

    def test_watching_a_program(self) -> None:
        """`rivet top` and the trace go on until they are stopped."""
        top = commands("README.md", "When something is wrong").replace(
            "rivet top", "rivet top --count 2")
        trace = commands("observing.md", "Tracepoints").replace(
            "cat ", "awk '/rivet_completion/ { print; exit }' ")
        output = self.follow(f"""
            rivet up eth0
            ibv_rc_pingpong -g 1 -n 100000000 > /dev/null &
            await sh -c 'ss -ltn | grep 18515'
            ibv_rc_pingpong -g 1 -n 100000000 localhost > /dev/null &
            await sh -c 'rdma resource show qp link rivet0/1 lqpn 17 | grep RTS'
            {top}
            {commands("observing.md", "Port counters")}
            {commands("observing.md", "Optional counters")}
            {commands("observing.md", "Counters for QPs and regions")}
            {trace}
            rivet stats""")
        self.assertRegex(output, r"ibv_rc_pingpong +1 +[1-9]")
        self.assertRegex(output, r"(?s)cntn \d+ .*LQPN: <17>")
        self.assertRegex(output, r"(?s)mrn \d+ .*local_read_bytes [1-9]")
        self.assertIn("rivet_completion:", output)
        self.assertRegex(output, r"busy_time_ns +[1-9]")

    def test_settings_rules_and_controllers(self) -> None:
        output = self.follow(f"""
            rivet up eth0
            ip link add eth1 up type dummy
            ip address add 192.0.2.2/24 dev eth1
            rivet up eth1 --name rivet1
            {commands("agent.md", "The Device Management Agent")}
            {commands("wire.md", "Choosing the path")}
            {commands("devices.md", "Timeouts and retries")}
            {commands("faults.md", "Faults on demand")}
            {commands("faults.md", "Choosing what is hit")}
            {commands("faults.md", "Events")}
            {commands("README.md", "Failures on demand")}
            rivet fault list""")
        self.assertEqual(output.count("disk shelf"), 2, output)
        self.assertEqual(output.count("IBV_WC_RETRY_EXC_ERR"), 2, output)
        self.assertIn("strict", output)
