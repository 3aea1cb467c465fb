# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The harness's builds: what they remember, what they show, and which kernels they take."""

from __future__ import annotations

import contextlib
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from harness import build, files, kernel_folder, kernels, process, store
from harness.process import HarnessError

BUILD = """
from harness import build, kernels
print(len(build.driver(kernels.get(kernels.DEFAULT), "rivet")))
"""


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))


class Remembering(Case):
    def test_a_second_clone_builds_nothing(self) -> None:
        made = build.driver(kernels.get(kernels.DEFAULT), "rivet")
        files.write_folder(self.folder, files.sources(
            *build.MODULE_SOURCES, *build.USERSPACE.values(), "tools/testing/harness"))
        done = process.capture(["env", "-C", self.folder / "tools/testing", sys.executable, "-Bc",
                                BUILD])
        said = [line for line in done.stdout.splitlines() if "waiting for another" not in line]
        self.assertEqual(said, [str(len(made))])

    def test_other_inputs_are_built_and_the_least_used_are_dropped(self) -> None:
        built = []

        def get(number: int) -> None:
            product = {Path("a/b"): files.File(b"%d" % number)}

            def make() -> files.Files:
                built.append(number)
                return product

            self.assertEqual(store.remembered("kind", number, make), product)

        self.enterContext(mock.patch("harness.cache.CACHE", self.folder))
        self.enterContext(mock.patch.object(store, "KEPT", 2))
        for number in (1, 2, 1, 3, 1, 2):
            get(number)
        self.assertEqual(built, [1, 2, 3, 2])

    def test_a_build_that_fails_leaves_nothing(self) -> None:
        self.enterContext(mock.patch("harness.cache.CACHE", self.folder))
        with self.assertRaises(HarnessError):
            store.remembered("kind", 1, mock.Mock(side_effect=HarnessError))
        product = {Path("a"): files.File(b"a")}
        self.assertEqual(store.remembered("kind", 1, lambda: product), product)


class Showing(Case):
    def test_progress_names_the_file_and_warnings_stay_apart(self) -> None:
        self.enterContext(mock.patch.object(process, "COMPILING_INTERVAL", 0.05))
        log = self.enterContext(open(self.folder / "log", "w"))
        script = f"""
            shown() {{ until grep -q "compiling $1$" {log.name}; do sleep 0.05; done; }}
            echo '  CC [M]  /cache/x/src/drivers/qp.o'; shown drivers/qp.o
            echo 'gcc -c -o /cache/x/out/why.o why.c'; shown why.o
            echo careful >&2"""
        with contextlib.redirect_stderr(log):
            self.assertEqual(process.compile_step("building", ["sh", "-c", script]), "careful\n")


class KernelFolders(Case):
    def write(self, **texts: str) -> None:
        files.write_folder(self.folder, {Path(name): files.File(text.encode())
                                         for name, text in texts.items()})

    def assert_refused(self, name: str, words: str) -> None:
        with self.assertRaisesRegex(HarnessError, words):
            kernels.get(kernels.checked_name(name))

    def test_each_lack_is_named(self) -> None:
        needs = kernel_folder.NEEDS.read_text()
        self.assert_refused(f"{self.folder}/absent", "is no folder")
        self.assert_refused(str(self.folder), "has no Module.symvers")
        self.write(**{"Module.symvers": "", ".config": needs.replace("CONFIG_9P_FS", "# ")})
        self.assert_refused(str(self.folder), "needs CONFIG_9P_FS, which")
        self.write(**{".config": needs.replace("CONFIG_9P_FS", "CONFIG_VIRTIO_FS"),
                      "include/generated/utsrelease.h": '#define UTS_RELEASE "0.0-none"\n'})
        self.assert_refused(str(self.folder), "/boot/vmlinuz-0.0-none cannot be read")

    def test_debians_kernels_have_all_that_is_asked_of_a_folder(self) -> None:
        kernel = kernels.get(kernels.DEFAULT)
        config = (kernel.tree.path / f"boot/config-{kernel.release}").read_text()
        self.write(**{"Module.symvers": "", ".config": config,
                      "include/generated/utsrelease.h": '#define UTS_RELEASE "0.0-none"\n'})
        self.assert_refused(str(self.folder), "has no arch/x86/boot/bzImage")
