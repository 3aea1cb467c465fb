# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The results of the KUnit suites, which run when the module is loaded."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterator

from ..results import FAIL, PASS, SKIP, Result

# Cases are indented once. The rows of a parameterised case are indented further.
_CASE = re.compile(r" {4}(ok|not ok) \d+ (\S+)(?: # SKIP ?(.*))?")
_SUITE_FAILED = re.compile(r"^not ok ", re.MULTILINE)


def parse(suite: str, ktap: str) -> list[Result]:
    results, log = [], []
    for line in ktap.splitlines():
        log.append(line)
        if case := _CASE.match(line):
            name = f"kunit/{suite}.{case[2]}"
            if case[1] == "not ok":
                results.append(Result(name, FAIL, "\n".join(log)))
            else:
                results.append(Result(name, PASS if case[3] is None else SKIP, case[3] or ""))
            log = []
    if not results or _SUITE_FAILED.search(ktap) and all(r.status != FAIL for r in results):
        results.append(Result(f"kunit/{suite}", FAIL, ktap))
    return results


def _matches(result: Result, pattern: str) -> bool:
    return not pattern or f"{result.name}.".startswith(f"kunit/{pattern}.")


def results(patterns: list[str]) -> Iterator[Result]:
    found = [result for path in sorted(Path("/sys/kernel/debug/kunit").glob("rivet_*/results"))
             for result in parse(path.parent.name, path.read_text())]
    for pattern in patterns:
        if not any(_matches(result, pattern) for result in found):
            yield Result(f"kunit/{pattern}", FAIL, "no KUnit case matched")
    yield from (result for result in found
                if any(_matches(result, pattern) for pattern in patterns))
