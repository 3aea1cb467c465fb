# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The job of `make shell`: one command, with its streams or with a terminal."""

from __future__ import annotations

import fcntl
import os
import resource
import select
import struct
import subprocess
import termios
import threading
from contextlib import suppress
from pathlib import Path

from ..channel import Channel, Message
from ..process import HarnessError
from ..streams import decode, forward_once
from . import driver, kernel_log, mounts


def _feed(channel: Channel, fd: int) -> None:
    with suppress(BrokenPipeError), open(fd, "wb") as pipe:
        while data := decode(channel.receive()):
            pipe.write(data)
            pipe.flush()


def _with_streams(channel: Channel, argv: list[str]) -> int:
    stdin, feed = os.pipe()
    child = subprocess.Popen(argv, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                             start_new_session=True)
    assert child.stdout and child.stderr
    os.close(stdin)
    threading.Thread(target=_feed, args=[channel, feed], daemon=True).start()
    streams = {child.stdout.fileno(): 1, child.stderr.fileno(): 2}
    pidfd = os.pidfd_open(child.pid)
    # The command's end is the end, though a background child may hold the pipes.
    # One more read empties each of them: it asks for as much as a pipe holds.
    running = True
    while running:
        running = pidfd not in select.select([*streams, pidfd], [], [])[0]
        for fd in select.select(list(streams), [], [], 0)[0]:
            if not forward_once(fd, streams[fd], channel):
                del streams[fd]
    return child.wait()


def _with_terminal(argv: list[str], columns: int, rows: int) -> int:
    tty = os.open("/dev/hvc0", os.O_RDWR | os.O_NOCTTY)
    fcntl.ioctl(tty, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    return subprocess.call(argv, stdin=tty, stdout=tty, stderr=tty, start_new_session=True,
                           preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))


def run(channel: Channel, job: Message) -> None:
    log = kernel_log.KernelLog()
    if job["driver"]:
        driver.load(job["driver"])
    if job["driver"] and job["device"]:
        name, address = driver.add_device(job["driver"])
        os.environ.update(RIVET_DEVICE=name, RIVET_ADDRESS=address)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)
    if job["host_root"]:
        mounts.enter_host_root()
    if job["workdir"]:
        mounts.enter_workdir(Path(job["workdir"]))

    own_path = os.environ["PATH"]
    os.environ.update(job["environment"], PWD=os.getcwd())
    # The command runs as root, and an ordinary user's PATH lacks `rdma` and `modprobe`.
    path = os.environ["PATH"].split(":")
    os.environ["PATH"] = ":".join([*path, *(p for p in own_path.split(":") if p not in path)])

    channel.send("started")
    try:
        status = (_with_terminal(job["argv"], *job["terminal"]) if job["terminal"]
                  else _with_streams(channel, job["argv"]))
    except (FileNotFoundError, PermissionError) as error:
        raise HarnessError(f"cannot run {job['argv'][0]}: {error.strerror}") from None
    os.sync()
    if log.check()[0]:
        raise HarnessError("the kernel reported trouble")
    channel.send("exit", status=status if status >= 0 else 128 - status)
