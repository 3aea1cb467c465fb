# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Test results, and how they are printed and counted."""

from __future__ import annotations

import textwrap
from collections import Counter
from dataclasses import dataclass

PASS, FAIL, SKIP = "pass", "FAIL", "skip"


@dataclass
class Result:
    name: str
    status: str
    detail: str = ""
    seconds: float = 0.0

    def fail(self, detail: str) -> None:
        self.detail = f"{self.detail}\n{detail}" if self.status == FAIL else detail
        self.status = FAIL


class Report:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._failures: list[str] = []
        self._earlier: Counter[str] = Counter()     # the part of the counts that is remembered

    @classmethod
    def remembered(cls, counts: dict[str, int]) -> Report:
        """Stands for a run that an earlier command has carried out."""
        report = cls()
        report._counts, report._earlier = Counter(counts), Counter(counts)
        return report

    def counts(self) -> dict[str, int]:
        return dict(self._counts)

    def succeeded(self) -> bool:
        return bool(self._counts) and not self._failures

    def add(self, where: str, result: Result) -> None:
        self._counts[result.status] += 1
        title = f"[{where}] {result.name}"
        note = result.detail if result.status == SKIP else f"{result.seconds:.1f} s"
        if result.status == PASS and result.detail:
            note += f"; {result.detail}"
        text = f"{result.status} {title} ({note})\n"
        if result.status == FAIL:
            self._failures.append(title)
            text += textwrap.indent(result.detail.rstrip(), "    ") + "\n"
        # In one piece, since several guests report at once.
        print(text, end="", flush=True)

    def merge(self, other: Report) -> None:
        self._counts += other._counts
        self._failures += other._failures
        self._earlier += other._earlier

    def finish(self) -> int:
        """Print the count line and return the exit status."""
        print()
        for title in self._failures:
            print(f"failed: {title}")
        if self._earlier:
            print(f"counted below, but not run again: {self._earlier[PASS]} passed and "
                  f"{self._earlier[SKIP]} skipped earlier on this tree")
        skipped = f", {self._counts[SKIP]} skipped" if self._counts[SKIP] else ""
        print(f"{self._counts[PASS]} passed, {self._counts[FAIL]} failed{skipped}", flush=True)
        return 0 if self.succeeded() else 1
