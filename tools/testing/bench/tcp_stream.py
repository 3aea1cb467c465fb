# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""One TCP stream. With an address it reads from there and prints MiB/s; else it serves."""

import socket
import sys
import time
from contextlib import suppress

PORT = 18515
SECONDS = 2
MIB = 1 << 20


def serve() -> None:
    data = bytes(MIB)
    with socket.create_server(("", PORT)) as listener, listener.accept()[0] as connection:
        with suppress(ConnectionError):
            while True:
                connection.sendall(data)


def read(address: str) -> None:
    room, total = bytearray(MIB), 0
    with socket.create_connection((address, PORT)) as connection:
        start = time.monotonic()
        while (elapsed := time.monotonic() - start) < SECONDS:
            total += connection.recv_into(room)
    print(total / elapsed / MIB)


if sys.argv[1:]:
    read(sys.argv[1])
else:
    serve()
