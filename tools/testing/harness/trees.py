# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Debian trees: the guests' root file systems, and the place where builds run."""

from __future__ import annotations

import functools
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from . import host
from .cache import CACHE, folder, locked, read_stamp, write_stamp
from .process import Command, capture, step

# A guest's own workings.
GUEST = ("busybox-static", "iproute2", "kmod", "mount", "procps", "python3")
# Kernel images insist on an initramfs tool. This is the smallest and quickest.
BOOTING = ("tiny-initramfs",)
COMPILERS = ("gcc", "gcc-multilib", "libdw-dev", "libibverbs-dev", "libibumad-dev",
             "libjson-c-dev", "libmnl-dev", "librdmacm-dev", "make", "pkg-config")
TESTED = ("ibverbs-providers", "ibverbs-utils", "perftest", "python3-pyverbs", "rdmacm-utils",
          "strace")

# The package that has the same files in an older suite.
_OTHER_NAMES = {("bookworm", "promtool"): "prometheus"}

CACHE_MOUNT = Path("/cache")

_ENTER = """
set -e
tree=$1 cache=$2
shift 2
mount --rbind "$cache" "$tree/cache"
mount --rbind /dev "$tree/dev"
mount -t proc proc "$tree/proc"
# Private, because make names files there by process id, and those repeat here.
mount -t tmpfs tmp "$tree/tmp"
exec chroot "$@"
"""

_CONFIGURE = r"""
set -e
cd "$1"
mkdir -p cache
chmod 755 .
printf '#!/bin/sh\nexit 101\n' > usr/sbin/policy-rc.d
chmod 755 usr/sbin/policy-rc.d
printf 'path-exclude=/usr/share/%s/*\n' man locale > etc/dpkg/dpkg.cfg.d/rivet
mirror=$(awk '$1 == "deb" { print $2; exit }' etc/apt/sources.list)
shift
for suite; do
    echo "deb $mirror $suite main" >> etc/apt/sources.list
    # A backported kernel needs the backported linux-base.
    printf 'Package: linux-base\nPin: release n=%s\nPin-Priority: 500\n' "$suite" \
        > "etc/apt/preferences.d/$suite"
done
"""


def inside(path: Path) -> Path:
    """The name of a file of the cache for a command that runs in a tree."""
    return CACHE_MOUNT / path.relative_to(CACHE)


