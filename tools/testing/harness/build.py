# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Building the module, the provider, the tool and the test programs for a guest.

Builds run on a copy of the sources in the cache: the checkout stays clean, and
each checkout keeps its own objects for each kernel and tree. What they make goes
into the store, so another checkout with the same sources builds nothing.
"""

from __future__ import annotations

import hashlib
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator

from . import files, host, layout, store
from .cache import CACHE, CHECKOUT, folder, locked, read_stamp, write_stamp
from .files import Files
from .foreign import CROSS, ForeignTree
from .kernels import JOBS, Kernel
from .process import Command, HarnessError, compile_step
from .trees import Tree, inside, linux_source

KMOD, PROBES = "tools/testing/kmod", Path("compat/probes.h")
MODULE_SOURCES = ("Kbuild", "compat", "drivers", "include", "kunit", KMOD)
PROVIDER_SOURCES = ("include/uapi", "providers")
USERSPACE = {"provider": "providers/rivet", "tool": "tools/rivet"}

_CHECKOUT_KEY = hashlib.sha256(bytes(CHECKOUT)).hexdigest()[:12]


def _sync(sources: Files, work: Path) -> None:
    """Only changed files are written, so make sees just those as new."""
    manifest = work / "manifest"
    for name in read_stamp(manifest).splitlines():
        if Path(name) not in sources:
            (work / "src" / name).unlink(missing_ok=True)
    write_stamp(manifest, "\n".join(map(str, sources)))
    for path, file in sources.items():
        copy = work / "src" / path
        if not copy.exists() or files.read(copy) != file:
            files.write_folder(work / "src", {path: file})


@contextmanager
def workspace(name: str, sources: Files) -> Iterator[Path]:
    """A locked folder with the sources in its src/."""
    with locked(f"build-{_CHECKOUT_KEY}-{name}"):
        work = folder("builds", _CHECKOUT_KEY, name)
        _sync(sources, work)
        yield work


@contextmanager
def built(name: str, sources: Files, command: Callable[[Path], Command]) -> Iterator[Path]:
    """A workspace in which command has succeeded on exactly these sources."""
    with workspace(name, sources) as work:
        run = command(work)
        stamp = work / "built"
        digest = store.digest((sorted(sources.items()), run))
        if read_stamp(stamp) != digest:
            stamp.unlink(missing_ok=True)
            shutil.rmtree(work / "installed", ignore_errors=True)
            (work / "out").mkdir(exist_ok=True)
            sys.stderr.write(compile_step(f"building {name}", run))
            write_stamp(stamp, digest)
        yield work


def product(name: str, sources: Files, command: Callable[[Path], Command],
            collect: Callable[[Path], Files]) -> Files:
    """What `collect` takes from a workspace after the build."""
    def make() -> Files:
        with built(name, sources, command) as work:
            return collect(work)

    return store.remembered(name, (sorted(sources.items()), command(CACHE / "anywhere")), make)


def kbuild(kernel: Kernel, source: Path, *arguments: str) -> Command:
    # Debian's kernels ask for debug information, which takes a fifth of the time.
    return kernel.builder.command([
        "make", "-k", JOBS, "-C", kernel.kdir, f"M={kernel.builder.name_for(source)}",
        "CFLAGS_MODULE=-g0", "CONFIG_DEBUG_INFO_BTF_MODULES=", *kernel.toolchain, *arguments])


def _modules_in(work: Path) -> Files:
    return {Path(path.name): files.read(path) for path in work.glob("src/**/*.ko")}


def _collect_module(work: Path) -> Files:
    paths = [work / "src/rivet.ko", work / "src" / PROBES, *work.glob(f"src/{KMOD}/*.ko")]
    return {path.relative_to(work / "src"): files.read(path) for path in paths}


def _module(kernel: Kernel) -> Files:
    options = ["CONFIG_RIVET_TEST_MODULES=m"]
    if kernel.debug:
        # Zeroed stack variables would hide one that is never set.
        options += ["CONFIG_RIVET_KUNIT_TEST=y", "CONFIG_INIT_STACK_ALL_ZERO=",
                    "CONFIG_INIT_STACK_ALL_PATTERN=y"]
    sources = files.sources(*MODULE_SOURCES)
    if Path("Kbuild") not in sources:
        raise HarnessError(f"{CHECKOUT} has no Kbuild file")
    return product(f"module-{kernel.identity}", sources,
                   lambda work: kbuild(kernel, work / "src", *options), _collect_module)


def probes(kernel: Kernel) -> Files:
    """The header in which the module's build says what the kernel has."""
    return {PROBES: _module(kernel)[PROBES]}


