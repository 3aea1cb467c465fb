# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A running guest, and the conversation with the agent in it."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Iterator

from . import files, initramfs, layout, qemu, sharing
from .cache import folder
from .channel import Channel, Message
from .files import File, Files
from .kernels import Kernel
from .process import HarnessError, say, tail
from .sharing import Export, Sharing

# The debug kernel takes minutes when it is emulated on a busy host.
BOOT_SECONDS = 900
FIRST_TRY_SECONDS, DEBUG_FIRST_TRY_SECONDS = 120, 300
LOG_LINES = 100
PEER_MEMORY = "1G"


class GuestError(HarnessError):
    """The guest panicked, hung or could not do its job."""


class GuestTimeout(GuestError):
    """The guest has said nothing."""


@dataclass
class Machine:
    kernel: Kernel
    job: Message
    payload: Files
    cpus: int = 2
    memory: str = "3G"
    kernel_arguments: str = ""
    devices: list[str] = field(default_factory=list)    # further QEMU arguments
    terminal: bool = False                              # the caller's, as /dev/hvc0
    has_peer: bool = False                              # a second guest, on a cable
    shares: dict[Path, Path] = field(default_factory=dict)  # places of host folders
    disk: Path | None = None    # an ext4 image, in which writes to the root outlast the guest
    possible_cpus: int = 0      # with empty sockets for those beyond `cpus`
    counting: bool = False      # a nanosecond of its clock is one instruction; it needs one CPU
    confined: bool = False      # all of its CPUs share one of the host's
    exports: dict[str, Export] = field(default_factory=dict)    # for the job to mount, by tag
    scratch: int = 0            # the bytes of an empty disk
    doors: list[int] = field(default_factory=list)  # sockets, for serial ports after the agent's


class Guest:
    def __init__(self, channel: Channel, run: Path) -> None:
        self.channel = channel
        self._run = run

    def receive(self, timeout: float | None) -> Message:
        try:
            message = self.channel.receive(timeout)
        except TimeoutError:
            raise self.error("the guest timed out", GuestTimeout) from None
        except EOFError:
            raise self.error("the guest died") from None
        if message["kind"] == "error":
            raise self.error(message["text"])
        return message

    def error(self, what: str, kind: type[GuestError] = GuestError) -> GuestError:
        """Adds the end of the kernel log, and whatever QEMU had to say."""
        log = "".join(path.read_text(errors="replace")
                      for path in (self._run / "console.log", self._run / "qemu.log")
                      if path.exists())
        return kind(f"{what}\n--- end of the kernel log ---\n{tail(log, LOG_LINES)}")


def agent(job: Message) -> Files:
    """The program that a guest runs, with what it is to do."""
    sources = files.sources("tools/testing/harness", "tools/testing/suites", "tools/testing/bench")
    return {**files.under(layout.BASE, sources), layout.JOB: File(json.dumps(job).encode())}


def _tags(machine: Machine) -> dict[str, Path]:
    return {f"share{number}": place for number, place in enumerate(machine.shares)}


def _exports(machine: Machine) -> dict[str, Export]:
    return {"tree": Export(machine.kernel.tree.path), "modules": Export(machine.kernel.modules),
            **{tag: Export(machine.shares[place]) for tag, place in _tags(machine).items()},
            **machine.exports}


def _command(machine: Machine, run: Path, ports: list[int], shared: Sharing) -> list[str]:
    kernel, image = machine.kernel, run / "initramfs"
    job = {**machine.job, "shares": {tag: str(place) for tag, place in _tags(machine).items()}}
    has_disk = machine.disk or machine.scratch
    initramfs.write(image, kernel, {**agent(job), **machine.payload},
                    [*shared.modules, *(initramfs.DISK_MODULES if has_disk else ())])
    accelerator = qemu.counting(kernel) if machine.counting else qemu.accelerator(kernel, image)
    command = [
        *(qemu.on_one_host_cpu() if machine.confined else []),
        *qemu.command(kernel, image, run / "console.log", machine.kernel_arguments),
        *accelerator, "-smp", f"{machine.cpus},maxcpus={max(machine.cpus, machine.possible_cpus)}",
        "-m", machine.memory, *shared.arguments, "-device", "virtio-serial-pci", *machine.devices,
    ]
    for number, fd in enumerate(ports, 1):
        command += qemu.port(number, fd)
    if machine.disk:
        command += qemu.disk("root", machine.disk)
    if machine.scratch:
        (run / "scratch").touch()
        os.truncate(run / "scratch", machine.scratch)
        command += qemu.disk("scratch", run / "scratch")
    if machine.terminal:
        command += ["-chardev", "stdio,id=terminal,signal=off",
                    "-device", "virtconsole,chardev=terminal,nr=0"]
    return command


def _stop(process: subprocess.Popen[bytes]) -> None:
    """SIGTERM first: it lets QEMU put the terminal back as it was."""
    process.terminate()
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextmanager
def _start(machine: Machine, *fds: int) -> Iterator[Guest]:
    ours, theirs = socket.socketpair()
    with ours, theirs, ExitStack() as stack:
        run = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder("runs"))))
        log = stack.enter_context(open(run / "qemu.log", "ab"))
        shared = sharing.share(machine.kernel, _exports(machine), machine.memory, log, stack)
        ports = [theirs.fileno(), *machine.doors]
        terminal = None if machine.terminal else subprocess.DEVNULL
        process = subprocess.Popen(_command(machine, run, ports, shared), stdin=terminal,
                                   stdout=terminal, stderr=log,
                                   pass_fds=[*ports, *shared.fds, *fds])
        try:
            theirs.close()
            yield Guest(Channel(ours.fileno()), run)
        finally:
            _stop(process)


@contextmanager
def _boot_one(machine: Machine, *fds: int) -> Iterator[Guest]:
    """Rarely an emulated kernel hangs as it boots, and gets a second try.

    That hides no fault of a driver's: the agent speaks before it loads one.
    """
    with _start(machine, *fds) as guest:
        try:
            guest.receive(DEBUG_FIRST_TRY_SECONDS if machine.kernel.debug else FIRST_TRY_SECONDS)
        except GuestTimeout:
            say(f"{machine.kernel.release} has not booted in time; booting it again")
        else:
            yield guest
            return
    with _start(machine, *fds) as guest:
        guest.receive(BOOT_SECONDS)
        yield guest


@contextmanager
def boot(machine: Machine) -> Iterator[Guest]:
    """Yields once the agent has started; no guest outlives the block."""
    with ExitStack() as stack:
        if machine.has_peer:
            here, there = (stack.enter_context(end).fileno()
                           for end in socket.socketpair(type=socket.SOCK_DGRAM))
            first = replace(machine, job={**machine.job, "has_peer": True},
                            devices=[*machine.devices, *qemu.cable(here, 1)])
            second = replace(machine, job={**machine.job, "kind": "peer"}, memory=PEER_MEMORY,
                             devices=qemu.cable(there, 2), terminal=False)
            stack.enter_context(_boot_one(second, there)).receive(BOOT_SECONDS)
            yield stack.enter_context(_boot_one(first, here))
        else:
            yield stack.enter_context(_boot_one(machine))
