# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""InfiniBand adapters, and OpenSM."""

from __future__ import annotations

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from ..process import HarnessError, tail
from .driver import run
from .storage import wait_until


def add_adapter(name: str, fabric: str, *options: str) -> None:
    run("rivet", "fabric", "add", name, "--fabric", fabric, *options)


def _read(adapter: str, attribute: str) -> str:
    return Path("/sys/class/infiniband", adapter, attribute).read_text().strip()


def port_guid(adapter: str) -> str:
    return "0x" + _read(adapter, "ports/1/gids/0").replace(":", "")[16:]


def is_active(adapter: str) -> bool:
    return "ACTIVE" in _read(adapter, "ports/1/state")


class Manager:
    """A running OpenSM."""

    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self.process = process
        self._log = log

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_for(self, *adapters: str) -> None:
        """Until it says that the subnet is up, and those adapters are."""
        def is_up() -> bool:
            if self.process.poll() is not None:
                raise HarnessError(f"OpenSM has ended:\n{tail(self.log(), 30)}")
            return "SUBNET UP" in self.log() and all(map(is_active, adapters))

        wait_until(is_up, "OpenSM to bring the subnet up")


@contextmanager
def opensm(adapter: str, *options: str, partitions: str = "") -> Iterator[Manager]:
    """It makes no periodic sweeps, so it learns of a change only through a trap."""
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "log").touch()
        if partitions:
            (home / "partitions").write_text(partitions)
        with subprocess.Popen(
                ["opensm", "--guid", port_guid(adapter), "--sweep", "0", "-d", "2",
                 "--log_file", home / "log", "--Pconfig", home / "partitions", *options],
                env={**os.environ, "OSM_TMP_DIR": name, "OSM_CACHE_DIR": name},
                stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
            try:
                yield Manager(process, home / "log")
            finally:
                process.kill()
