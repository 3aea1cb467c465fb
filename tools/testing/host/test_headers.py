# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The module builds, without a warning, for the series that Debian offers and no guest boots."""

from __future__ import annotations

import re

from harness import build, files, kernels
from harness.trees import BOOKWORM, TRIXIE
from host import guest


class OtherKernels(guest.Case):
    time_limit = 2400

    def test_module_builds(self) -> None:
        sources = files.sources(*build.MODULE_SOURCES)
        others = {series: tree for tree in (BOOKWORM, TRIXIE)
                  for series in kernels.newest_releases(tree.available("linux-"))
                  if series not in kernels.TREES}
        if not others:
            self.skipTest("Debian offers no other series")
        for series, tree in others.items():
            kernel = kernels.stock(series, tree)
            with self.subTest(kernel.release), build.workspace(f"headers-{series}",
                                                               sources) as work:
                output = self.succeed(build.kbuild(kernel, work / "src", "-s", "KCFLAGS=-Werror"))
                self.assertEqual(re.findall(r"(?im)^.*warning.*$", output), [])
                self.assertIn(f"vermagic={kernel.release} ".encode(),
                              (work / "src/rivet.ko").read_bytes())
