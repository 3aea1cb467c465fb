# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Installing on a clean system that has never seen the checkout.

Package scripts and compilers run in that system's tree, since DKMS and depmod
are too slow on an emulated CPU. Then a guest boots from it.
"""

from __future__ import annotations

import shutil
from pathlib import Path

from harness import build, files, kernels
from harness.cache import locked
from harness.trees import BOOTING, GUEST, TRIXIE, Tree, inside
from host import guest

CLEAN = Tree("clean", "trixie", TRIXIE.extra_suites,
             (*GUEST, *BOOTING, "dkms", "git", "ibverbs-utils"))
SOURCES = ("COPYING", "Documentation", "Kbuild", "LICENSES", "Makefile", "README.md", "debian",
           "drivers", "include", "providers", "tools/rivet")
PACKAGES = ("rivet-dkms", "rivet-provider", "rivet-tools")

# But for the harness's own.
LEFTOVERS = """
find / -xdev -path /cache -prune -o -name '*rivet*' ! -name 'drivetemp.*' \\
    ! -path /etc/dpkg/dpkg.cfg.d/rivet -print
grep -lw rivet /lib/modules/*/modules.* || true
"""

USE = """
ip link add net0 up type dummy
ip address add 192.0.2.1/24 dev net0
test ! -e /sys/module/rivet
rdma link add rivet0 type rivet netdev net0
rivet doctor
read -r device _ _ gid < <(rivet up net0 | tail -n 1)
""" + guest.PINGPONG


class OnCleanSystem(guest.Case):
    time_limit = 2400

    def setUp(self) -> None:
        self.enterContext(locked("scratch-tree"))
        kernels.stock("6.12", CLEAN)
        self.system = CLEAN.copy("scratch")
        self.addCleanup(self.system.remove)
        self.kernel = kernels.stock("6.12", self.system)

    def as_root(self, script: str) -> str:
        return self.succeed(self.system.as_root(["env", "INITRD=No", "sh", "-ec", script]))

    def test_packages_from_installation_to_purge(self) -> None:
        old, new = (self.build_packages(version) for version in ("0.1", "0.2"))
        self.as_root(f"apt-get install -y --no-install-recommends {old}/*.deb")
        self.assert_pingpong(self.in_guest(self.kernel, USE))

        other = kernels.stock(kernels.DEFAULT, self.system)
        self.assert_pingpong(self.in_guest(other, USE))

        self.as_root(f"apt-get install -y --no-install-recommends {new}/*.deb")
        self.assertEqual(sorted(self.as_root("dkms status").splitlines()),
                         [f"rivet/0.2, {kernel.release}, x86_64: installed"
                          for kernel in (self.kernel, other)])
        self.assert_pingpong(self.in_guest(other, USE))

        self.as_root(f"apt-get purge -y {' '.join(PACKAGES)}")
        self.assert_is_gone(other)

    def assert_is_gone(self, kernel: kernels.Kernel) -> None:
        self.assertEqual(self.as_root(LEFTOVERS), "")
        self.assertIn("Invalid argument", self.in_guest(
            kernel, "ip link add net0 type dummy; ! rdma link add rivet0 type rivet netdev net0"))

    def build_packages(self, version: str) -> Path:
        TRIXIE.require("build-essential", "debhelper", "dh-dkms", "lintian")
        with build.workspace(f"deb-{version}", files.sources(*SOURCES)) as work:
            source = inside(work / "src")
            self.succeed(TRIXIE.command(["make", "-C", source, "deb", f"VERSION={version}"]))
            self.succeed(TRIXIE.command(["lintian", "--allow-root", "--fail-on=error,warning",
                                         source / f"build/deb/rivet_{version}_amd64.changes"]))
            self.assertEqual(sorted(path.name.partition("_")[0]
                                    for path in work.glob("src/build/deb/*.deb")), [*PACKAGES])
        return source / "build/deb"

    def test_make_install_from_a_clone_and_make_uninstall(self) -> None:
        self.system.require("build-essential", "libibverbs-dev", "libjson-c-dev", "libmnl-dev",
                            "pkg-config")
        with build.workspace("origin", files.sources(".gitignore", *SOURCES)) as work:
            shutil.rmtree(work / "src/.git", ignore_errors=True)
            git = "git -c user.name=test -c user.email=test@localhost -c safe.directory='*'"
            self.succeed(self.system.command(["sh", "-ec", f"""
                cd {inside(work)}/src; git init -q; git add .; {git} commit -qm all"""]))
            clone = f"{git} clone -q file://{inside(work)}/src /root/source"
            self.as_root(f"""
                {clone}
                make {kernels.JOBS} -C /root/source install KDIR={self.kernel.kdir}
                test -z "$(git -C /root/source status --porcelain)"
                rm -r /root/source""")
        self.assert_pingpong(self.in_guest(self.kernel, USE))

        self.as_root("apt-get purge -y libibverbs-dev")
        self.as_root(f"{clone}; make -C /root/source uninstall; rm -r /root/source")
        self.assert_is_gone(self.kernel)
