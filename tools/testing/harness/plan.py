# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Which tests run where."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from . import kernels
from .cache import TESTING
from .process import HarnessError

HOST = "host"       # both a suite and the place where it runs
KUNIT = "kunit"
GUESTS = "guests"   # both a suite and what joins its two ends
ALL = "*"

# What can join the two ends of a test, and what is worth running over each.
DIRECT = "direct"
LINKS = {
    DIRECT: (ALL,),
    "wire": ("verbs", "stock", "kernel", "device/test_teardown", "rings/test_stress",
             "rings/test_scribble"),
    "lossy": ("verbs",),
    GUESTS: (GUESTS,),
}


class Run(NamedTuple):
    """One guest's work, or the host's."""

    place: str
    link: str = DIRECT

    def __str__(self) -> str:
        return self.place if self.link == DIRECT else f"{self.place} {self.link}"


# What `make test` runs: suites, or parts of one. Runs start in this order. The first
# builds the debug kernel, so the other one that needs it comes last.
DEFAULT_PLAN = {
    Run(kernels.DEBUG): (KUNIT, "verbs"),
    Run("7.3"): (ALL,),
    Run("7.3", "wire"): ("verbs",),
    Run("7.3", "lossy"): ("verbs/test_rdma", "verbs/test_send"),
    Run("7.3", GUESTS): (f"{GUESTS}/test_rxe",),
    Run("6.12"): ("stock",),
    Run("6.1"): ("stock", "kernel"),
    Run(HOST): (f"{HOST}/test_runner", f"{HOST}/test_shell.OneCommand"),
    Run(kernels.DEBUG, "wire"): ("kernel", "wire/test_protocol", "wire/test_bad_packets"),
}

# These suites can run only in one place, or over one link.
FIXED_PLACE = {KUNIT: kernels.DEBUG, HOST: HOST}
FIXED_LINK = {KUNIT: DIRECT, HOST: DIRECT, GUESTS: GUESTS}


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


def _selectors(run: Run, wanted: tuple[str, ...], driver: str) -> list[str]:
    """Leaves out what the run cannot do."""
    names = [] if run.place == HOST else sorted(
        {path.parent.name for path in TESTING.glob("suites/*/test_*.py")})
    if driver == "rivet":
        names += [suite for suite, only in FIXED_PLACE.items() if only == run.place]
    elif run.link != DIRECT:
        return []
    names = [name for name in names if FIXED_LINK.get(name, run.link) == run.link]
    return names if ALL in wanted else [it for it in wanted if it.partition("/")[0] in names]


def _matrix(places: list[str], links: list[str]) -> dict[Run, tuple[str, ...]]:
    """The debug kernel is too slow for a lossy link, and for two guests."""
    return {Run(place, link): LINKS[link] for link in links for place in places
            if place != kernels.DEBUG or link in (DIRECT, "wire")}


def make(selectors: list[str], places: list[str], links: list[str], everything: bool,
         driver: str) -> dict[Run, Selection]:
    plan: dict[Run, Selection] = {}
    if everything:
        places = places or list(dict.fromkeys(run.place for run in DEFAULT_PLAN))
        links = links or list(LINKS)
    for selector in selectors:
        suite = selector.partition("/")[0]
        for place in ([FIXED_PLACE[suite]] if suite in FIXED_PLACE else
                      [place for place in places if place != HOST] or [kernels.DEFAULT]):
            for link in ([FIXED_LINK[suite]] if suite in FIXED_LINK else
                         [link for link in links if link != GUESTS] or [DIRECT]):
                plan.setdefault(Run(place, link), Selection()).add(selector)
    if not selectors:
        wanted = (_matrix(places or [kernels.DEFAULT], links or [DIRECT]) if places or links
                  else DEFAULT_PLAN)
        for run, parts in wanted.items():
            for selector in _selectors(run, parts, driver):
                plan.setdefault(run, Selection()).add(selector)
    return plan
