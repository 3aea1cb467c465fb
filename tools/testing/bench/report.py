# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A run's samples beside the targets, as text and as JSON."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .table import (COLUMNS, CONTROL_COSTS, COSTS, JUDGED, NO_DRIVER, ROWS, TARGETS, Samples,
                    Target, number)

COUNTS = {*COSTS, *CONTROL_COSTS}


class Verdict(NamedTuple):
    value: float
    met: bool | None        # None where there is no bound


def _align(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@dataclass
class Report:
    kernel: str
    cpus: int
    rounds: int
    samples: Samples = field(default_factory=dict)

    def median(self, row: str, column: str) -> float | None:
        values = self.samples.get(row, {}).get(column)
        return statistics.median(values) if values else None

    def _judge(self, target: Target, column: str) -> Verdict | None:
        value, divisor = (self.median(cell[0], cell[1] or column) if cell else 1
                          for cell in (target.value, target.over))
        if value is None or not divisor:
            return None
        value /= divisor
        if target.bound is None:
            return Verdict(value, None)
        return Verdict(value, value >= target.bound if target.at_least else value <= target.bound)

    def _verdict(self, target: Target, column: str) -> Verdict | None:
        verdict = self._judge(target, column)
        if verdict and target.either and any(
                (other := self._judge(it, column)) and other.met
                for it in TARGETS if it.either == target.either):
            return verdict._replace(met=verdict.met or None)
        return verdict

    def _verdicts(self) -> list[tuple[Target, dict[str, Verdict]]]:
        judged = ((target, {column: verdict for column in target.columns()
                            if (verdict := self._verdict(target, column))}) for target in TARGETS)
        return [(target, verdicts) for target, verdicts in judged if verdicts]

    def _medians_table(self) -> str:
        def text(row: str, values: list[float] | None) -> str:
            if not values:
                return "-"
            if row in COUNTS:
                return number(values[0])
            return (f"{number(statistics.median(values))} "
                    f"[{number(min(values))}..{number(max(values))}]"
                    + (f" of {len(values)}" if len(values) < self.rounds else ""))

        columns = [name for name in (*COLUMNS, NO_DRIVER)
                   if any(name in row for row in self.samples.values())]
        return _align([["median [range]", *columns]]
                      + [[title, *(text(row, self.samples[row].get(column)) for column in columns)]
                         for row, title in ROWS.items() if row in self.samples])

    def _verdicts_table(self) -> str:
        def bound(target: Target) -> str:
            relation = ">=" if target.at_least else "<="
            return "" if target.bound is None else f"{relation} {target.bound}"

        def text(verdict: Verdict | None) -> str:
            if not verdict:
                return "-"
            return number(verdict.value) + {True: " met", False: " MISSED", None: ""}[verdict.met]

        return _align([["target", "", *JUDGED]]
                      + [[target.title, bound(target), *map(text, map(verdicts.get, JUDGED))]
                         for target, verdicts in self._verdicts()])

    def setting(self) -> str:
        if self.samples and set(self.samples) <= COUNTS:
            return f"Linux {self.kernel}, 1 CPU, 1 round"
        return f"Linux {self.kernel}, {self.cpus} CPUs, {self.rounds} rounds"

    def text(self) -> str:
        heading = f"{self.setting()}. Figures from a guest are not bare-metal figures."
        if not self.samples:
            return heading
        return "\n\n".join((heading, self._medians_table(), self._verdicts_table()))

    def json(self) -> dict[str, Any]:
        return {
            "kernel": self.kernel, "cpus": self.cpus, "rounds": self.rounds,
            "rows": {row: {"title": title,
                           "columns": {column: {"median": self.median(row, column),
                                                "samples": values}
                                       for column, values in self.samples[row].items()}}
                     for row, title in ROWS.items() if row in self.samples},
            "targets": [{"title": target.title,
                         "at_least" if target.at_least else "at_most": target.bound,
                         "columns": {column: verdict._asdict()
                                     for column, verdict in verdicts.items()}}
                        for target, verdicts in self._verdicts()],
        }
