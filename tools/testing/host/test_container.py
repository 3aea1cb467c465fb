# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Unprivileged containers under podman, on a host with Debian 13's rdma-core."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from harness import build, files, kernels
from harness.cache import CHECKOUT
from harness.trees import BOOKWORM, inside
from host import guest

ROOT = Path("/srv/container")

# The guest has no systemd, and its root cannot hold an overlay.
PODMAN = ("podman --cgroup-manager=cgroupfs --events-backend=none --storage-driver=vfs "
          "--root=/run/podman --runtime=runc")


def documented_flags(first: str) -> str:
    """The test runs what the manual says."""
    page = (CHECKOUT / "Documentation/containers.md").read_text()
    match = re.search(rf"^podman run ({first}.*?) IMAGE", page, re.MULTILINE | re.DOTALL)
    assert match
    return match[1]


class Container(guest.Case):
    def provider(self) -> files.Files:
        BOOKWORM.require()
        with build.workspace("install-provider",
                             files.sources("Makefile", *build.PROVIDER_SOURCES)) as work:
            shutil.rmtree(work / "dest", ignore_errors=True)
            self.succeed(BOOKWORM.command([
                "make", "-C", inside(work / "src"), "install-provider", "KDIR=/nowhere",
                f"DESTDIR={inside(work)}/dest"]))
            return files.read_folder(work / "dest")

    def test_unprivileged_programs_with_another_rdma_core(self) -> None:
        kernel = kernels.get(kernels.DEFAULT)
        kernel.tree.require("podman", "runc")
        inner = f"""
            set -e
            grep -E '^(Uid|CapEff)' /proc/self/status
            dpkg-query -W libibverbs1
            {guest.PINGPONG}
            rping -s -a "$address" -C 3 -V &
            until rdma resource show cm_id | grep -q LISTEN; do kill -0 $!; sleep 0.2; done
            rping -c -a "$address" -C 3 -V -v
            wait $!"""
        output = self.in_guest(kernel, f"""
            dpkg-query -W libibverbs1
            {guest.LOAD}
            read -r device _ address gid < <(rivet up | tail -n 1)
            export device address gid
            {PODMAN} run {documented_flags("--device /")} -e device -e address -e gid \\
                --rootfs {ROOT} bash /inner""", {
            **build.driver(kernel, "rivet"), **files.under(ROOT, self.provider()),
            ROOT / "inner": files.File(inner.encode())}, {ROOT: BOOKWORM.path})
        self.assert_pingpong(output)
        self.assertEqual(output.count("ping data: rdma-ping-"), 3, output)
        self.assertEqual(re.findall(r"libibverbs1\S*\s+(\d+)", output), ["56", "44"])
        self.assertRegex(output, r"Uid:\s+[1-9]")
        self.assertRegex(output, r"CapEff:\s+0+\n")


class DeviceInterface(guest.Case):
    """The image is Debian 13 without rivet, so it has only what the file gives it."""

    time_limit = script_seconds = 1200

    def test_the_devices_name_is_all_that_a_container_needs(self) -> None:
        kernel = kernels.get(kernels.DEFAULT)
        kernel.tree.require("podman", "runc")
        inner = f"""
            set -e
            ulimit -l; ls /dev/infiniband
            device=rivet0 gid=$(grep -l :ffff:c612:$1 /sys/class/infiniband/rivet0/ports/1/gids/*)
            gid=${{gid##*/}}
            {guest.PINGPONG}"""
        said = guest.sections(self.in_guest(kernel, f"""
            {guest.LOAD}
            ulimit -l 64
            # Without a network of podman's, a container still has a namespace of its own.
            contain() {{
                {PODMAN} run {documented_flags("--device rivet")} --network none --user 65534 \\
                    --cap-drop all "${{flags[@]}}" --rootfs {ROOT} "$@" 2>&1
            }}
            echo @none; ! rivet cdi 2>&1
            rivet up > /dev/null; rivet up --name other > /dev/null
            cp /usr/bin/rivet /tmp; echo @unsafe; ! /tmp/rivet cdi 2>&1
            echo @special; ! rivet cdi --output /dev/null 2>&1
            echo @names; rivet cdi
            echo @alone; contain bash /inner 0101
            echo @pair
            until ! grep -qs :ffff:c612:01 /sys/class/infiniband/rivet0/ports/1/gids/*; do
                sleep 0.2
            done
            contain rping -s -a 198.18.1.1 -C 3 -V &
            until rivet cm | grep -q LISTEN; do kill -0 $!; sleep 0.2; done
            contain rping -c -a 198.18.1.1 -C 3 -V -v
            wait $!
            echo @limited; flags=(--ulimit memlock=131072); contain bash -c 'ulimit -l'
            flags=()
            rivet down; rivet up --name other > /dev/null; rivet up --name rivet0 > /dev/null
            echo @stale; ! contain true""", {
            **build.driver(kernel, "rivet"), ROOT / "inner": files.File(inner.encode())},
            {ROOT: kernel.tree.path}))
        self.assertIn("there is no rivet device", said["none"])
        self.assertIn("others can change /tmp.", said["unsafe"])
        self.assertIn("no regular file", said["special"])
        self.assertEqual(re.findall(r"--device rivet/rdma=(\w+)", said["names"]),
                         ["all", "rivet0", "other"])
        self.assertIn("unlimited\nrdma_cm\nuverbs0\n", said["alone"])
        self.assertNotIn("uverbs1\n", said["alone"])
        self.assert_pingpong(said["alone"])
        self.assertEqual(said["pair"].count("ping data: rdma-ping-"), 3, said["pair"])
        self.assertRegex(said["limited"], r"(?m)^128$")
        self.assertIn("Run 'rivet cdi' again", said["stale"])

    def test_the_hosts_network_and_an_infiniband_adapter(self) -> None:
        kernel = kernels.get(kernels.DEFAULT)
        kernel.tree.require("podman", "runc", "infiniband-diags")
        said = guest.sections(self.in_guest(kernel, f"""
            {guest.LOAD}
            contain() {{ {PODMAN} run --device rivet/rdma="$@" 2>&1; }}
            read -r device _ _ gid < <(rivet up | tail -n 1)
            export device gid
            rivet fabric add hca0; modprobe ib_umad; rivet cdi
            echo @host
            contain rivet0 --network host -e device -e gid --rootfs {ROOT} bash -e /inner
            echo @netdevs; ls /sys/class/net
            echo @adapter
            contain hca0 --network none --rootfs {ROOT} /usr/sbin/smpquery -C hca0 -D nodeinfo 0,1
            """, {**build.driver(kernel, "rivet"),
                  ROOT / "inner": files.File(guest.PINGPONG.encode())}, {ROOT: kernel.tree.path}))
        self.assert_pingpong(said["host"])
        self.assertNotIn("rivet-net", said["netdevs"])
        self.assertRegex(said["adapter"], r"NodeType:\.+Switch")
