# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The manual lists each value of vendor_err, and each check of `rivet run`."""

from __future__ import annotations

import re
import unittest

from harness.cache import CHECKOUT

BASE = CHECKOUT / "drivers/infiniband/sw/rivet/base"


def of_module() -> dict[str, int]:
    enum = (BASE / "why.h").read_text().split("enum rivet_reason {")[1].split("RIVET_REASONS")[0]
    names = dict(re.findall(r'\[(RIVET_\w+)\]\s*= \{ "(\w+)"', (BASE / "why.c").read_text()))
    symbols = re.findall(r"^\t(RIVET_\w+),", enum, re.M)
    return {names[symbol]: number for number, symbol in enumerate(symbols) if number}


class Manual(unittest.TestCase):
    def test_each_reason_has_the_modules_number(self) -> None:
        page = (CHECKOUT / "Documentation/observing.md").read_text()
        table = page.split("### Reasons")[1].split("\n## ")[0]
        listed = {name: int(number) for name, number in re.findall(r"`(\w+)` \((\d+)\)", table)}
        self.assertEqual(listed, of_module())

    def test_each_check_has_a_section(self) -> None:
        table = (CHECKOUT / "tools/rivet/run/checks.c").read_text()
        page = (CHECKOUT / "Documentation/checks.md").read_text()
        checks = re.findall(r'\{ "([a-z-]+)", (?:ERROR|WARNING)', table)
        self.assertIn("stalled", checks)
        self.assertCountEqual(re.findall(r"^### `(.*)`", page, re.M), checks)
