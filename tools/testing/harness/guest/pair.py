# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Running a stock program's server and client against each other."""

from __future__ import annotations

import os
import re
import select
import shlex
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Callable, Iterator, Sequence

from ..process import HarnessError, capture
from .pace import stretched

# Where the pingpong and perftest programs exchange their addresses.
TCP_PORT = 18515


def tcp_listens(port: int = TCP_PORT) -> bool:
    sockets = "".join(Path("/proc/thread-self/net", name).read_text() for name in ("tcp", "tcp6"))
    return bool(re.search(rf":{port:04X} 0+:0000 0A ", sockets))


def cm_listens() -> bool:
    """Whether a program, as opposed to the kernel, listens through rdma_cm."""
    return bool(re.search(r"state LISTEN .* pid ",
                          capture(["rdma", "resource", "show", "cm_id"]).stdout))


@contextmanager
def serving(server: Sequence[str], ready: Callable[[], bool] = tcp_listens) -> Iterator[None]:
    """For a server that never ends by itself, and must not."""
    with subprocess.Popen(server, stdin=subprocess.DEVNULL) as child:
        try:
            while child.poll() is None and not ready():
                time.sleep(0.02)
            yield
            if child.poll() is not None:
                raise HarnessError(f"{shlex.join(server)} has ended with {child.returncode}")
        finally:
            child.kill()


def run(server: Sequence[str], client: Sequence[str], ready: Callable[[], bool] = tcp_listens,
        seconds: int = 60) -> tuple[str, str]:
    """Start the client once ready() holds. Both must succeed; returns their outputs."""
    deadline = time.monotonic() + stretched(seconds)
    with ExitStack() as stack:
        logs = [stack.enter_context(tempfile.NamedTemporaryFile()) for _ in (server, client)]
        children: list[subprocess.Popen[bytes]] = []

        def start(argv: Sequence[str]) -> None:
            child = subprocess.Popen(["stdbuf", "-oL", *argv], stdin=subprocess.DEVNULL,
                                     stdout=logs[len(children)], stderr=subprocess.STDOUT)
            stack.enter_context(child)
            stack.callback(child.kill)
            children.append(child)

        start(server)
        while children[0].poll() is None and time.monotonic() < deadline:
            if ready():
                start(client)
                break
            time.sleep(0.02)
        # Sleep, not poll: a wake-up here would take a CPU from a benchmark.
        running = list(children)
        while running and not any(child.poll() for child in children):
            if not _wait_for_any(running, deadline - time.monotonic()):
                break
            running = [child for child in running if child.poll() is None]

        statuses = [child.poll() for child in children]
        outputs = [Path(log.name).read_text(errors="replace") for log in logs]
    if statuses != [0, 0]:
        raise HarnessError("\n".join(
            f"$ {shlex.join(argv)}\n{output}[{'still running' if status is None else status}]"
            for argv, output, status in zip((server, client), outputs, statuses)))
    return outputs[0], outputs[1]


def _wait_for_any(children: list[subprocess.Popen[bytes]], seconds: float) -> bool:
    if any(child.returncode is not None for child in children):
        return True
    pidfds = [os.pidfd_open(child.pid) for child in children]
    try:
        return bool(select.select(pidfds, [], [], max(seconds, 0))[0])
    finally:
        for pidfd in pidfds:
            os.close(pidfd)
