# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The kernels that guests boot, each with the tree that it is paired with."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from .cache import folder, locked, write_stamp
from .process import HarnessError, step
from .trees import BOOKWORM, TRIXIE, Tree, inside, linux_source

DEBUG = "debug"
DEBUG_SERIES = "6.12"
DEFAULT = "7.3"
TREES = {"6.1": BOOKWORM, "6.12": TRIXIE, "7.3": TRIXIE, DEBUG: TRIXIE}

# These two shorten the debug kernel's build. rivet itself is built as usual, and
# hands none of its memory to code in the folders that go without sanitizers.
_OPTIMISATION = "-O1"
_UNCHECKED = ("arch/x86/events% arch/x86/kernel% block% crypto% drivers/acpi% drivers/input% "
              "drivers/pci% drivers/tty% drivers/virtio% fs/9p% fs/netfs% fs/overlayfs% fs/proc% "
              "io_uring% ipc% kernel/events% net/9p%")

JOBS = f"-j{len(os.sched_getaffinity(0))}"


@dataclass(frozen=True)
class Kernel:
    name: str
    release: str
    image: Path
    modules: Path
    kdir: Path      # as seen from inside the tree
    identity: str   # changes whenever a module would have to be rebuilt

    @property
    def tree(self) -> Tree:
        return TREES[self.name]

    @property
    def debug(self) -> bool:
        return self.name == DEBUG

    @property
    def series(self) -> str:
        return DEBUG_SERIES if self.debug else self.name


def get(name: str) -> Kernel:
    """Fetch or build a kernel, unless the cache has it."""
    return _debug() if name == DEBUG else _stock(name)


def _newest_release(series: str, packages: set[str]) -> str | None:
    """Debian's metapackages move on to the next series, so releases are picked by name."""
    pattern = re.compile(rf"linux-image-({re.escape(series)}\.[-+.\ddeb]+-amd64)")
    releases = [match[1] for match in map(pattern.fullmatch, packages)
                if match and f"linux-headers-{match[1]}" in packages]
    releases.sort(key=lambda name: [int(n) for n in re.findall(r"\d+", name)])
    return releases[-1] if releases else None


def _stock(series: str) -> Kernel:
    tree = TREES[series]
    release = (_newest_release(series, tree.packages())
               or _newest_release(series, tree.available("linux-")))
    if not release:
        raise HarnessError(f"Debian {tree.suite} offers no {series} kernel with headers")
    tree.require(f"linux-image-{release}", f"linux-headers-{release}")
    return Kernel(name=series, release=release, image=tree.path / f"boot/vmlinuz-{release}",
                  modules=tree.path / "lib/modules" / release,
                  kdir=Path(f"/usr/src/linux-headers-{release}"), identity=release)


def debug_source() -> Path:
    return linux_source(TRIXIE, DEBUG_SERIES)


def _debug() -> Kernel:
    lines = Path(__file__).with_name("debug.config").read_text().splitlines(keepends=True)
    config = "".join(line for line in lines if line.startswith("CONFIG_"))
    recipe = config + _OPTIMISATION + _UNCHECKED
    identity = "debug-" + hashlib.sha256(recipe.encode()).hexdigest()[:12]
    build = folder("kernels", identity)
    TRIXIE.require("bc", "bison", "flex", "libelf-dev")
    with locked(identity):
        if not (build / "built").exists():
            _build_debug(build, config)
            write_stamp(build / "built", "done")
    release = (build / "include/config/kernel.release").read_text().strip()
    return Kernel(name=DEBUG, release=release, image=build / "arch/x86/boot/bzImage",
                  modules=build / "installed/lib/modules" / release, kdir=inside(build),
                  identity=identity)


def _build_debug(build: Path, config: str) -> None:
    wanted = build / "wanted.config"
    wanted.write_text(config)
    # In the environment, so that the kernel's own exceptions still hold.
    unchecked = f"$(if $(filter {_UNCHECKED},$(obj)),n)"
    make = ["env", f"KASAN_SANITIZE={unchecked}", f"UBSAN_SANITIZE={unchecked}", "make", "-C",
            str(inside(debug_source())), f"O={inside(build)}", f"KCFLAGS={_OPTIMISATION}"]
    step("configuring the debug kernel",
         TRIXIE.command([*make, f"KCONFIG_ALLCONFIG={inside(wanted)}", "allnoconfig"]))
    dropped = set(config.splitlines()) - set((build / ".config").read_text().splitlines())
    if dropped:
        raise HarnessError(f"Kconfig dropped from debug.config: {' '.join(sorted(dropped))}")
    step("building the debug kernel, once (about ten minutes on two cores)",
         TRIXIE.command(["nice", *make, JOBS, "bzImage", "modules"]))
    step("collecting its modules",
         TRIXIE.command([*make, f"INSTALL_MOD_PATH={inside(build)}/installed", "modules_install"]))
