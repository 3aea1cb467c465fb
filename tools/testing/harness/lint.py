# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make lint`. The checkers come from the trixie tree, so every host agrees."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Callable, Iterable

from . import build, files, kernels, structure
from .files import File, Files
from .process import Command, HarnessError, capture, say
from .trees import TRIXIE, inside

PACKAGES = ("flake8", "mypy", "perl", "shellcheck", "sparse")
SOURCES = (".ci", ".flake8", ".checkpatch.conf", ".checkpatch.types", "Kbuild", "Makefile",
           "action.yml", "compat", "debian", "drivers", "include", "kunit", "providers", "rpm",
           "tools")
TYPED = ("tools/testing/bench", "tools/testing/harness", "tools/testing/host")

# With Debian's headers for 7.3, kbuild skips sparse.
SPARSE_KERNEL = "6.12"
WARNING_KERNEL = "7.3"

# The KUnit suites are checked against a stock kernel, which lacks their symbols.
# The tests' own builds are the check on linking.
_NOISE = re.compile(r"^(WARNING: modpost: .*(undefined|unresolved)|Skipping BTF generation).*\n",
                    re.MULTILINE)

# Userspace has <stdint.h>, C11's _Atomic, and verbs that return a positive errno.
# It lacks the kernel's macros for bits and attributes, and can meet an absent system call.
_USERSPACE = ("--ignore=PREFER_KERNEL_TYPES,CAMELCASE,USE_NEGATIVE_ERRNO,BIT_MACRO,"
              "PREFER_DEFINED_ATTRIBUTE_MACRO,ENOSYS",
              "--typedefsfile=.checkpatch.types")

# These shims are macros that declare functions and members, which checkpatch takes for
# statements. One of them fills a struct ib_device_ops at run time.
_SHIMS = {Path("compat/crc32.h"), Path("compat/device_ops.c"), Path("compat/device_ops.h")}
_DECLARING_MACROS = ("--ignore=COMPLEX_MACRO,CONST_STRUCT,MACRO_ARG_PRECEDENCE,MACRO_ARG_REUSE,"
                     "MACRO_WITH_FLOW_CONTROL,MULTISTATEMENT_MACRO_USE_DO_WHILE,"
                     "TRAILING_SEMICOLON")

_EVERYTHING = ("CONFIG_RIVET_KUNIT_TEST=y", "CONFIG_RIVET_TEST_MODULES=m", "KBUILD_MODPOST_WARN=1")

_SPARSE_MUST_REFUSE = b"""
#include <linux/module.h>
static int peek(int __user *p) { return *p; }
static int __init start(void) { return peek(0); }
module_init(start);
MODULE_LICENSE("GPL");
"""


def _findings(command: Command) -> str:
    """A clean check is a silent one."""
    done = capture(command)
    said = _NOISE.sub("", done.stdout)
    return f"exit status {done.returncode}" if done.returncode and not said else said


def _check_sources(sources: Files, *command: str | Path) -> str:
    with build.workspace("lint", sources) as work:
        return _findings(TRIXIE.command(["env", "-C", inside(work / "src"), *command]))


def _named(sources: Files, *suffixes: str) -> Iterable[Path]:
    return sorted(path for path in sources if path.suffix in suffixes)


def _compile(name: str, sources: Files, kernel: str, *options: str) -> str:
    with build.workspace(f"lint-{name}", sources) as work:
        # An object that was built with warnings would be silent the next time.
        for stale in work.glob("src/**/*.o"):
            stale.unlink()
        return _findings(build.kbuild(kernels.get(kernel), work / "src", "-s", *options,
                                      *_EVERYTHING))


def _warnings(sources: Files) -> str:
    return _compile("warnings", sources, WARNING_KERNEL, "W=1")


def _loops(sources: Files) -> str:
    """This shares its objects with the check for warnings."""
    objects = [path.relative_to(structure.MODULE).with_suffix(".o")
               for path in _named(sources, ".c") if path.is_relative_to(structure.MODULE)]
    with build.workspace("lint-warnings", sources) as work:
        capture(build.kbuild(kernels.get(WARNING_KERNEL), work / "src", "W=1", *_EVERYTHING))
        done = capture(TRIXIE.command(["env", "-C", inside(work / "src" / structure.MODULE),
                                       "nm", "--print-file-name", "--portability", *objects]))
    return done.stdout[-2000:] if done.returncode else structure.loops(done.stdout)


def _sparse(sources: Files) -> str:
    canary = {Path("Kbuild"): File(b"obj-m := canary.o\n"),
              Path("canary.c"): File(_SPARSE_MUST_REFUSE)}
    said = _compile("canary", canary, SPARSE_KERNEL, "C=2")
    if "dereference of noderef expression" not in said:
        return f"sparse let the dereference of a user pointer pass:\n{said}"
    return _compile("sparse", sources, SPARSE_KERNEL, "C=2", "W=1")


def _checkpatch(sources: Files) -> str:
    linux = inside(kernels.debug_source())
    script = (f"{linux}/scripts/checkpatch.pl", f"--root={linux}")
    paths = set(_named(sources, ".c", ".h"))
    kernel = {path for path in paths if str(path).startswith(build.MODULE_SOURCES)}
    return (_check_sources(sources, *script, *sorted(kernel - _SHIMS))
            + _check_sources(sources, *script, _DECLARING_MACROS, *sorted(_SHIMS))
            + _check_sources(sources, *script, *_USERSPACE, *sorted(paths - kernel)))


def _shellcheck(sources: Files) -> str:
    scripts = [path for path, file in sources.items()
               if file.data.startswith(b"#!") and file.data.split(b"\n")[0].endswith(b"sh")]
    scripts += _named(sources, ".sh", ".bash")
    return _check_sources(sources, "shellcheck", *sorted(set(scripts)))


def _flake8(sources: Files) -> str:
    return _check_sources(sources, "flake8", *_named(sources, ".py"))


def _mypy(sources: Files) -> str:
    return _check_sources(sources, "mypy", "--strict", "--no-error-summary", *TYPED)


def _licence(sources: Files) -> str:
    # libibverbs' configuration file is a single line of data, and gnuplot writes the plot.
    # debian/copyright covers debian/.
    return "\n".join(f"{path}: no SPDX line" for path, file in sources.items()
                     if path.suffix not in (".driver", ".svg") and path.parts[0] != "debian"
                     and b"SPDX-License-Identifier:" not in file.data[:200])


CHECKS: dict[str, Callable[[Files], str]] = {
    "licence": _licence, "layers": structure.layers, "flake8": _flake8, "mypy": _mypy,
    "shellcheck": _shellcheck, "checkpatch": _checkpatch, "warnings": _warnings, "loops": _loops,
    "sparse": _sparse,
}


def main(names: list[str]) -> int:
    if unknown := set(names) - set(CHECKS):
        raise HarnessError(f"{' '.join(sorted(unknown))}: choose from {' '.join(CHECKS)}")
    TRIXIE.require(*PACKAGES)
    sources = files.sources(*SOURCES)
    failed = []
    for name in names or CHECKS:
        say(f"checking: {name}")
        if findings := CHECKS[name](sources):
            print(findings.rstrip(), flush=True)
            failed.append(name)
    print(f"lint failed: {' '.join(failed)}" if failed else "lint is clean")
    return 1 if failed else 0
