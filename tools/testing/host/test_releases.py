# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The provider is built only for releases of rdma-core that were checked."""

from __future__ import annotations

import re
import subprocess
import unittest

from harness import build, files
from harness.cache import CHECKOUT
from harness.trees import TRIXIE, inside

PRETENDER = """#!/bin/sh
[ "$1" = --modversion ] && echo "$RELEASE" || exec pkg-config "$@"
"""


class Releases(unittest.TestCase):
    def make(self, version: str) -> subprocess.CompletedProcess[str]:
        with build.workspace("releases", files.sources(*build.PROVIDER_SOURCES)) as work:
            (work / "pkg-config").write_text(PRETENDER)
            return subprocess.run(TRIXIE.command([
                "env", f"RELEASE={version}", "make", "-n", "-C",
                inside(work / "src/providers/rivet"), f"O={inside(work)}/out",
                f"PKG_CONFIG=sh {inside(work)}/pkg-config"]), capture_output=True, text=True)

    def test_a_later_release_with_a_known_abi_number_is_refused(self) -> None:
        self.assertEqual(self.make("1.14.56.0").returncode, 0)
        for version in ("1.16.66.0", "1.12.38.0", ""):
            done = self.make(version)
            self.assertNotEqual(done.returncode, 0)
            self.assertIn("checked only against 39 to 65", done.stderr)

    def test_the_tool_the_packages_and_the_changelog_have_one_version(self) -> None:
        found = {re.findall(pattern, (CHECKOUT / path).read_text())[0] for path, pattern in (
            ("tools/rivet/version.h", r'RIVET_VERSION "(.*)"'), ("CHANGELOG.md", r"## (.*)"),
            ("debian/changelog", r"rivet \((.*)\)"))}
        self.assertEqual(len(found), 1, found)
