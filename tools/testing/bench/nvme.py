# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Reads from a RAM disk over NVMe-oF."""

from __future__ import annotations

import json

from harness.guest import driver, storage

SECONDS = 4


def _reads(disk: str, pattern: str, size: str, depth: int) -> dict[str, float]:
    output = driver.run("fio", "--name=read", f"--filename={disk}", f"--rw={pattern}",
                        f"--bs={size}", f"--iodepth={depth}", "--direct=1", "--ioengine=libaio",
                        "--time_based", "--ramp_time=1", f"--runtime={SECONDS}",
                        "--output-format=json")
    result: dict[str, float] = json.loads(output)["jobs"][0]["read"]
    return result


def measure(name: str) -> dict[str, float]:
    """Both ends work only in the initial namespace, where the drivers take turns."""
    with driver.borrowed_device(name) as address, storage.nvme(address) as disk:
        return {"nvme random": _reads(disk, "randread", "4k", 32)["iops"],
                "nvme sequential": _reads(disk, "read", "128k", 8)["bw_bytes"] / (1 << 20)}
