# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The command line of tools/testing/run."""

from __future__ import annotations

import argparse
import os
import random
import re
import signal
import sys
from pathlib import Path

from . import benchrun, build, join, kernels, lint, pack, plan, rdma_core, shell, testrun
from .process import HARNESS_FAILED, HarnessError, say

COMMAND_SECONDS = 3600
SCRATCH = "8G"


def _test(options: argparse.Namespace) -> int:
    return testrun.main(lambda: plan.make(options.selectors, options.kernel, options.link,
                                          options.all, options.driver),
                        options.driver, options.jobs, resume=options.all, fresh=options.fresh)


def _test_rdma_core(options: argparse.Namespace) -> int:
    return testrun.main(lambda: plan.for_rdma_cores(options.selectors, options.releases), "rivet",
                        options.jobs)


def _soak(options: argparse.Namespace) -> int:
    say(f"the seed is {options.seed}")
    os.environ.update({testrun.SEED: str(options.seed), testrun.SECONDS: str(options.minutes * 60)})
    return testrun.main(lambda: plan.for_soak(options.selectors), "rivet", options.jobs)


def _argv(options: argparse.Namespace) -> list[str]:
    return list(options.argv[1:] if options.argv[:1] == ["--"] else options.argv)


def _shell(options: argparse.Namespace) -> int:
    kernel, argv = kernels.get(options.kernel), _argv(options)
    has_disks = kernel.has("virtio_blk") and kernel.has("ext4")
    session = shell.Session(
        kernel, argv, driver=options.driver, device=not options.no_device,
        host_root=options.root == "host", workdir=options.workdir.resolve(),
        environment=shell.caller_environment(), stdin=True, cpus=options.cpus, memory=options.mem,
        timeout=COMMAND_SECONDS if argv and options.timeout is None else options.timeout or 0,
        installed=True, scratch=options.scratch if has_disks else 0)
    if not session.host_root:
        kernel.tree.require(*options.packages.split())
        session.payload = build.programs(kernel.tree, "tools/testing/c")
    elif options.packages:
        raise HarnessError("packages go into the Debian tree: use them with ROOT=tree")
    with join.reception(options.guest) as (name, session.doors):
        if not argv:
            say(f"`make join GUEST={name}` opens another shell in this guest")
        return shell.run(session)


def _bench(options: argparse.Namespace) -> int:
    return benchrun.bench(kernels.get(options.kernel), options.drivers, options.only,
                          options.rounds)


def _place(text: str) -> str:
    return text if text == plan.HOST else kernels.checked_name(text)


def _size(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,9}) *(?:([MGT])i?B?)?", text.strip(), re.IGNORECASE)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 512M or 8G")
    return int(match[1]) << 20 + 10 * "MGT".index((match[2] or "M").upper())


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tools/testing/run")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    driver = argparse.ArgumentParser(add_help=False)
    driver.add_argument("--driver", choices=("rivet", "rxe"), default="rivet")
    kernel = argparse.ArgumentParser(add_help=False)
    kernel.add_argument("--kernel", type=kernels.checked_name, default=kernels.DEFAULT,
                        help=f"{', '.join(kernels.NAMES)}, another series, or a build folder")
    tests = argparse.ArgumentParser(add_help=False)
    tests.add_argument("--jobs", type=int, default=2, help="guests at a time")
    tests.add_argument("selectors", nargs="*", metavar="SUITE[/FILE[.CLASS[.TEST]]]")

    command = commands.add_parser("test", parents=[driver, tests], help="run tests")
    command.set_defaults(run=_test)
    command.add_argument("--kernel", type=_place, action="append", default=[])
    command.add_argument("--link", choices=plan.LINKS, action="append", default=[],
                         help="what joins the two ends of a test")
    command.add_argument("--all", action="store_true",
                         help="every suite, kernel and link, but for runs that have passed")
    # make puts the variables of its command line into the environment.
    command.add_argument("--fresh", action="store_true",
                         default=os.environ.get("FRESH", "") not in ("", "0"),
                         help="with --all, forget the runs that have passed; so does FRESH=1")

    command = commands.add_parser("test-rdma-core", parents=[tests],
                                  help="run the stock programs on newer rdma-cores")
    command.set_defaults(run=_test_rdma_core)
    command.add_argument("--releases", type=_words, default=rdma_core.RELEASES)

    command = commands.add_parser("soak", parents=[tests], help="the long random runs")
    command.set_defaults(run=_soak)
    command.add_argument("--minutes", type=int, default=30, help="for each run that goes by time")
    command.add_argument("--seed", type=int, default=random.randrange(1, 1 << 30))

    command = commands.add_parser("shell", parents=[driver, kernel],
                                  help="run a command, or a shell, in a guest")
    command.set_defaults(run=_shell)
    command.add_argument("--root", choices=("host", "tree"), default="host")
    command.add_argument("--packages", default="", help="to add to the tree first")
    command.add_argument("--workdir", type=Path, default=Path("."))
    command.add_argument("--cpus", type=int, default=shell.Session.cpus)
    command.add_argument("--mem", default=shell.Session.memory, help="MiB, or a size such as 4G")
    command.add_argument("--timeout", type=float, help="in seconds; 0 for none")
    command.add_argument("--scratch", type=_size, default=SCRATCH, help="its disk; 0 for none")
    command.add_argument("--guest", help="the name by which `join` finds it")
    command.add_argument("--no-device", action="store_true", help="only load the driver")
    command.add_argument("argv", nargs=argparse.REMAINDER)

    command = commands.add_parser("join", help="run a command, or a shell, in a running guest")
    command.set_defaults(run=lambda options: join.visit(options.guest, _argv(options),
                                                        shell.caller_environment()))
    command.add_argument("--guest", help="needed only if several are running")
    command.add_argument("argv", nargs=argparse.REMAINDER)

    command = commands.add_parser("pack", parents=[kernel], help="pack a guest into one file")
    command.set_defaults(run=lambda options: pack.pack(kernels.get(options.kernel),
                                                       options.packages, options.output))
    command.add_argument("--packages", type=_words, default=[], help="Debian's, to put in it")
    command.add_argument("--output", type=Path, default=Path("build/rivet-guest"))

    command = commands.add_parser("demo", parents=[kernel], help="show rivet at work")
    command.set_defaults(run=lambda options: benchrun.demo(kernels.get(options.kernel)))

    command = commands.add_parser("bench", parents=[kernel], help="compare with rxe and siw")
    command.set_defaults(run=_bench)
    command.add_argument("--rounds", type=int, default=5)
    command.add_argument("--only", type=_words, default=[], help="the measures to take")
    command.add_argument("--drivers", type=_words, default=[], help="the columns to fill")

    command = commands.add_parser("lint", help="static checks")
    command.set_defaults(run=lambda options: lint.main(options.checks))
    command.add_argument("checks", nargs="*", help=f"any of: {' '.join(lint.CHECKS)}")
    return parser


def main() -> int:
    # Unwind, so that guests are stopped and their folders removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        options = _parser().parse_args()
        return int(options.run(options))
    except HarnessError as error:
        say(str(error))
        return HARNESS_FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
