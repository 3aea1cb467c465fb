# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The job of `make shell`: one command, with its streams or with a terminal."""

from __future__ import annotations

import os
import resource
import threading
from pathlib import Path

from .. import layout
from ..channel import Message, Messenger
from ..process import HarnessError
from ..streams import decode
from . import child, doors, driver, kernel_log, mounts


def _feed(channel: Messenger, command: child.Child) -> None:
    while data := decode(channel.receive()):
        command.feed(data)
    command.feed(b"")


def _with_streams(channel: Messenger, job: Message) -> int:
    command = child.Child(job)
    threading.Thread(target=_feed, args=[channel, command], daemon=True).start()
    return command.relay(channel)


def _on_console(job: Message) -> int:
    tty = os.open("/dev/hvc0", os.O_RDWR | os.O_NOCTTY)
    child.resize(tty, *job["terminal"])
    return child.status_of(child.start(job, tty, tty, tty))


def run(channel: Messenger, job: Message) -> None:
    log = kernel_log.KernelLog()
    if job["driver"]:
        driver.load(job["driver"])
    if job["driver"] and job["device"]:
        name, address = driver.add_device(job["driver"])
        os.environ.update(RIVET_DEVICE=name, RIVET_ADDRESS=address)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)
    mounts.make_static_nodes()
    if job["scratch"]:
        mounts.mount_scratch()
        os.environ["RIVET_SCRATCH"] = str(layout.SCRATCH)
    if job["host_root"]:
        mounts.enter_host_root()
    if job["workdir"]:
        mounts.enter_workdir(Path(job["workdir"]))
    doors.open_all(job["doors"])

    channel.send("started")
    status = _on_console(job) if job["terminal"] else _with_streams(channel, job)
    os.sync()
    trouble, report = log.check()
    if trouble:
        raise HarnessError(f"the kernel reported trouble:\n{report}")
    channel.send("exit", status=status)
