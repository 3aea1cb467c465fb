# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Carrying a command's standard streams over a channel. Empty data ends a stream."""

import base64
import os

from .channel import Channel, Message


def forward_once(fd: int, stream: int, channel: Channel) -> bool:
    """Returns whether more may follow."""
    data = os.read(fd, 1 << 16)
    channel.send("data", stream=stream, data=base64.b64encode(data).decode())
    return bool(data)


def forward(fd: int, stream: int, channel: Channel) -> None:
    while forward_once(fd, stream, channel):
        pass


def decode(message: Message) -> bytes:
    return base64.b64decode(message["data"])
