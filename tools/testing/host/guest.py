# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What several of these files share: scripts in guests, and commands in trees."""

from __future__ import annotations

import io
import re
import unittest
from pathlib import Path

from harness import layout, shell
from harness.files import Files
from harness.kernels import Kernel
from harness.process import Command, capture

# For a guest that has the module in its payload.
LOAD = f"""
modprobe -a $(modinfo -F depends {layout.MODULE} | tr , ' ')
insmod {layout.MODULE}
"""

# Prints its rate if it works. It needs `device` and `gid`.
PINGPONG = """
ibv_rc_pingpong -d "$device" -g "$gid" -c -n 100 &
until ss -ltn | grep -q :18515; do kill -0 $!; sleep 0.2; done
ibv_rc_pingpong -d "$device" -g "$gid" -c -n 100 localhost
wait $!
"""


def sections(output: str) -> dict[str, str]:
    """The text that follows each line "@NAME" of a script's output, by that name."""
    parts = re.split(r"(?m)^@(.*)\n", output)
    return dict(zip(parts[1::2], parts[2::2]))


class Case(unittest.TestCase):
    script_seconds = 600
    disk: Path | None = None

    def succeed(self, command: Command) -> str:
        done = capture(command)
        self.assertEqual(done.returncode, 0, done.stdout[-6000:])
        return done.stdout

    def in_guest(self, kernel: Kernel, script: str, payload: Files | None = None,
                 shares: dict[Path, Path] | None = None) -> str:
        """The guest holds nothing of rivet but its tree's and the payload's."""
        output = io.BytesIO()
        status = shell.run(shell.Session(
            kernel, ["bash", "-ec", script], driver="", timeout=self.script_seconds,
            payload=payload or {}, shares=shares or {}, disk=self.disk, output=output))
        text = output.getvalue().decode(errors="replace")
        self.assertEqual(status, 0, text)
        return text

    def assert_pingpong(self, output: str) -> None:
        self.assertEqual(output.count("100 iters in"), 2, output)
        self.assertNotIn("invalid data", output)