@dataclass(frozen=True)
class Tree:
    name: str
    suite: str
    extra_suites: tuple[str, ...] = ()
    base: tuple[str, ...] = (*GUEST, *BOOTING, *COMPILERS, *TESTED)
    other_architectures: tuple[str, ...] = ()

    @property
    def path(self) -> Path:
        return CACHE / "trees" / self.name

    def _stamp(self, kind: str) -> Path:
        return folder("trees") / f"{self.name}.{kind}"

    def packages(self) -> set[str]:
        """What require() has installed so far."""
        return set(read_stamp(self._stamp("packages")).split())

    def require(self, *packages: str) -> None:
        """Make the tree if there is none, and add the packages that it lacks."""
        wanted = {*self.base, *packages}
        if wanted <= self.packages():
            return
        with locked(f"tree-{self.name}"):
            missing = sorted(wanted - self.packages())
            if not missing:
                return
            self._install(missing)
            write_stamp(self._stamp("packages"), "\n".join(sorted(wanted | self.packages())))

    def _install(self, packages: list[str]) -> None:
        self._refresh()
        packages = [_OTHER_NAMES.get((self.suite, name), name) for name in packages]
        step(f"installing in the {self.name} tree: {' '.join(packages)}", self.as_root([
            "env", "INITRD=No", "eatmydata", "sh", "-ec",
            'dpkg --configure -a; apt-get install -fy --no-install-recommends "$@"; '
            "apt-get clean", "sh", *packages]))

    def copy(self, name: str) -> Tree:
        """A fresh copy for a test to change. The caller holds a lock on that name."""
        copy = replace(self, name=name)
        copy.remove()
        with locked(f"tree-{self.name}"):
            step(f"copying the {self.name} tree",
                 [*host.as_root(), "cp", "-a", "--reflink=auto", self.path, copy.path])
            for kind in ("packages", "bootstrapped"):
                shutil.copy(self._stamp(kind), copy._stamp(kind))
        return copy

    def remove(self) -> None:
        self._stamp("packages").unlink(missing_ok=True)
        if self.path.exists():
            step(f"removing {self.path}",
                 [*host.as_root(), "rm", "-rf", "--one-file-system", self.path])

    def available(self, prefix: str) -> set[str]:
        """The names, starting with prefix, of the packages that the mirror offers."""
        with locked(f"tree-{self.name}"):
            self._refresh()
            return set(capture(self.command(["apt-cache", "pkgnames", prefix])).stdout.split())

    def command(self, command: Command) -> Command:
        """Wrap a command to run in the tree, making files that belong to the caller."""
        if os.geteuid() == 0:
            return self.as_root(command)
        if _user_namespaces_work(self):
            return self._unprivileged(command)
        return [*host.as_root(), *self._enter([], [f"--userspec={os.getuid()}:{os.getgid()}"]),
                *command]

    def name_for(self, path: Path) -> Path:
        """What command() calls a file of the cache."""
        return inside(path)

    def _enter(self, unshare: list[str], chroot: list[str]) -> Command:
        return ["unshare", *unshare, "--mount", "--pid", "--kill-child", "sh", "-c", _ENTER,
                "sh", self.path, CACHE, *chroot, self.path]

    def as_root(self, command: Command) -> Command:
        return [*host.as_root(), *self._enter([], []), *command]

    def _unprivileged(self, command: Command) -> Command:
        return [*host.admin_environment(), *self._enter(["--map-root-user"], []), *command]

    def _refresh(self) -> None:
        if not self._stamp("bootstrapped").exists() or not self.path.exists():
            self._bootstrap()
        step(f"reading the package lists of {self.name}", self.as_root(["apt-get", "update"]))

    def _bootstrap(self) -> None:
        host.require("debootstrap", "debian-archive-keyring")
        self.remove()
        # Every recent suite uses sid's script, and an older host may lack the alias.
        mirror = os.environ.get("RIVET_MIRROR", "")
        step(f"making a Debian {self.suite} tree in {self.path}", [
            *host.as_root(), "unshare", "--mount", "debootstrap", "--variant=minbase",
            "--include=eatmydata", "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
            self.suite, self.path, mirror, "sid"])
        step(f"configuring the {self.name} tree",
             [*host.as_root(), "sh", "-c", _CONFIGURE, "sh", self.path, *self.extra_suites])
        for architecture in self.other_architectures:
            step(f"adding {architecture}",
                 self.as_root(["dpkg", "--add-architecture", architecture]))
        write_stamp(self._stamp("bootstrapped"), "done")


class ThisMachine(Tree):
    """Stands in for a tree where a build needs the caller's own compiler."""

    def command(self, command: Command) -> Command:
        return [*host.admin_environment(), f"PATH={os.environ['PATH']}:{host.ADMIN_PATH}", *command]

    def name_for(self, path: Path) -> Path:
        return path


@functools.lru_cache(maxsize=None)
def _user_namespaces_work(tree: Tree) -> bool:
    """Where they do, only installing packages needs sudo. Ubuntu restricts them."""
    return capture(tree._unprivileged(["true"])).returncode == 0


BOOKWORM = Tree("bookworm", "bookworm")
TRIXIE = Tree("trixie", "trixie", ("trixie-backports",))
THIS_MACHINE = ThisMachine("host", "")


def linux_source(tree: Tree, series: str, *members: str) -> Path:
    """Debian's kernel source, unpacked in the cache: all of it, or only some members."""
    name = f"linux-source-{series}"
    parent = folder("sources", "-".join(Path(member).name for member in members))
    stamp = parent / f"{name}.unpacked"
    with locked(name):
        if not stamp.exists():
            tree.require(name, "xz-utils")
            shutil.rmtree(parent / name, ignore_errors=True)
            step(f"unpacking {name}", tree.command([
                "tar", "-C", inside(parent), "--no-same-owner", "-xf", f"/usr/src/{name}.tar.xz",
                *(f"{name}/{member}" for member in members)]))
            write_stamp(stamp, "done")
    return parent / name
