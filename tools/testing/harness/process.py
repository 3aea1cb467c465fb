# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Running host commands, and telling the user what is going on."""

from __future__ import annotations

import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Sequence, Union

Command = Sequence[Union[str, Path]]

PROGRESS_INTERVAL = 15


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


def step(title: str, command: Command) -> str:
    """Run a command that may be slow, showing signs of life. Returns its output."""
    say(title)
    start = time.monotonic()
    with tempfile.NamedTemporaryFile() as log:
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log,
                              stderr=subprocess.STDOUT) as child:
            while child.returncode is None:
                try:
                    child.wait(PROGRESS_INTERVAL)
                except subprocess.TimeoutExpired:
                    last = tail(Path(log.name).read_text(errors="replace"), 1)
                    say(f"  {time.monotonic() - start:4.0f} s  {last.strip()[:70]}")
        output = Path(log.name).read_text(errors="replace")
    if child.returncode:
        raise HarnessError(f"{title} failed with status {child.returncode}:\n"
                           f"$ {shlex.join(map(str, command))}\n{tail(output, 80)}")
    return output
