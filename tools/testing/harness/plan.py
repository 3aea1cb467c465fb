# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Which tests run where."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from . import kernels
from .cache import TESTING
from .process import HarnessError

HOST = "host"       # both a suite and the place where it runs
KUNIT = "kunit"
ALL = "*"

# What `make test` runs: suites, or single files of one.
DEFAULT_PLAN = {
    "7.3": (ALL,),
    "6.12": ("stock",),
    "6.1": ("stock", "kernel"),
    kernels.DEBUG: (KUNIT, "verbs", "kernel", "device/test_teardown"),
    HOST: (ALL,),
}

# These two suites have only one place where they can run.
FIXED_PLACE = {KUNIT: kernels.DEBUG, HOST: HOST}


@dataclass
class Selection:
    """For each test file, and for KUnit, patterns of names. An empty one matches all."""

    files: dict[str, list[str]] = field(default_factory=dict)
    kunit: list[str] = field(default_factory=list)

    def add(self, selector: str) -> None:
        suite, _, rest = selector.partition("/")
        if suite == KUNIT:
            self.kunit.append(rest)
            return
        stem, _, pattern = rest.removesuffix(".py").partition(".")
        paths = sorted((suites_folder(suite) / suite).glob(f"{stem or 'test_*'}.py"))
        if not paths:
            raise HarnessError(f"no test matched {selector}")
        for path in paths:
            self.files.setdefault(f"{suite}/{path.stem}", []).append(pattern)


def suites_folder(suite: str) -> Path:
    return TESTING if suite == HOST else TESTING / "suites"


def _suites(place: str, wanted: tuple[str, ...], driver: str) -> list[str]:
    names = [] if place == HOST else sorted(
        {path.parent.name for path in TESTING.glob("suites/*/test_*.py")})
    if driver == "rivet":
        names += [suite for suite, only in FIXED_PLACE.items() if only == place]
    return names if ALL in wanted else [it for it in wanted if it.partition("/")[0] in names]


def make(selectors: list[str], places: list[str], everything: bool,
         driver: str) -> dict[str, Selection]:
    plan: dict[str, Selection] = {}
    if everything and not places:
        places = list(DEFAULT_PLAN)
    for selector in selectors:
        fixed = FIXED_PLACE.get(selector.partition("/")[0])
        for place in [fixed] if fixed else [p for p in places if p != HOST] or [kernels.DEFAULT]:
            plan.setdefault(place, Selection()).add(selector)
    if not selectors:
        for place, wanted in ({place: (ALL,) for place in places} or DEFAULT_PLAN).items():
            for suite in _suites(place, wanted, driver):
                plan.setdefault(place, Selection()).add(suite)
    return plan
