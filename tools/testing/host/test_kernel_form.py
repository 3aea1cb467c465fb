# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The driver builds inside the kernel's own tree, and without its optional parts."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

from harness import build, files, kernels, layout, structure
from harness.trees import TRIXIE, inside, linux_source
from host import guest

# All that the driver's Kconfig depends on. It must select the rest itself.
CONFIG = ("64BIT=y", "SMP=y", "MODULES=y", "NET=y", "INET=y", "IPV6=y", "INFINIBAND=y",
          "INFINIBAND_USER_ACCESS=y", "INFINIBAND_ADDR_TRANS=y", "WERROR=y", "RDMA_RIVET=m",
          "RDMA_RIVET_FAULT=y", "RDMA_RIVET_FABRIC=y")

# The two lines that a merge would add to the kernel's own files.
MERGE = {"drivers/infiniband/Kconfig": f'source "{structure.MODULE}/Kconfig"\n',
         "drivers/infiniband/sw/Makefile": "obj-$(CONFIG_RDMA_RIVET) += rivet/\n"}

OPTIONAL_SYMBOLS = (b"rivet_fault_before_send", b"rivet_gate_step", b"rivet_firmware_work")

WITHOUT_OPTIONS = f"""
{guest.LOAD}
modprobe -a rdma_ucm
rivet up
device=rivet0 gid=1
{guest.PINGPONG}
for command in "fault add rivet0 drop" "fault list" "event rivet0 fatal" \\
               "fabric add ib0" "fabric list"; do
    echo "@$command"
    if rivet $command 2>&1; then exit 1; fi
done
echo @doctor
rivet doctor --json || true
echo @down
rivet down
rmmod rivet
"""


class KernelForm(guest.Case):
    time_limit = 2400

    def test_driver_compiles_in_the_newest_source_without_compat(self) -> None:
        series = max((name.removeprefix("linux-source-")
                      for name in TRIXIE.available("linux-source-")),
                     key=lambda it: [int(number) for number in it.split(".")])
        TRIXIE.require("bc", "bison", "flex", "libelf-dev", "libssl-dev")
        source = linux_source(TRIXIE, series)
        own = files.sources(str(structure.MODULE), "include")

        with build.workspace("in-tree", {}) as work:
            linux = work / "linux"
            shutil.rmtree(linux, ignore_errors=True)
            self.addCleanup(shutil.rmtree, linux, ignore_errors=True)
            self.succeed(["cp", "--archive", "--link", source, linux])
            # Each file is a hard link into the cache, and so is replaced and never changed.
            changes = {path: file.data for path, file in own.items()}
            changes.update({Path(name): (linux / name).read_bytes() + line.encode()
                            for name, line in MERGE.items()})
            changes[Path("wanted")] = "".join(f"CONFIG_{line}\n" for line in CONFIG).encode()
            for path, data in changes.items():
                (linux / path).parent.mkdir(parents=True, exist_ok=True)
                (linux / path).unlink(missing_ok=True)
                (linux / path).write_bytes(data)

            make = ["make", "-s", kernels.JOBS, "-C", str(inside(linux))]
            self.succeed(TRIXIE.command([*make, "KCONFIG_ALLCONFIG=wanted", "allnoconfig"]))
            config = (linux / ".config").read_text().splitlines()
            self.assertEqual([line for line in CONFIG if f"CONFIG_{line}" not in config], [])
            output = self.succeed(TRIXIE.command([*make, f"{structure.MODULE}/"]))
            self.assertNotIn("warning", output)
            module = (linux / structure.MODULE / "rivet.o").read_bytes()
            symbols = (b"rivet_post_send", *OPTIONAL_SYMBOLS)
            self.assertEqual([symbol for symbol in symbols if symbol not in module], [])

    def test_module_works_without_its_optional_parts_and_the_tool_says_so(self) -> None:
        kernel = kernels.get(kernels.DEFAULT)
        with build.built("module-bare", files.sources(*build.MODULE_SOURCES),
                         lambda work: build.kbuild(
                             kernel, work / "src", "KCFLAGS=-Werror", "CONFIG_RDMA_RIVET_FAULT=n",
                             "CONFIG_RDMA_RIVET_FABRIC=n")) as work:
            module = files.read(work / "src/rivet.ko")
        for symbol in OPTIONAL_SYMBOLS:
            self.assertNotIn(symbol, module.data)

        output = self.in_guest(kernel, WITHOUT_OPTIONS,
                               {**build.userspace(kernel.tree), layout.MODULE: module})
        self.assert_pingpong(output)
        said = guest.sections(output)
        for command in ("fault add rivet0 drop", "fault list", "event rivet0 fatal"):
            self.assertIn("built without fault injection", said[command])
        for command in ("fabric add ib0", "fabric list"):
            self.assertIn("built without the fabric", said[command])
        self.assertIn("port", [finding["check"] for finding in json.loads(said["doctor"])])
