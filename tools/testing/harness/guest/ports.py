# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The serial ports over which the agent talks with the host."""

from __future__ import annotations

import os
import time
from pathlib import Path

from ..channel import Channel

AGENT = 1


def open_port(number: int) -> Channel:
    """A port appears when the host announces it, which can be after boot."""
    while not (ports := list(Path("/dev").glob(f"vport*p{number}"))):
        time.sleep(0.01)
    return Channel(os.open(ports[0], os.O_RDWR))