def module(kernel: Kernel) -> Files:
    """rivet.ko and the test modules."""
    made = _module(kernel)
    return {layout.MODULE: made[Path("rivet.ko")],
            **{layout.TEST_MODULES / path.name: file for path, file in made.items()
               if path.is_relative_to(KMOD)}}


def _from_linux(name: str, kernel: Kernel, members: tuple[str, ...], *options: str) -> Files:
    """Modules that Debian's kernels leave out, from Debian's source of the same series."""
    root = linux_source(kernel.builder, kernel.series, *members)
    sources = {Path("Kbuild"): files.File(f"obj-m := {'/ '.join(members)}/\n".encode())}
    for member in members:
        sources.update(files.under(Path(member), files.read_folder(root / member)))
    return files.under(layout.BASE, product(
        f"{name}-{kernel.identity}", sources,
        lambda work: kbuild(kernel, work / "src", *(f"CONFIG_{it}=m" for it in options),
                            f"KCFLAGS=-I{inside(work)}/src/{members[0]}"), _modules_in))


def siw(kernel: Kernel) -> Files:
    """Without Debian's source, the guest has only the siw that its kernel came with."""
    if not kernel.has_source:
        return {}
    return _from_linux("siw", kernel, ("drivers/infiniband/sw/siw",), "RDMA_SIW")


def rnbd(kernel: Kernel) -> Files:
    """RNBD, and the RTRS below it. The debug kernel has no block layer."""
    if kernel.debug or not kernel.has_source:
        return {}
    return _from_linux("rnbd", kernel, ("drivers/infiniband/ulp/rtrs", "drivers/block/rnbd"),
                       "INFINIBAND_RTRS", "INFINIBAND_RTRS_CLIENT", "INFINIBAND_RTRS_SERVER",
                       "BLK_DEV_RNBD_CLIENT", "BLK_DEV_RNBD_SERVER")


def _install(work: Path, directory: str) -> Command:
    return ["make", "-k", JOBS, "-C", work / "src" / directory, f"O={work}/out", "install",
            f"DESTDIR={work}/installed"]


def _userspace(place: str, command: Callable[[Path, str], Command]) -> Files:
    result: Files = {}
    for name, directory in USERSPACE.items():
        result.update(product(f"{name}-{place}", files.sources(*PROVIDER_SOURCES, directory),
                              lambda work: command(work, directory),
                              lambda work: files.read_folder(work / "installed")))
    return result


def userspace(tree: Tree, variant: str = "", *settings: str) -> Files:
    """The provider and the tool, as installed. `settings` go in make's environment."""
    builder = tree
    if isinstance(tree, ForeignTree):
        builder, settings = CROSS, (*tree.cross_settings(), *settings)
    return files.under(Path("/"), _userspace(
        tree.name + variant, lambda work, directory: builder.command(
            ["env", *settings, *_install(inside(work), directory)])))


def host_userspace() -> Files:
    """The same for the caller's own libraries."""
    host.require("gcc", "libc6-dev", "libdw-dev", "libibverbs-dev", "libjson-c-dev", "libmnl-dev",
                 "make", "pkg-config", "zlib1g-dev")
    return files.under(layout.HOST_OVERLAY, _userspace(
        f"host-{host.version('libibverbs-dev')}",
        lambda work, directory: [*host.admin_environment(), *_install(work, directory)]))


def programs(tree: Tree, directory: str) -> Files:
    """What the Makefile in a folder of the checkout builds. A foreign tree goes without."""
    if isinstance(tree, ForeignTree):
        return {}

    def make(work: Path) -> Command:
        return tree.command(["make", JOBS, "-C", inside(work / "src" / directory),
                             f"O={inside(work)}/out"])

    return files.under(layout.PROGRAMS, product(
        f"programs-{Path(directory).name}-{tree.name}", files.sources(directory, *PROVIDER_SOURCES),
        make, lambda work: files.read_folder(work / "out")))


def driver(kernel: Kernel, name: str) -> Files:
    """What a guest needs to use a driver from its tree. rxe comes with Debian."""
    return {**module(kernel), **userspace(kernel.tree)} if name == "rivet" else {}
