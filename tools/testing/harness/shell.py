# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make shell`: a command, or a terminal, in a guest with the driver ready."""

from __future__ import annotations

import os
import shutil
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from . import build, files, host, installed, layout
from .channel import Message
from .files import Files
from .foreign import ForeignTree
from .kernels import Kernel
from .machine import BOOT_SECONDS, Guest, Machine, boot
from .process import HarnessError, say
from .sharing import Export
from .streams import feed, show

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
    installed: bool = False         # modprobe finds the driver, and /boot has the configuration
    scratch: int = 0                # see Machine, as for the next
    doors: list[int] = field(default_factory=list)


def caller_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in MAKE_VARIABLES}


def job(session: Session) -> Message:
    terminal = not session.argv and sys.stdin.isatty()
    return {
        "kind": "command", "driver": session.driver, "debug": session.kernel.debug,
        "device": session.device, "argv": session.argv, "host_root": session.host_root,
        "workdir": session.workdir and str(session.workdir), "environment": session.environment,
        "terminal": list(shutil.get_terminal_size()) if terminal else None,
        "scratch": bool(session.scratch), "doors": len(session.doors),
    }


def payload(session: Session) -> Files:
    result = {**build.driver(session.kernel, session.driver), **session.payload}
    if session.installed and layout.MODULE in result:
        result.update(installed.module(session.kernel, result[layout.MODULE]))
    if session.installed:
        root = layout.HOST_OVERLAY if session.host_root else Path("/")
        result.update(files.under(root, installed.config(session.kernel)))
    if session.host_root and session.driver == "rivet":
        result.update(build.host_userspace())
    return result


def _machine(session: Session) -> Machine:
    exports = {}
    if session.host_root:
        if isinstance(session.kernel.tree, ForeignTree):
            raise HarnessError(f"{session.kernel.tree.name} cannot use your root: add ROOT=tree")
        host.require("ibverbs-providers", "ibverbs-utils", "iproute2", "kmod")
        exports["host"] = Export(Path("/"))
    if session.workdir:
        if not session.workdir.is_dir() or session.workdir == Path("/"):
            raise HarnessError(f"{session.workdir} cannot be the working folder")
        exports["work"] = Export(session.workdir, writable=True)
    if session.scratch:
        session.kernel.tree.require("e2fsprogs")
    work = job(session)
    return Machine(session.kernel, work, payload(session), session.cpus, session.memory,
                   "kunit.enable=0", terminal=bool(work["terminal"]), has_peer=session.has_peer,
                   shares=session.shares, disk=session.disk, possible_cpus=session.possible_cpus,
                   counting=session.counting, confined=session.confined, exports=exports,
                   scratch=session.scratch, doors=session.doors)


def _relay(guest: Guest, timeout: float, output: BinaryIO | None) -> int:
    deadline = time.monotonic() + timeout
    while True:
        left = deadline - time.monotonic() if timeout else None
        if left is not None and left <= 0:
            raise guest.error("the guest timed out")
        message = guest.receive(left)
        if message["kind"] == "exit":
            return int(message["status"])
        show(message, output)


def run(session: Session) -> int:
    """Returns the command's exit status. A panic or a time-out raises GuestError."""
    machine = _machine(session)
    if machine.terminal:
        say(f"booting {session.kernel.release}; leave the shell to end the guest")
    with boot(machine) as guest:
        guest.receive(BOOT_SECONDS)
        feed(guest.channel, session.stdin and not sys.stdin.isatty())
        return _relay(guest, session.timeout, session.output)
