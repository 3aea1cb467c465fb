# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Serves `make join`: each serial port after the agent's runs one command at a time."""

from __future__ import annotations

import queue
import threading

from ..channel import Channel, Message
from ..process import HarnessError
from ..streams import decode
from . import ports
from .child import Child


def _feed(channel: Channel, child: Child, chunks: queue.SimpleQueue[bytes | None]) -> None:
    """The visitor sends a chunk only when asked, so unread input never holds up a hangup."""
    while (data := chunks.get()) is not None:
        child.feed(data)
        channel.send("more")


def _visit(channel: Channel, job: Message) -> None:
    """Returns when the visitor has hung up, and the command has ended."""
    try:
        child = Child(job)
    except HarnessError as error:
        channel.send("error", text=str(error))
        while channel.receive()["kind"] != "hangup":
            pass
        return
    chunks: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    threads = [threading.Thread(target=_feed, args=[channel, child, chunks]),
               threading.Thread(target=lambda: channel.send("exit", status=child.relay(channel)))]
    for thread in threads:
        thread.start()
    while (message := channel.receive())["kind"] != "hangup":
        if message["kind"] == "resize":
            child.resize(*message["size"])
        else:
            chunks.put(decode(message))
    child.kill()
    chunks.put(None)
    for thread in threads:
        thread.join()
    child.close()


def _serve(number: int) -> None:
    channel = ports.open_port(number)
    while True:
        _visit(channel, channel.receive())
        channel.send("free")


def open_all(count: int) -> None:
    for door in range(count):
        threading.Thread(target=_serve, args=[ports.AGENT + 1 + door], daemon=True).start()
