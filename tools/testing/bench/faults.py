# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What fault injection costs a program that no rule is about."""

from __future__ import annotations

from harness.guest import driver

from .adapter import Adapter


def measure(adapter: Adapter) -> dict[str, float]:
    device = adapter.server.device
    rows = {"no rule": adapter.message_rate()}
    driver.run("rivet", "fault", "add", device, "drop", "--qpn", "2")
    rows["idle rule"] = adapter.message_rate()
    driver.run("rivet", "fault", "clear", device)
    rows["rule gone"] = adapter.message_rate()
    return rows
