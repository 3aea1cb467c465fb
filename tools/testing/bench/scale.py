# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""How time and kernel memory grow from a tenth of the largest sizes to all of them."""

from __future__ import annotations

import math
import re

from harness import layout
from harness.guest import driver

from .adapter import Adapter
from .table import SIZES


def _cost(adapter: Adapter, case: str, percent: int) -> tuple[float, float]:
    """Seconds and bytes, for each QP, region or byte."""
    with adapter.at_server():
        output = driver.run("env", f"RIVET_TEST_PERCENT={percent}", str(layout.PROGRAMS / "scale"),
                            case, adapter.server.device, adapter.server.gid_index)
    count, seconds, size = map(float, re.findall(r"-?[\d.]+", output))
    return seconds / count, size / count


def measure(adapter: Adapter) -> dict[str, float]:
    rows = {}
    for case in SIZES:
        # The full size first: memory that an emulated guest touches for the first time is dear.
        full, tenth = (_cost(adapter, case, percent) for percent in (100, 10))
        for kind, large, small in zip(("time", "memory"), full, tenth):
            rows[f"{case} {kind}"] = large / small if min(large, small) > 0 else math.nan
    return rows
