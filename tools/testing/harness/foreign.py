# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Guests of another architecture. The host runs none of their code."""

from __future__ import annotations

from dataclasses import dataclass

from .process import step
from .trees import GUEST, TESTED, Tree, inside

# Installed, such a kernel's headers would bring a compiler that runs on its architecture.
_UNPACK_KERNEL = r"""
package=$1 release=${1#linux-*-} release=${release%:*}
apt-get install -y "linux-headers-${release%-arm64*}-common" "linux-kbuild-${release%-arm64*}"
cd /tmp
apt-get download "$package"
dpkg-deb --extract ./*.deb /
depmod "$release"
"""


class CrossTree(Tree):
    def _install(self, packages: list[str]) -> None:
        kernels = [name for name in packages if name.startswith("linux-")]
        super()._install([name for name in packages if name not in kernels])
        for name in kernels:
            step(f"unpacking {name}", self.as_root(["sh", "-ec", _UNPACK_KERNEL, "sh", name]))


# A tree of its own, because the cross compilers conflict with gcc-multilib.
CROSS = CrossTree("cross", "trixie", other_architectures=("arm64", "i386"),
                  base=("gcc-aarch64-linux-gnu", "gcc-i686-linux-gnu", "kmod", "make",
                        "mmdebstrap", "pkgconf", "python3"))

_LIBRARIES = ("libc6-dev", "libdw-dev", "libibverbs-dev", "libjson-c-dev", "libmnl-dev", "pkgconf")
_ESSENTIALS = ("base-files", "base-passwd", "bash", "coreutils", "dash", "grep", "util-linux")

# Packages are only unpacked, so this does what matters of their scripts.
_UNPACK = r"""
architecture=$1 suite=$2 root=$3 packages=$4
mmdebstrap --mode=root --variant=extract --skip=check/qemu --architectures="$architecture" \
    --include="$packages" "$suite" "$root" /etc/apt/sources.list
cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
python3 -m compileall -qq -j0 -s "$root" -p / "$root"/usr/lib/python3*
"""


@dataclass(frozen=True)
class ForeignTree(Tree):
    """Its name is Debian's for the architecture."""

    triplet: str = ""

    def ready(self) -> ForeignTree:
        self.require()
        return self

    def cross_settings(self) -> tuple[str, ...]:
        """What builds a program for it in the CROSS tree."""
        CROSS.require(*(f"{name}:{self.name}" for name in _LIBRARIES))
        return f"CC={self.triplet}-gcc", f"PKG_CONFIG={self._multiarch()}-pkg-config"

    def _multiarch(self) -> str:
        return self.triplet.replace("i686", "i386")

    def _install(self, packages: list[str]) -> None:
        wanted = ",".join(sorted({*self.packages(), *packages}))
        CROSS.require()
        self.remove()
        step(f"unpacking Debian {self.suite} for {self.name} in {self.path}", CROSS.as_root(
            ["sh", "-ec", _UNPACK, "sh", self.name, self.suite, inside(self.path), wanted]))


_BASE = (*_ESSENTIALS, *GUEST, *TESTED, "e2fsprogs", "libdw1t64", "libjson-c5")
ARM64 = ForeignTree("arm64", "trixie", base=_BASE, triplet="aarch64-linux-gnu")
I386 = ForeignTree("i386", "trixie", base=_BASE, triplet="i686-linux-gnu")
