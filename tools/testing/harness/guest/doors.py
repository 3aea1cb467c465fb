# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Serves `make join`: each serial port after the agent's runs one command at a time."""

from __future__ import annotations

import threading

from ..channel import Channel, Message
from ..process import HarnessError
from ..streams import decode
from . import ports
from .child import Child


def _visit(channel: Channel, job: Message) -> None:
    """Returns when the visitor has hung up, and the command has ended."""
    try:
        child = Child(job)
    except HarnessError as error:
        channel.send("error", text=str(error))
        while channel.receive()["kind"] != "hangup":
            pass
        return
    output = threading.Thread(target=lambda: channel.send("exit", status=child.relay(channel)))
    output.start()
    while (message := channel.receive())["kind"] != "hangup":
        if message["kind"] == "resize":
            child.resize(*message["size"])
        else:
            child.feed(decode(message))
    child.kill()
    output.join()
    child.close()


def _serve(number: int) -> None:
    channel = ports.open_port(number)
    while True:
        _visit(channel, channel.receive())
        channel.send("free")


def open_all(count: int) -> None:
    for door in range(count):
        threading.Thread(target=_serve, args=[ports.AGENT + 1 + door], daemon=True).start()
