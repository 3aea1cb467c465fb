# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A command that runs for someone on the host, with its streams carried over a channel."""

from __future__ import annotations

import fcntl
import os
import select
import shutil
import signal
import struct
import subprocess
import termios
from contextlib import suppress

from ..channel import Message, Messenger
from ..process import HarnessError
from ..streams import forward_once

# Enough to empty a pipe or a terminal. A background child may go on filling them.
_LAST_READS = 32


def resize(tty: int, columns: int, rows: int) -> None:
    fcntl.ioctl(tty, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


def _environment(job: Message, workdir: str) -> dict[str, str]:
    """The command runs as root, and an ordinary user's PATH lacks `rdma` and `modprobe`."""
    own = {name: value for name, value in os.environ.items() if name.startswith("RIVET_")}
    result = {**os.environ, **job["environment"], **own, "PWD": workdir}
    result["PATH"] = ":".join(dict.fromkeys(f"{result['PATH']}:{os.environ['PATH']}".split(":")))
    return result


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def start(job: Message, stdin: int, stdout: int, stderr: int) -> subprocess.Popen[bytes]:
    """A guest whose root is not the caller's may lack the caller's folder and shell."""
    workdir = job["folder"] if os.path.isdir(job.get("folder", "")) else os.getcwd()
    argv = job["argv"] or [shutil.which(job["environment"].get("SHELL", "")) or "/bin/bash"]
    try:
        return subprocess.Popen(argv, stdin=stdin, stdout=stdout, stderr=stderr, cwd=workdir,
                                env=_environment(job, workdir), start_new_session=True,
                                preexec_fn=_take_terminal if job["terminal"] else None)
    except OSError as error:
        raise HarnessError(f"cannot run {argv[0]}: {error.strerror}") from None


def status_of(process: subprocess.Popen[bytes]) -> int:
    """As a shell reports it."""
    status = process.wait()
    return status if status >= 0 else 128 - status


class Child:
    """Has three pipes, or a terminal of its own if the job gives the size of one."""

    def __init__(self, job: Message) -> None:
        if job["terminal"]:
            master, tty = os.openpty()
            resize(tty, *job["terminal"])
            self._input, self._outputs = os.dup(master), {master: 1}
            theirs = [tty] * 3
        else:
            (stdin, self._input), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
            self._outputs = {out: 1, err: 2}
            theirs = [stdin, stdout, stderr]
        try:
            self._process = start(job, *theirs)
        except HarnessError:
            self.close()
            raise
        finally:
            for fd in set(theirs):
                os.close(fd)

    def feed(self, data: bytes) -> None:
        """Empty data ends the input. The command may have stopped reading it."""
        if not data:
            self._close_input()
        with suppress(OSError):
            while data:
                data = data[os.write(self._input, data):]

    def resize(self, columns: int, rows: int) -> None:
        with suppress(OSError):
            resize(self._input, columns, rows)

    def relay(self, channel: Messenger) -> int:
        """Sends the output until the command has ended, and returns its status."""
        streams, pidfd, reads_left = dict(self._outputs), os.pidfd_open(self._process.pid), -1
        while reads_left:
            ready = select.select([*streams, pidfd], [], [])[0]
            if pidfd in ready:
                ready = select.select(list(streams), [], [], 0)[0]
                reads_left = (_LAST_READS if reads_left < 0 else reads_left - 1) if ready else 0
            for fd in ready:
                if not forward_once(fd, streams[fd], channel):
                    del streams[fd]
        os.close(pidfd)
        return status_of(self._process)

    def kill(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _close_input(self) -> None:
        if self._input >= 0:
            os.close(self._input)
        self._input = -1

    def close(self) -> None:
        self._close_input()
        for fd in self._outputs:
            os.close(fd)
