# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The command line of tools/testing/run."""

from __future__ import annotations

import argparse
import os
import random
import signal
import sys
from pathlib import Path

from . import benchrun, build, kernels, lint, plan, rdma_core, shell, testrun
from .process import HarnessError, say

# As timeout(1) and env(1) have it: the failure is not the command's own.
HARNESS_FAILED = 125

COMMAND_SECONDS = 3600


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


def _shell(options: argparse.Namespace) -> int:
    kernel = kernels.get(options.kernel)
    argv = options.argv[1:] if options.argv[:1] == ["--"] else options.argv
    session = shell.Session(
        kernel, argv, driver=options.driver, host_root=options.root == "host",
        workdir=options.workdir.resolve(), environment=shell.caller_environment(), stdin=True,
        cpus=options.cpus, memory=options.mem,
        timeout=COMMAND_SECONDS if argv and options.timeout is None else options.timeout or 0)
    if not session.host_root:
        kernel.tree.require(*options.packages.split())
        session.payload = build.programs(kernel.tree, "tools/testing/c")
    elif options.packages:
        raise HarnessError("packages go into the Debian tree: use them with ROOT=tree")
    return shell.run(session)


def _bench(options: argparse.Namespace) -> int:
    return benchrun.bench(kernels.get(options.kernel), options.drivers, options.only,
                          options.rounds)


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tools/testing/run")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    driver = argparse.ArgumentParser(add_help=False)
    driver.add_argument("--driver", choices=("rivet", "rxe"), default="rivet")
    kernel = argparse.ArgumentParser(add_help=False)
    kernel.add_argument("--kernel", choices=kernels.NAMES, default=kernels.DEFAULT)
    tests = argparse.ArgumentParser(add_help=False)
    tests.add_argument("--jobs", type=int, default=2, help="guests at a time")
    tests.add_argument("selectors", nargs="*", metavar="SUITE[/FILE[.CLASS[.TEST]]]")

    command = commands.add_parser("test", parents=[driver, tests], help="run tests")
    command.set_defaults(run=_test)
    command.add_argument("--kernel", choices=[*kernels.NAMES, plan.HOST], action="append",
                         default=[])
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
    command.add_argument("argv", nargs=argparse.REMAINDER)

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
    options = _parser().parse_args()
    # Unwind, so that guests are stopped and their folders removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        return int(options.run(options))
    except HarnessError as error:
        say(str(error))
        return HARNESS_FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
