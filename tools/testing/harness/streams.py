# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Carrying a command's standard streams over a channel. Empty data ends a stream."""

from __future__ import annotations

import base64
import errno
import os
import sys
import threading
from contextlib import suppress
from typing import BinaryIO, Callable

from .channel import Message, Messenger


def forward_once(fd: int, stream: int, channel: Messenger) -> bool:
    """Returns whether more may follow."""
    try:
        data = os.read(fd, 1 << 16)
    except OSError as error:
        # That is how a terminal ends.
        if error.errno != errno.EIO:
            raise
        data = b""
    channel.send("data", stream=stream, data=base64.b64encode(data).decode())
    return bool(data)


def _forward_input(channel: Messenger, pause: Callable[[], object]) -> None:
    # The command may finish without reading all of its input.
    with suppress(OSError):
        while forward_once(0, 0, channel):
            pause()


def feed(channel: Messenger, wanted: bool, pause: Callable[[], object] = lambda: None) -> None:
    """Sends standard input in the background, or says that there is none.

    `pause` is called after each chunk.
    """
    if wanted:
        threading.Thread(target=_forward_input, args=[channel, pause], daemon=True).start()
    else:
        channel.send("data", stream=0, data="")


def decode(message: Message) -> bytes:
    return base64.b64decode(message["data"])


def show(message: Message, output: BinaryIO | None = None) -> None:
    """Writes data to the stream that it came from, or else to `output`."""
    stream = output or (sys.stdout if message["stream"] == 1 else sys.stderr).buffer
    stream.write(decode(message))
    stream.flush()
