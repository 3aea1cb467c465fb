# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Messages between two processes: a JSON object on each line."""

from __future__ import annotations

import json
import os
import select
import threading
import time
from typing import Any, Dict, Protocol

Message = Dict[str, Any]


class Messenger(Protocol):
    def send(self, kind: str, **fields: object) -> None: ...

    def receive(self) -> Message: ...


class Channel:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._received = b""
        self._sending = threading.Lock()

    def send(self, kind: str, **fields: object) -> None:
        data = json.dumps({"kind": kind, **fields}).encode() + b"\n"
        with self._sending:
            while data:
                data = data[os.write(self._fd, data):]

    def receive(self, timeout: float | None = None, peer: int | None = None) -> Message:
        """Raises TimeoutError, or EOFError once the other side has gone.

        peer is its pidfd, for when its children may keep the channel open.
        """
        start = time.monotonic()
        watched = [self._fd] if peer is None else [self._fd, peer]
        while b"\n" not in self._received:
            left = None if timeout is None else max(0, start + timeout - time.monotonic())
            ready = select.select(watched, [], [], left)[0]
            if not ready:
                raise TimeoutError
            try:
                data = os.read(self._fd, 1 << 16) if self._fd in ready else b""
            except ConnectionResetError:
                data = b""
            if not data:
                raise EOFError
            self._received += data
        line, _, self._received = self._received.partition(b"\n")
        message: Message = json.loads(line)
        return message
