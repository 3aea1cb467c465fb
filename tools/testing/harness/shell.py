# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make shell`: a command, or a terminal, in a guest with the driver ready."""

from __future__ import annotations

import os
import shutil
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from . import build, host, qemu
from .channel import Channel
from .files import Files
from .foreign import ForeignTree
from .kernels import Kernel
from .machine import BOOT_SECONDS, Guest, Machine, boot
from .process import HarnessError, say
from .streams import decode, forward

# They describe the make that started the harness, and would confuse one in the guest.
MAKE_VARIABLES = ("MAKEFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "MFLAGS")


@dataclass
class Session:
    kernel: Kernel
    argv: list[str]                 # empty for an interactive shell
    driver: str = "rivet"           # or "", for a guest that has none of it
    device: bool = True             # make <driver>0 on a dummy netdev
    host_root: bool = False
    workdir: Path | None = None
    environment: dict[str, str] = field(default_factory=dict)
    stdin: bool = False
    cpus: int = 2
    memory: str = "3G"
    timeout: float = 0              # for the command alone; 0 is no limit
    payload: Files = field(default_factory=dict)
    has_peer: bool = False
    shares: dict[Path, Path] = field(default_factory=dict)
    disk: Path | None = None
    output: BinaryIO | None = None  # for both streams, in place of the caller's
    possible_cpus: int = 0          # see Machine, as for the next two
    counting: bool = False
    confined: bool = False


def caller_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in MAKE_VARIABLES}


def _machine(session: Session) -> Machine:
    if session.host_root and isinstance(session.kernel.tree, ForeignTree):
        raise HarnessError(f"{session.kernel.tree.name} cannot use your root: add ROOT=tree")
    payload = {**build.driver(session.kernel, session.driver), **session.payload}
    devices = []
    if session.host_root:
        host.require("ibverbs-providers", "ibverbs-utils", "iproute2", "kmod")
        if session.driver == "rivet":
            payload.update(build.host_userspace())
        devices += qemu.share("host", Path("/"))
    if session.workdir:
        if not session.workdir.is_dir() or session.workdir == Path("/"):
            raise HarnessError(f"{session.workdir} cannot be the working folder")
        devices += qemu.share("work", session.workdir, writable=True)
    terminal = not session.argv and sys.stdin.isatty()
    shell = os.environ.get("SHELL", "/bin/sh") if session.host_root else "/bin/bash"
    job = {
        "kind": "command", "driver": session.driver, "debug": session.kernel.debug,
        "device": session.device, "argv": session.argv or [shell],
        "host_root": session.host_root, "workdir": session.workdir and str(session.workdir),
        "environment": session.environment,
        "terminal": list(shutil.get_terminal_size()) if terminal else None,
    }
    return Machine(session.kernel, job, payload, session.cpus, session.memory, "kunit.enable=0",
                   devices, terminal, session.has_peer, session.shares, session.disk,
                   session.possible_cpus, session.counting, session.confined)


def _feed(channel: Channel) -> None:
    # The guest may finish without reading all of its input.
    with suppress(OSError):
        forward(0, 0, channel)


def _relay(guest: Guest, timeout: float, output: BinaryIO | None) -> int:
    deadline = time.monotonic() + timeout
    while True:
        left = deadline - time.monotonic() if timeout else None
        if left is not None and left <= 0:
            raise guest.error("the guest timed out")
        message = guest.receive(left)
        if message["kind"] == "exit":
            return int(message["status"])
        stream = output or (sys.stdout if message["stream"] == 1 else sys.stderr).buffer
        stream.write(decode(message))
        stream.flush()


def run(session: Session) -> int:
    """Returns the command's exit status. A panic or a time-out raises GuestError."""
    machine = _machine(session)
    if machine.terminal:
        say(f"booting {session.kernel.release}; leave the shell to end the guest")
    with boot(machine) as guest:
        guest.receive(BOOT_SECONDS)
        if session.stdin and not sys.stdin.isatty():
            threading.Thread(target=_feed, args=[guest.channel], daemon=True).start()
        else:
            guest.channel.send("data", stream=0, data="")
        return _relay(guest, session.timeout, session.output)
