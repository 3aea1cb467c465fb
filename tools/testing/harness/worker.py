# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The process that runs one file of unittest tests for the runner."""

from __future__ import annotations

import importlib
import sys
import time
import traceback
import unittest
from dataclasses import asdict
from typing import Any, Iterator

from .channel import Channel
from .results import FAIL, PASS, SKIP, Result


def _cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from _cases(test)
        else:
            yield test


def _name(test: unittest.TestCase) -> str:
    return f"{type(test).__name__}.{test.id().rpartition('.')[2]}"


class _Reporter(unittest.TestResult):
    """One result for each test, however many subtests and clean-ups fail in it."""

    def __init__(self, channel: Channel, file: str) -> None:
        super().__init__()
        self._channel = channel
        self._file = file
        self._current: Result | None = None
        self._start = 0.0

    def send(self, result: Result) -> None:
        sys.stdout.flush()
        self._channel.send("result", result=asdict(result))
        # Waiting lets the runner pin output and kernel messages on this very test.
        self._channel.receive()

    def startTest(self, test: unittest.TestCase) -> None:
        self._current = Result(f"{self._file}.{_name(test)}", PASS)
        self._channel.send("start", name=self._current.name,
                           time_limit=getattr(test, "time_limit", None))
        self._start = time.monotonic()

    def stopTest(self, test: unittest.TestCase) -> None:
        if self._current:
            self._current.seconds = time.monotonic() - self._start
            self.send(self._current)
        self._current = None

    def _fail(self, test: unittest.TestCase, detail: str) -> None:
        if self._current:
            self._current.fail(detail)
        else:
            self.send(Result(f"{self._file}: {test}", FAIL, detail))

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        super().addError(test, err)
        self._fail(test, self.errors.pop()[1])

    def addFailure(self, test: unittest.TestCase, err: Any) -> None:
        self.addError(test, err)

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        if err:
            self._fail(test, str(subtest))
            self.addError(test, err)

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        if not self._current:
            self.send(Result(f"{self._file}: {test}", SKIP, reason))
        elif self._current.status == PASS:
            self._current.status, self._current.detail = SKIP, reason

    def addExpectedFailure(self, test: unittest.TestCase, err: Any) -> None:
        self.addSkip(test, "expected failure")

    def addUnexpectedSuccess(self, test: unittest.TestCase) -> None:
        self._fail(test, "passed, but is marked as an expected failure")


def _matches(test: unittest.TestCase, pattern: str) -> bool:
    return not pattern or f"{_name(test)}.".startswith(f"{pattern}.")


def run(channel: Channel, file: str, patterns: list[str], after: str | None) -> None:
    """Run the tests that match a pattern; with after, only those that follow that one."""
    reporter = _Reporter(channel, file)
    try:
        module = importlib.import_module(file.replace("/", "."))
    except unittest.SkipTest as skip:
        return reporter.send(Result(file, SKIP, str(skip)))
    except Exception:
        return reporter.send(Result(file, FAIL, traceback.format_exc()))

    tests = list(_cases(unittest.defaultTestLoader.loadTestsFromModule(module)))
    if after:
        tests = tests[[f"{file}.{_name(test)}" for test in tests].index(after) + 1:]
    else:
        for pattern in patterns:
            if not any(_matches(test, pattern) for test in tests):
                reporter.send(Result(f"{file}.{pattern}".rstrip("."), FAIL, "no test matched"))
    unittest.TestSuite(test for test in tests
                       if any(_matches(test, pattern) for pattern in patterns)).run(reporter)
