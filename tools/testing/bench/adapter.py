# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""One column's devices, and perftest between them."""

from __future__ import annotations

import functools
import ipaddress
import math
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import ContextManager, NamedTuple

from harness.guest import driver, pair, peer
from harness.guest.netns import Namespace
from harness.process import HarnessError

from .table import COLUMNS


class End(NamedTuple):
    device: str
    gid_index: str          # empty for an end that goes by LID, or by rdma_cm
    prefix: list[str]       # puts a command where the device is


def gid_index(device: str, address: str) -> str:
    wanted = ipaddress.IPv6Address(f"::ffff:{address}")
    gids = Path("/sys/class/infiniband", device, "ports/1/gids")
    return next(path.name for path in sorted(gids.iterdir(), key=lambda path: int(path.name))
                if ipaddress.IPv6Address(path.read_text().strip()) == wanted)


class Ends:
    """A server's and a client's end. Commands for the server run within at_server()."""

    server: End
    client: End
    address: str
    home: Namespace | None = None
    iwarp = False
    port = pair.TCP_PORT
    # perftest fills its queue before it polls, and 128 MiB take seconds on a wire.
    depth: tuple[str, ...] = ("-t", "8")

    def at_server(self) -> ContextManager[None]:
        return self.home.entered() if self.home else nullcontext()

    def listens(self) -> bool:
        return pair.cm_listens() if self.iwarp else pair.tcp_listens(self.port)

    def _run(self, server: list[str], client: list[str]) -> str:
        with self.at_server():
            return pair.run([*self.server.prefix, *server],
                            [*self.client.prefix, *client, self.address],
                            self.listens, seconds=300)[1]

    def _perftest(self, program: str, size: int, *options: str) -> list[float]:
        """The numbers of the client's result line.

        On a busy host perftest can fail to calibrate its clock, and then prints
        zero or infinity. Such a figure becomes NaN.
        """
        # iWARP can only connect through rdma_cm.
        output = self._run(*([program, "-d", end.device, "-F", "-s", str(size), *options,
                              "-p", str(self.port),
                              *(["-x", end.gid_index] if end.gid_index else ["-R"] * self.iwarp)]
                             for end in (self.server, self.client)))
        for words in map(str.split, output.splitlines()):
            if words[:1] == [str(size)]:
                return [float(word) if 0 < float(word) < math.inf else math.nan for word in words]
        raise HarnessError(f"{program} printed no result:\n{output}")

    def latency(self, iterations: int = 10000, size: int = 2) -> float:
        """t_typical, the median, in microseconds."""
        return self._perftest("ib_send_lat", size, "-n", str(iterations))[4]

    def _stream(self, program: str, size: int, seconds: int, *options: str,
                margin: int = 0) -> list[float]:
        # For a time, not a count: the drivers' speeds lie a hundredfold apart.
        return self._perftest(program, size, "-D", str(seconds), "-f", str(margin), *self.depth,
                              *options)

    def message_rate(self, *options: str, seconds: int = 2, margin: int = 0) -> float:
        return self._stream("ib_write_bw", 64, seconds, *options, margin=margin)[4]

    def bandwidth(self, program: str = "ib_write_bw", seconds: int = 2,
                  size: int = 1 << 20) -> float:
        return self._stream(program, size, seconds)[3]

    def tcp_bandwidth(self) -> float:
        program = [sys.executable, "-I", str(Path(__file__).with_name("tcp_stream.py"))]
        return float(self._run(program, program))


@functools.lru_cache(maxsize=None)
def _device(name: str) -> tuple[Namespace | None, str, str]:
    """rivet and rxe cannot share a namespace's UDP port, and older rxe has no other."""
    driver.load(name)
    home = Namespace() if name == "rivet" else None
    with home.entered() if home else nullcontext():
        return (home, *driver.add_device(name))


class Adapter(Ends):
    """Both ends on one device."""

    depth = ()

    def __init__(self, column: str) -> None:
        self.column = column
        self.home, name, self.address = _device(COLUMNS[column])
        self.iwarp = COLUMNS[column] == "siw"
        self.server = self.client = End(name, "" if self.iwarp else gid_index(name, self.address),
                                        ["env", "RIVET_POLL=1"] if column == "poll" else [])


class Veth(Ends):
    """Two namespaces, with a device in each."""

    def __init__(self, name: str, loss: str = "") -> None:
        driver.load(name)
        self.home, self.away = Namespace(), Namespace()
        self.address = "198.19.9.1"
        with self.home.entered():
            driver.run("ip", "link", "add", "veth0", "type", "veth", "peer", "name", "veth0",
                       "netns", self.away.path)
            self.server = self._end(name, f"{name}_{bool(loss):d}a", self.address, loss, [])
        with self.away.entered():
            self.client = self._end(name, f"{name}_{bool(loss):d}b", "198.19.9.2", loss,
                                    self.away.command())

    @staticmethod
    def _end(name: str, device: str, address: str, loss: str, prefix: list[str]) -> End:
        driver.run("ip", "link", "set", "veth0", "up", "mtu", driver.MTU)
        driver.run("ip", "address", "add", f"{address}/24", "dev", "veth0")
        if loss:
            # Or netem would drop rivet's packets by the batch, and so less often.
            driver.run("ip", "link", "set", "veth0", "gso_max_segs", "1")
            driver.run("tc", "qdisc", "add", "dev", "veth0", "root", "netem", "loss", loss)
        driver.run("rdma", "link", "add", device, "type", name, "netdev", "veth0")
        return End(device, gid_index(device, address), prefix)


class Guests(Ends):
    """This guest and the other. They have one netdev, so this replaces any earlier one."""

    def __init__(self, name: str) -> None:
        peer.use_drivers(name, name)
        self.address = peer.HERE
        self.server = End(peer.DEVICE, peer.gid_index(peer.HERE), [])
        self.client = End(peer.DEVICE, peer.gid_index(peer.THERE), peer.command())
