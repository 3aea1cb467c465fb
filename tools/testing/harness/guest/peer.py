# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Two guests on one cable. The second runs whatever commands the first sends it."""

from __future__ import annotations

import ipaddress
import socket
import subprocess
import sys
from pathlib import Path
from typing import Sequence

from ..channel import Channel
from ..process import HarnessError
from . import driver, kernel_log

NETDEV = "eth0"
DEVICE = "lan0"
HERE, THERE = "198.18.0.1", "198.18.0.2"
IPV6 = {HERE: "fd18::1", THERE: "fd18::2"}

_PORT = 7000
_SECONDS = 300
_USE_DRIVER, _CHECK_LOG = "use-driver", "check-log"

# Bash starts far sooner than Python does.
_PROXY = (f'exec 3<> /dev/tcp/{THERE}/{_PORT} && printf "%s\\0" "$@" "" >&3 && '
          'read -r status <&3 && cat <&3 && exit "$status"')


def plug_in(address: str) -> None:
    driver.run("modprobe", "virtio_net")
    driver.run("ip", "link", "set", NETDEV, "up", "mtu", driver.MTU)
    driver.run("ip", "address", "add", f"{address}/24", "dev", NETDEV)
    driver.run("ip", "address", "add", f"{IPV6[address]}/64", "dev", NETDEV, "nodad")


def command(*argv: str) -> list[str]:
    """A command that runs argv in the other guest, and has its output and status."""
    return ["bash", "-c", _PROXY, "proxy", *argv]


def _use_driver(name: str) -> None:
    if Path("/sys/class/infiniband", DEVICE).exists():
        driver.run("rdma", "link", "delete", DEVICE)
    # Older kernels' rxe holds the UDP port for as long as it is loaded.
    if name != "rxe" and driver.is_loaded("rxe"):
        driver.unload("rxe")
    if name != "none":
        driver.load(name)
        driver.run("rdma", "link", "add", DEVICE, "type", name, "netdev", NETDEV)


def use_drivers(here: str, there: str) -> None:
    """Makes DEVICE anew in both guests; "none" removes it."""
    _use_driver(here)
    driver.run(*command(_USE_DRIVER, there))


def gid_index(address: str) -> str:
    """Of an address of either guest."""
    folder = f"/sys/class/infiniband/{DEVICE}/ports/1/gids"
    argv = ["cat", *(f"{folder}/{index}" for index in range(6))]
    gids = driver.run(*(command(*argv) if address in (THERE, IPV6[THERE]) else argv))
    wanted = ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}")
    return str([ipaddress.IPv6Address(gid) for gid in gids.split()].index(wanted))


def check_kernel_log() -> None:
    driver.run(*command(_CHECK_LOG))


def _execute(argv: Sequence[str], log: kernel_log.KernelLog) -> tuple[int, str]:
    try:
        if argv[0] == _CHECK_LOG:
            trouble, text = log.check()
            return int(trouble), text
        if argv[0] == _USE_DRIVER:
            _use_driver(argv[1])
            return 0, ""
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, timeout=_SECONDS)
        return done.returncode % 256, done.stdout.decode(errors="replace")
    except (HarnessError, OSError, subprocess.TimeoutExpired):
        return 125, str(sys.exc_info()[1])


def serve(channel: Channel) -> None:
    """The second guest's job."""
    log = kernel_log.KernelLog()
    plug_in(THERE)
    listener = socket.create_server((THERE, _PORT))
    channel.send("started")
    while True:
        with listener.accept()[0] as connection:
            request = b""
            while not request.endswith(b"\0\0") and (part := connection.recv(65536)):
                request += part
            status, output = _execute(request[:-2].decode().split("\0"), log)
            connection.sendall(f"{status}\n{output}".encode())
