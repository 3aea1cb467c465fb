# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make install`, with a Debian tree standing in for the user's machine."""

from __future__ import annotations

import shutil
from pathlib import Path

from harness import build, files, foreign, kernels, layout
from harness.cache import CHECKOUT
from harness.process import capture
from harness.trees import BOOKWORM, TRIXIE, inside
from host import guest

# Older than the compiler that built the kernel, and without some of its options.
OTHER_GCC = "12"
EM_AARCH64 = 183


class Install(guest.Case):
    def setUp(self) -> None:
        self.kernel = kernels.get(kernels.DEFAULT)
        self.kernel.tree.require(f"gcc-{OTHER_GCC}")
        workspace = build.workspace("install", files.sources(
            "Makefile", *build.MODULE_SOURCES, *build.USERSPACE.values()))
        self.work = workspace.__enter__()
        self.addCleanup(workspace.__exit__, None, None, None)
        for name in ("bin", "dest"):
            shutil.rmtree(self.work / name, ignore_errors=True)
            (self.work / name).mkdir()
        (self.work / "bin/gcc").symlink_to(f"/usr/bin/gcc-{OTHER_GCC}")

    def make(self, *arguments: str, succeeds: bool = True) -> str:
        done = capture(self.kernel.tree.command([
            "env", f"PATH={inside(self.work)}/bin:/usr/sbin:/usr/bin", "make", kernels.JOBS, "-C",
            inside(self.work / "src"), f"KDIR={self.kernel.kdir}", *arguments]))
        self.assertEqual(done.returncode == 0, succeeds, done.stdout)
        return done.stdout

    def test_what_the_machines_compiler_installs_works(self) -> None:
        output = self.make("install", f"DESTDIR={inside(self.work)}/dest")
        self.assertNotIn("depmod", output)
        self.assertIn(f"depmod -a '{self.kernel.release}'", self.make("-n", "install"))

        installed = files.read_folder(self.work / "dest")
        module = installed.pop(Path("lib/modules", self.kernel.release, "updates/rivet.ko"))
        self.assertRegex(module.data, rb"GCC: \(Debian %s\." % OTHER_GCC.encode())
        for path in ("etc/libibverbs.d/rivet.driver", "usr/share/man/man8/rivet.8",
                     "usr/share/bash-completion/completions/rivet"):
            self.assertIn(Path(path), installed)
        self.in_guest(self.kernel, f"""
            {guest.LOAD}
            rivet up --name r
            ibv_devinfo -d r
            rivet doctor r""", {layout.MODULE: module, **files.under(Path("/"), installed)})

        self.assert_can_be_signed()
        self.make("clean")
        left = set(files.read_folder(self.work / "src"))
        self.assertEqual(left, set(map(Path, (self.work / "manifest").read_text().splitlines())))

    def assert_can_be_signed(self) -> None:
        """By the manual's commands, but for the one that needs firmware."""
        page = (CHECKOUT / "Documentation/installing.md").read_text()
        commands = page[page.index("openssl req"):].partition("```")[0]
        module = f"lib/modules/{self.kernel.release}/updates/rivet.ko"
        commands = (commands.replace("$(uname -r)", self.kernel.release).replace("sudo ", "")
                    .replace("mokutil", "true").replace(f"/{module}", module))
        self.kernel.tree.require("openssl")
        output = self.succeed(self.kernel.tree.command([
            "sh", "-ec", f"cd {inside(self.work)}/dest\n{commands}modinfo ./{module}"]))
        self.assertRegex(output, r"signer:\s+rivet\n")

    def test_cross_build(self) -> None:
        kernel = kernels.get(kernels.ARM64)
        foreign.ARM64.cross_settings()
        self.make("clean")
        self.succeed(kernel.builder.command([
            "make", kernels.JOBS, "-C", inside(self.work / "src"), "install", f"KDIR={kernel.kdir}",
            "CROSS_COMPILE=aarch64-linux-gnu-", f"DESTDIR={inside(self.work)}/dest"]))
        self.make("clean")
        machines = {path.name: file.data[18] for path, file in
                    files.read_folder(self.work / "dest").items() if file.data[:4] == b"\x7fELF"}
        self.assertEqual(machines, dict.fromkeys(("rivet.ko", "librivet-rdmav34.so", "rivet"),
                                                 EM_AARCH64))

    def test_provider_knows_another_layout_of_its_private_abi(self) -> None:
        """Releases 44 and 56 both load librivet-rdmav34.so."""
        library = self.work / "dest/librivet-rdmav34.so"
        ask = f"import ctypes; print(ctypes.CDLL('{inside(library)}').rivet_fits_libibverbs() & 1)"
        for built_in, asked_in, fits in ((BOOKWORM, BOOKWORM, "1"), (BOOKWORM, TRIXIE, "0"),
                                         (TRIXIE, TRIXIE, "1")):
            built_in.require()
            built = {path.name: file for path, file in build.userspace(built_in).items()}
            library.write_bytes(built[library.name].data)
            answer = self.succeed(asked_in.command(["python3", "-c", ask]))
            self.assertEqual(answer.split()[-1], fits, (built_in.name, asked_in.name))

    def test_missing_headers_are_explained(self) -> None:
        self.assertIn("No kernel headers in /nowhere",
                      self.make("module", "KDIR=/nowhere", succeeds=False))

    def test_missing_compiler_answers_no_probe(self) -> None:
        self.make("clean")
        self.assertIn("PROBE   headers", self.make("module", "CC=/nowhere/gcc", succeeds=False))
        self.assertEqual(list(self.work.rglob("probes.h")), [])
