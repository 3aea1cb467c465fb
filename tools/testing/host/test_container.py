# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""An unprivileged container with Debian 12's rdma-core, on a host with Debian 13's."""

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


def documented_flags() -> str:
    """The test runs what the manual says."""
    page = (CHECKOUT / "Documentation/containers.md").read_text()
    match = re.search(r"^podman run (.*?) IMAGE", page, re.MULTILINE | re.DOTALL)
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
            {PODMAN} run {documented_flags()} -e device -e address -e gid --rootfs {ROOT} \\
                bash /inner""", {
            **build.driver(kernel, "rivet"), **files.under(ROOT, self.provider()),
            ROOT / "inner": files.File(inner.encode())}, {ROOT: BOOKWORM.path})
        self.assert_pingpong(output)
        self.assertEqual(output.count("ping data: rdma-ping-"), 3, output)
        self.assertEqual(re.findall(r"libibverbs1\S*\s+(\d+)", output), ["56", "44"])
        self.assertRegex(output, r"Uid:\s+[1-9]")
        self.assertRegex(output, r"CapEff:\s+0+\n")
