# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make demo`: stock programs on a new device, a comparison with rxe, and a bug that is caught."""

import subprocess
import sys
from typing import Callable

from harness import layout
from harness.guest import pair
from harness.process import HarnessError

from .adapter import Adapter
from .table import number

FOUND_AN_ERROR = 66

MEASURES: tuple[tuple[str, str, Callable[[Adapter], float]], ...] = (
    ("ib_send_lat, 2 B", "us", lambda adapter: adapter.latency(iterations=1000)),
    ("ib_write_bw, 64 B", "M/s", Adapter.message_rate),
    ("ib_write_bw, 1 MiB", "MiB/s", Adapter.bandwidth),
)


def show(*argv: str) -> None:
    print(f"\n$ {' '.join(argv)}")
    subprocess.run(argv, check=True)


def catch_a_bug(rivet: Adapter) -> None:
    print("\nThis program reuses a buffer too early. It passes, as it mostly would on an adapter:")
    with rivet.at_server():
        program = ["./early_reuse", rivet.address]
        for argv, status in ((program, 0), (["rivet", "run", "--", *program], FOUND_AN_ERROR)):
            print(f"\n$ {' '.join(argv)}")
            if subprocess.run(argv, cwd=layout.PROGRAMS).returncode != status:
                raise HarnessError(f"{argv[0]} should have ended with {status}")


def main() -> None:
    rivet = Adapter("rivet")
    name = rivet.server.device
    print(f"\nMade {name} on a dummy netdev that has the address {rivet.address}.")
    server = ["ibv_rc_pingpong", "-d", name, "-g", rivet.server.gid_index, "-c"]
    client = [*server, rivet.address]
    with rivet.at_server():
        show("rdma", "link", "show")
        show("ibv_devinfo", "-d", name)
        print(f"\n$ {' '.join(server)} &\n$ {' '.join(client)}")
        print(pair.run(server, client)[1])

    rxe = Adapter("rxe")
    print("perftest on rivet and on Soft-RoCE (rxe), one short round:")
    for title, unit, measure in MEASURES:
        ours, theirs = measure(rivet), measure(rxe)
        gain = theirs / ours if unit == "us" else ours / theirs
        print(f"  {title:20} rivet {number(ours):>6} {unit:6} rxe {number(theirs):>6} {unit:6}"
              f"{number(gain):>5} times as fast")
    show("rivet", "stats", name, "--nonzero")
    print("\nFigures from a guest are not bare-metal figures. `make bench` takes more care,\n"
          "and `make shell` gives you such a guest.")
    catch_a_bug(rivet)


try:
    main()
except HarnessError as error:
    sys.exit(str(error))
