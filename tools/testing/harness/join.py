# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make join`: a further shell or command in a guest that `make shell` has started.

The harness that runs a guest listens on a socket in the cache, and carries each
visitor's messages through a door: a serial port that no other visitor is using.
"""

from __future__ import annotations

import itertools
import os
import queue
import re
import shutil
import signal
import socket
import sys
import termios
import threading
import tty
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Iterator

from .cache import folder, locked
from .channel import Channel
from .process import HarnessError
from .streams import feed, show

DOORS = 8


def _home() -> Path:
    """A visitor is root in the guest, and so can read all that its owner can."""
    home = folder("guests")
    home.chmod(0o700)
    return home


@contextmanager
def _address(name: str) -> Iterator[str]:
    """A socket's path may have only 107 bytes, and the cache's may have more."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise HarnessError(f"a guest's name has up to 64 letters, digits and '_.-', not {name!r}")
    home = os.open(_home(), os.O_PATH)
    try:
        yield f"/proc/self/fd/{home}/{name}"
    finally:
        os.close(home)


def _connect(name: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    with _address(name) as address:
        if not connection.connect_ex(address):
            return connection
    connection.close()
    return None


def _running() -> list[str]:
    """A harness that was killed has left a socket on which nobody listens."""
    names = []
    for path in sorted(_home().iterdir()):
        if connection := _connect(path.name):
            connection.close()
            names.append(path.name)
    return names


def _carry_in(visitor: Channel, door: Channel) -> None:
    with suppress(OSError):
        with suppress(EOFError):
            while True:
                door.send(**visitor.receive())
        door.send("hangup")


def _attend(connection: socket.socket, doors: queue.SimpleQueue[Channel]) -> None:
    with connection, suppress(EOFError, OSError):
        visitor = Channel(connection.fileno())
        job = visitor.receive()
        try:
            door = doors.get_nowait()
        except queue.Empty:
            visitor.send("error", text=f"a guest takes at most {DOORS} visitors at a time")
            return
        door.send(**job)
        threading.Thread(target=_carry_in, args=[visitor, door], daemon=True).start()
        while (message := door.receive())["kind"] != "free":
            with suppress(OSError):
                visitor.send(**message)
        doors.put(door)


def _listen(listener: socket.socket, doors: queue.SimpleQueue[Channel]) -> None:
    with suppress(OSError):
        while True:
            threading.Thread(target=_attend, args=[listener.accept()[0], doors],
                             daemon=True).start()


@contextmanager
def reception(name: str | None) -> Iterator[tuple[str, list[int]]]:
    """Yields the guest's name, which is a number unless it is given, and its doors."""
    with ExitStack() as stack:
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        with locked("guests"):
            taken = _running()
            if name in taken:
                raise HarnessError(f"a guest named {name} is running already")
            name = name or next(it for it in map(str, itertools.count(1)) if it not in taken)
            with _address(name) as address:
                Path(address).unlink(missing_ok=True)
                listener.bind(address)
            listener.listen()
        stack.callback((_home() / name).unlink, missing_ok=True)

        pairs = [[stack.enter_context(end) for end in socket.socketpair()] for _ in range(DOORS)]
        doors: queue.SimpleQueue[Channel] = queue.SimpleQueue()
        for ours, _ in pairs:
            doors.put(Channel(ours.fileno()))
        threading.Thread(target=_listen, args=[listener, doors], daemon=True).start()
        yield name, [theirs.fileno() for _, theirs in pairs]


def _only_guest() -> str:
    names = _running()
    if len(names) != 1:
        raise HarnessError(f"say which guest with GUEST= or --guest: {', '.join(names)}" if names
                           else "no guest is running: `make shell` starts one")
    return names[0]


@contextmanager
def _raw_terminal(channel: Channel) -> Iterator[None]:
    def send_size() -> None:
        with suppress(OSError):
            channel.send("resize", size=list(shutil.get_terminal_size()))

    before = termios.tcgetattr(0)
    tty.setraw(0)
    # In a thread, because the signal may interrupt another message.
    signal.signal(signal.SIGWINCH, lambda number, frame: threading.Thread(target=send_size).start())
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)


def visit(name: str | None, argv: list[str], environment: dict[str, str]) -> int:
    """Returns the command's exit status. Without one, the visitor gets a shell."""
    name = name or _only_guest()
    if not (connection := _connect(name)):
        raise HarnessError(f"no guest named {name} is running")
    terminal = not argv and sys.stdin.isatty()
    with connection, ExitStack() as stack:
        channel = Channel(connection.fileno())
        channel.send("run", argv=argv, environment=environment, folder=os.getcwd(),
                     terminal=list(shutil.get_terminal_size()) if terminal else None)
        if terminal:
            stack.enter_context(_raw_terminal(channel))
        asked = threading.Semaphore(0)
        feed(channel, terminal or not sys.stdin.isatty(), asked.acquire)
        with suppress(EOFError):
            while (message := channel.receive())["kind"] in ("data", "more"):
                if message["kind"] == "more":
                    asked.release()
                else:
                    show(message)
            if message["kind"] == "exit":
                return int(message["status"])
            raise HarnessError(message["text"])
    raise HarnessError(f"the guest {name} has ended")
