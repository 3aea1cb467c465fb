# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Installing in a clean guest that has never seen the checkout.

The guest keeps its disk from one boot to the next. It has no network, so all
that it will install from Debian is downloaded beforehand. An emulated compiler
would take half an hour for each module, so each step that compiles is rehearsed
in a copy of the system, which leaves the objects in a compiler cache.
"""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from harness import build, files, initramfs, kernels
from harness.cache import folder, locked
from harness.trees import BOOTING, GUEST, TRIXIE, Tree, inside
from host import guest

CLEAN = Tree("clean", "trixie", TRIXIE.extra_suites,
             (*GUEST, *BOOTING, "ccache", "dkms", "git", "ibverbs-utils"))
SOURCES = ("CHANGELOG.md", "CONTRIBUTING.md", "COPYING", "Documentation", "Kbuild", "LICENSES",
           "Makefile", "README.md", "compat", "debian", "drivers", "include", "providers",
           "rpm", "tools/package-source", "tools/rivet")
PACKAGES = ("rivet-dkms", "rivet-provider", "rivet-tools")
PATH = "/usr/lib/ccache:/usr/sbin:/usr/bin"
APT = f"DEBIAN_FRONTEND=noninteractive apt-get -y --no-install-recommends -o DPkg::Path={PATH}"

# Reading every header again would take an emulated CPU a quarter of a minute for each object.
SLOPPINESS = ("file_stat_matches,file_stat_matches_ctime,include_file_ctime,include_file_mtime,"
              "locale")

# An emulated depmod would take minutes to read all that Debian ships.
KEPT_MODULES = (*initramfs.MODULES, *initramfs.NINE_P_MODULES, *initramfs.DISK_MODULES,
                "udp_tunnel", "ip6_udp_tunnel")
SLIM_DOWN = f"""
for release in $(ls /lib/modules); do
    for name in {' '.join(KEPT_MODULES)}; do
        modprobe -qS "$release" --show-depends "$name" || true
    done | awk '$1 == "insmod" {{ print $2 }}' > /tmp/kept
    find "/lib/modules/$release/kernel" -type f | grep -vxFf /tmp/kept | xargs rm
    depmod "$release"
done
"""

USE = """
ip link add net0 up type dummy
ip address add 192.0.2.1/24 dev net0
test ! -e /sys/module/rivet
rdma link add rivet0 type rivet netdev net0
rivet doctor
read -r device _ _ gid < <(rivet up net0 | tail -n 1)
""" + guest.PINGPONG + """
rivet down
rmmod rivet
ip link delete net0
"""

# It prints what is left, but for the harness's own, between the marks.
LEFTOVERS = """
ip link add net0 type dummy
rdma link add rivet0 type rivet netdev net0 2>&1 | grep 'Invalid argument'
echo '<left>'
find /etc /usr /var -name '*rivet*' ! -path /etc/dpkg/dpkg.cfg.d/rivet
grep -lw rivet /lib/modules/*/modules.* || true
echo '</left>'
"""


class InCleanGuest(guest.Case):
    time_limit = 5400
    script_seconds = 2400

    def setUp(self) -> None:
        self.enterContext(locked("scratch-tree"))
        for series in ("6.12", kernels.DEFAULT):
            kernels.stock(series, CLEAN)
        self.system = CLEAN.copy("scratch")
        self.addCleanup(self.system.remove)
        self.first = kernels.stock("6.12", self.system)
        self.second = kernels.stock(kernels.DEFAULT, self.system)
        self.objects = folder("ccache")
        self.prepare(f"""
            {SLIM_DOWN}
            printf '%s\\n' cache_dir={inside(self.objects)} max_size=500M stats=false \\
                sloppiness={SLOPPINESS} > /etc/ccache.conf""")

        TRIXIE.require("e2fsprogs")
        self.disk = Path(self.enterContext(tempfile.TemporaryDirectory(dir=folder("runs"))), "disk")
        self.succeed(TRIXIE.command(["mkfs.ext4", "-q", inside(self.disk), "2G"]))

    def prepare(self, script: str) -> None:
        self.succeed(self.system.as_root(["sh", "-ec", script]))

    def begin_rehearsal(self) -> None:
        self.stand_in = self.system.copy("stand-in")
        self.addCleanup(self.stand_in.remove)

    def boot(self, kernel: kernels.Kernel, compiling: str, rest: str) -> str:
        self.succeed(self.stand_in.as_root(["eatmydata", "bash", "-ec", compiling]))
        return self.in_guest(kernel, f"{compiling}\n{rest}",
                             shares={inside(self.objects): self.objects})

    def build_packages(self, version: str) -> str:
        """Puts them in the system's /srv, and returns a pattern for them."""
        TRIXIE.require("build-essential", "debhelper", "dh-dkms", "lintian")
        with build.workspace(f"deb-{version}", files.sources(*SOURCES)) as work:
            source = inside(work / "src")
            self.succeed(TRIXIE.command(["make", "-C", source, "deb", f"VERSION={version}"]))
            self.succeed(TRIXIE.command(["lintian", "--allow-root", "--fail-on=error,warning",
                                         source / f"build/deb/rivet_{version}_amd64.changes"]))
            self.assertEqual(sorted(path.name.partition("_")[0]
                                    for path in work.glob("src/build/deb/*.deb")), [*PACKAGES])
            self.prepare(f"cp {source}/build/deb/*.deb /srv")
        return f"/srv/*_{version}_*.deb"

    def test_packages_from_installation_to_purge(self) -> None:
        old, new = (self.build_packages(version) for version in ("0.1", "0.2"))
        first, second = (f"linux-headers-{it.release}" for it in (self.first, self.second))
        self.prepare(f"{APT} remove {second}; {APT} install --download-only {second} {old}")
        self.begin_rehearsal()

        self.assert_pingpong(self.boot(self.first, f"{APT} install {old}", USE))
        self.boot(self.first, f"{APT} install {second} {first}-", "")
        self.assert_pingpong(self.in_guest(self.second, USE))

        output = self.boot(self.second, f"{APT} install {new}", f"""
            echo "<status>$(dkms status)</status>"
            {USE}
            {APT} purge {' '.join(PACKAGES)}
            {LEFTOVERS}""")
        self.assertIn(f"<status>rivet/0.2, {self.second.release}, x86_64: installed</status>",
                      output)
        self.assert_pingpong(output)
        self.assertIn("<left>\n</left>", output)

    def test_make_install_from_a_clone_and_make_uninstall(self) -> None:
        self.system.require("build-essential", "libdw-dev", "libibverbs-dev", "libjson-c-dev",
                            "libmnl-dev",
                            "pkg-config")
        with build.workspace("origin", files.sources(".gitignore", *SOURCES)) as work:
            shutil.rmtree(work / "src/.git", ignore_errors=True)
            self.prepare(f"""
                cp -r {inside(work)}/src /srv/origin; cd /srv/origin; git init -q; git add .
                git -c user.name=test -c user.email=test@localhost commit -qm all""")
        clone = "git clone -q file:///srv/origin /root/source"
        self.begin_rehearsal()

        output = self.boot(self.second, f"""
            {clone}
            PATH={PATH} make -j2 -C /root/source install KDIR={self.second.kdir}""", f"""
            test -z "$(git -C /root/source status --porcelain)"
            rm -r /root/source
            {USE}
            dpkg --purge libibverbs-dev
            {clone}
            make -C /root/source uninstall
            {LEFTOVERS}""")
        self.assert_pingpong(output)
        self.assertIn("<left>\n</left>", output)
