# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Running host commands, and telling the user what is going on."""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO, Callable, Sequence, Union

Command = Sequence[Union[str, Path]]

# As timeout(1) and env(1) have it: the failure is not the command's own.
HARNESS_FAILED = 125

PROGRESS_INTERVAL, COMPILING_INTERVAL = 15, 3

# What a line of kbuild's makes, or a compiler's command.
_TARGET = re.compile(r"(?:^  [A-Z]+(?: \[M\])? +| -o )(\S+)", re.MULTILINE)


class HarnessError(Exception):
    """A failure whose message tells the user enough, without a traceback."""


def say(message: str) -> None:
    """Progress goes to stderr: stdout belongs to results and to CMD."""
    print(f"rivet: {message}", file=sys.stderr, flush=True)


def tail(text: str, lines: int) -> str:
    return "\n".join(text.splitlines()[-lines:])


def capture(command: Command) -> subprocess.CompletedProcess[str]:
    """Run a short command, with its stderr merged into its stdout."""
    return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace")


def _text(log: IO[bytes]) -> str:
    return Path(log.name).read_text(errors="replace")


def _watch(title: str, command: Command, output: IO[bytes], errors: IO[bytes], interval: float,
           describe: Callable[[str], str]) -> str:
    """`describe` turns the output so far into a line of progress. Returns the errors."""
    say(title)
    start = time.monotonic()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors) as child:
        while child.returncode is None:
            try:
                child.wait(interval)
            except subprocess.TimeoutExpired:
                say(f"  {time.monotonic() - start:4.0f} s  {describe(_text(output))}")
    if child.returncode:
        raise HarnessError(f"{title} failed with status {child.returncode}:\n"
                           f"$ {shlex.join(map(str, command))}\n{tail(_text(errors), 80)}")
    return _text(errors)


def step(title: str, command: Command) -> str:
    """Run a command that may be slow, showing signs of life. Returns its output."""
    with tempfile.NamedTemporaryFile() as log:
        return _watch(title, command, log, log, PROGRESS_INTERVAL,
                      lambda output: tail(output, 1).strip()[:70])


def _latest_target(output: str) -> str:
    targets = _TARGET.findall(output)
    return f"compiling {re.sub('.*/(src|out)/', '', targets[-1])}" if targets else ""


def compile_step(title: str, make: Command) -> str:
    """Run make, showing the file that it is compiling. Returns its warnings."""
    with tempfile.NamedTemporaryFile() as output, tempfile.NamedTemporaryFile() as errors:
        return _watch(title, make, output, errors, COMPILING_INTERVAL, _latest_target)
