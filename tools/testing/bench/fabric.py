# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""InfiniBand adapters beside the direct path between two RoCE devices."""

from __future__ import annotations

import functools
import time

from harness.guest import driver, fabric

from .adapter import End, Ends, gid_index

ADAPTERS = 64


class Pair(Ends):
    depth = ()
    address = "127.0.0.1"

    def __init__(self, server: End, client: End) -> None:
        self.server, self.client = server, client


def _roce_end(number: int) -> End:
    name, address = f"roce{number}", f"198.19.8.{number}"
    driver.run("ip", "link", "add", name, "up", "mtu", driver.MTU, "type", "dummy")
    driver.run("ip", "address", "add", f"{address}/24", "dev", name)
    driver.run("rdma", "link", "add", name, "type", "rivet", "netdev", name)
    return End(name, gid_index(name, address), [])


def _bring_up(name: str, count: int) -> float:
    """Seconds from OpenSM's start until all is up. The ports stay so when it has gone."""
    adapters = [f"{name}{number:02}" for number in range(count)]
    for adapter in adapters:
        fabric.add_adapter(adapter, name)
    start = time.monotonic()
    with fabric.opensm(adapters[0]) as manager:
        manager.wait_for(*adapters)
        return time.monotonic() - start


@functools.lru_cache(maxsize=None)
def _pairs() -> list[tuple[str, Pair]]:
    _bring_up("pair", 2)
    return [("roce", Pair(_roce_end(1), _roce_end(2))),
            ("fabric", Pair(End("pair00", "", []), End("pair01", "", [])))]


def measure() -> dict[str, float]:
    pairs = _pairs()
    # The two take turns at going first.
    pairs.reverse()
    rows = {**{f"{name} lat": pair.latency() for name, pair in pairs},
            **{f"{name} bw": pair.bandwidth() for name, pair in pairs},
            "opensm": _bring_up("many", ADAPTERS)}
    driver.run("rivet", "fabric", "del", "--fabric", "many")
    return rows
