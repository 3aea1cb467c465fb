# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The kernels that guests boot, each with the tree that it is paired with."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from . import foreign, kernel_folder
from .cache import folder, locked, write_stamp
from .process import HarnessError, step
from .trees import BOOKWORM, THIS_MACHINE, TRIXIE, Tree, inside, linux_source

DEBUG = "debug"
DEBUG_SERIES = "6.12"
DEFAULT = "7.3"
TREES = {"6.1": BOOKWORM, "6.12": TRIXIE, "7.3": TRIXIE, DEBUG: TRIXIE}
# An arm64 machine, and 32-bit programs on the default kernel.
ARM64, I386 = "arm64", "i386"
ARM64_SERIES = "6.12"
# The first with pages of 16 KiB; the default kernel with PREEMPT_RT; and that with many CPUs.
ARM64_16K, RT, MANY_CPUS = "arm64-16k", "rt", "8cpus"
# The default series in the flavour that Debian builds for cloud machines.
CLOUD = "cloud"
NAMES = (*TREES, ARM64, ARM64_16K, I386, RT, MANY_CPUS, CLOUD)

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
    config: Path
    modules: Path
    kdir: Path      # as seen from inside the builder
    identity: str   # with `toolchain`, changes whenever a module would have to be rebuilt
    tree: Tree      # the guest's root
    builder: Tree   # where its modules are built
    architecture: str = "amd64"
    cpus: int = 2   # of a guest that runs tests
    toolchain: tuple[str, ...] = ()     # the variables with which make picks its compiler

    @property
    def debug(self) -> bool:
        return self.name == DEBUG

    @property
    def series(self) -> str:
        return DEBUG_SERIES if self.debug else self.name

    @property
    def has_source(self) -> bool:
        """Debian keeps the source of only a few series."""
        return self.name in TREES

    def module_files(self) -> dict[str, list[str]]:
        """For each module, the files to load, with its own last."""
        lines = (line.partition(":") for line in
                 (self.modules / "modules.dep").read_text().splitlines())
        return {module_name(path): [*reversed(needs.split()), path] for path, _, needs in lines}

    def has(self, module: str) -> bool:
        built_in = (self.modules / "modules.builtin").read_text().split()
        return module in self.module_files() or module in map(module_name, built_in)


def module_name(path: str) -> str:
    return Path(path).name.split(".")[0].replace("-", "_")


def checked_name(text: str) -> str:
    """What KERNEL may be: one of NAMES, another of Debian's series, or a build folder."""
    if text in NAMES or re.fullmatch(r"\d+\.\d+", text):
        return text
    if (path := Path(text).expanduser()).is_dir():
        return str(path.resolve())
    raise HarnessError(f"the kernel {text} is no folder, no series such as 7.2, and none of "
                       f"{' '.join(NAMES)}")


def get(name: str) -> Kernel:
    """Fetch or build a kernel, unless the cache has it."""
    if name.startswith("/"):
        return _from_folder(Path(name))
    if name == CLOUD:
        return stock(DEFAULT, TREES[DEFAULT], flavour="cloud-amd64")
    if name in (ARM64, ARM64_16K):
        return replace(stock(ARM64_SERIES, foreign.CROSS, ARM64, name), tree=foreign.ARM64.ready())
    if name == RT:
        return stock(DEFAULT, TREES[DEFAULT], flavour="rt-amd64")
    if name == MANY_CPUS:
        return replace(get(DEFAULT), cpus=8)
    if name == I386:
        return replace(get(DEFAULT), tree=foreign.I386.ready())
    return _debug() if name == DEBUG else stock(name, TREES.get(name, TRIXIE))


def _from_folder(kdir: Path) -> Kernel:
    found = kernel_folder.examine(kdir)
    return Kernel(name=str(kdir), release=found.release, image=found.image, config=kdir / ".config",
                  modules=found.modules, kdir=kdir, identity=found.identity, tree=TRIXIE,
                  builder=THIS_MACHINE, toolchain=found.toolchain)


def newest_releases(packages: set[str], flavour: str = "amd64") -> dict[str, str]:
    """By series. Debian's metapackages move on to the next, so releases are picked by name."""
    pattern = re.compile(rf"linux-image-((\d+\.\d+)\.[-+.\ddeb]+-{flavour})")
    names = {package.partition(":")[0] for package in packages}
    matches = [match for match in map(pattern.fullmatch, names)
               if match and f"linux-headers-{match[1]}" in names]
    matches.sort(key=lambda match: [int(n) for n in re.findall(r"\d+", match[1])])
    return {match[2]: match[1] for match in matches}


def stock(series: str, tree: Tree, architecture: str = "amd64", flavour: str = "amd64") -> Kernel:
    release = (newest_releases(tree.packages(), flavour).get(series)
               or newest_releases(tree.available("linux-"), flavour).get(series))
    if not release:
        raise HarnessError(f"Debian {tree.suite} offers no {series} kernel with headers")
    suffix = "" if architecture == "amd64" else f":{architecture}"
    tree.require(f"linux-image-{release}{suffix}", f"linux-headers-{release}{suffix}")
    return Kernel(name=series, release=release, image=tree.path / f"boot/vmlinuz-{release}",
                  config=tree.path / f"boot/config-{release}",
                  modules=tree.path / "lib/modules" / release,
                  kdir=Path(f"/usr/src/linux-headers-{release}"), identity=release, tree=tree,
                  builder=tree, architecture=architecture)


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
                  config=build / ".config", modules=build / "installed/lib/modules" / release,
                  kdir=inside(build), identity=identity, tree=TRIXIE, builder=TRIXIE)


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
