# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Runs each test file in a process of its own, and each test under a time limit."""

from __future__ import annotations

import faulthandler
import os
import re
import select
import signal
import socket
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import IO, Callable, NoReturn

from . import worker
from .channel import Channel
from .process import HarnessError, tail
from .results import FAIL, PASS, Result

KILL_SECONDS = 30


class Runner:
    """A test class may set `time_limit`, in seconds, to replace the default."""

    def __init__(self, suites: Path, time_limit: float, report: Callable[[Result], None],
                 expect: Callable[[float, str], None] = lambda seconds, what: None,
                 on_hang: Callable[[], None] = lambda: None) -> None:
        self._suites = suites
        self._time_limit = time_limit
        self._report = report
        self._expect = expect
        self._on_hang = on_hang

    def run(self, file: str, patterns: list[str]) -> None:
        """After a crash or a hang, a new process goes on with the next test."""
        casualty = self._spawn(file, patterns, None)
        while casualty:
            casualty = self._spawn(file, patterns, casualty)

    def _spawn(self, file: str, patterns: list[str], after: str | None) -> str | None:
        ours, theirs = socket.socketpair()
        with ours, theirs, tempfile.TemporaryFile("w+b", buffering=0) as output:
            sys.stdout.flush()
            # A fork, because an emulated CPU takes seconds to start Python again.
            pid = os.fork()
            if pid == 0:
                ours.close()
                self._work(output, lambda: worker.run(Channel(theirs.fileno()), file, patterns,
                                                      after))
            pidfd = os.pidfd_open(pid)
            try:
                return self._supervise(file, pid, pidfd, Channel(ours.fileno()), output)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
                gone = select.select([pidfd], [], [], KILL_SECONDS)[0]
                os.close(pidfd)
                if not gone:
                    raise HarnessError(f"{file} is stuck in the kernel and cannot be killed")
                os.waitpid(pid, 0)

    def _work(self, output: IO[bytes], body: Callable[[], None]) -> NoReturn:
        status = 1
        try:
            os.setsid()
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
            faulthandler.enable()
            sys.path.insert(0, str(self._suites))
            body()
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)

    def _supervise(self, file: str, pid: int, pidfd: int, channel: Channel,
                   output: IO[bytes]) -> str | None:
        """Returns the name of the test that took the process down, if one did."""
        running, limit = None, self._time_limit
        while True:
            self._expect(limit + KILL_SECONDS, running or file)
            start = time.monotonic()
            try:
                message = channel.receive(limit, pidfd)
            except TimeoutError:
                self._on_hang()
                # faulthandler answers this with the stack of every thread.
                os.kill(pid, signal.SIGABRT)
                select.select([pidfd], [], [], 5)
                problem = f"timed out after {limit:g} s"
                break
            except EOFError:
                end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
                assert end
                exited = end.si_code == os.CLD_EXITED
                if exited and end.si_status == 0 and not running:
                    return None
                problem = (f"the process exited with status {end.si_status}" if exited else
                           f"the process died of {signal.Signals(end.si_status).name}")
                break
            if message["kind"] == "start":
                running, limit = message["name"], message["time_limit"] or self._time_limit
            else:
                self._finish(Result(**message["result"]), output)
                running, limit = None, self._time_limit
                channel.send("continue")
        self._finish(Result(running or file, FAIL, problem, time.monotonic() - start), output)
        return running

    def _finish(self, result: Result, output: IO[bytes]) -> None:
        output.seek(0)
        text = output.read().decode(errors="replace")
        # The test's process shares the offset.
        output.seek(0)
        output.truncate()
        if result.status == FAIL and text:
            result.fail(f"--- output ---\n{tail(text, 60)}")
        elif result.status == PASS:
            result.detail = "; ".join(re.findall(r"^figures: (.*)", text, re.MULTILINE))
        self._report(result)
