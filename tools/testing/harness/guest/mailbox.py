# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A packed guest's channel: files in a shared folder, which a shell script can handle.

The script writes `argv`, `environment` and `workdir`, and `terminal` if it has one. It adds
its standard input to `0`, and then makes `0.end`. The guest keeps in `0.taken` how much of
that it has read. It adds to `1` and `2`, makes `started` when the command starts, and at
last writes `status`. If the fault is not the command's, it gives the reason in `failed`
before that.
"""

from __future__ import annotations

import base64
import os
import time
from pathlib import Path

from ..channel import Message
from ..process import HARNESS_FAILED
from ..streams import decode
from . import mounts

_FOLDER = Path("/run/mailbox")
_POLL_SECONDS = 0.2


def _strings(name: str) -> list[str]:
    """Each one ends with a NUL."""
    return [os.fsdecode(it) for it in (_FOLDER / name).read_bytes().split(b"\0")[:-1]]


class Mailbox:
    def __init__(self) -> None:
        mounts.mount_export("mailbox", _FOLDER, "none")
        self._input = open(_FOLDER / "0", "rb", buffering=0)
        self._outputs = {stream: open(_FOLDER / str(stream), "ab") for stream in (1, 2)}

    def job(self) -> Message:
        terminal = _FOLDER / "terminal"
        size = terminal.read_text().split()[::-1] if terminal.exists() else []
        return {"argv": _strings("argv"), "workdir": _strings("workdir")[0],
                "environment": dict(it.partition("=")[::2] for it in _strings("environment")),
                "terminal": list(map(int, size))}

    def _finish(self, status: object) -> None:
        (_FOLDER / "status.new").write_text(f"{status}\n")
        (_FOLDER / "status.new").rename(_FOLDER / "status")

    def send(self, kind: str, **fields: object) -> None:
        if kind == "data":
            output = self._outputs[1 if fields["stream"] == 1 else 2]
            output.write(decode(fields))
            output.flush()
        elif kind == "error":
            (_FOLDER / "failed").write_text(str(fields["text"]))
            self._finish(HARNESS_FAILED)
        elif kind == "exit":
            self._finish(fields["status"])
        else:
            (_FOLDER / kind).touch()

    def receive(self) -> Message:
        while True:
            ended = (_FOLDER / "0.end").exists()
            if (data := self._input.read(1 << 16)) or ended:
                (_FOLDER / "0.taken").write_text(str(self._input.tell()))
                return {"kind": "data", "stream": 0, "data": base64.b64encode(data).decode()}
            time.sleep(_POLL_SECONDS)
