# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The RPM packages, built and inspected with Debian's rpm."""

from __future__ import annotations

from harness import build, files
from harness.trees import TRIXIE, inside
from host import guest
from host.test_packages import PACKAGES, SOURCES

# The project has no home page and no key, its licence is the kernel's text, and Debian's rpmlint
# has no distribution's rules or words.
NOT_FAULTS = ("no-url-tag", "no-signature", "no-packager-tag", "no-group-tag", "invalid-license",
              "no-buildroot-tag", "incorrect-fsf-address", "spelling-error .'rdma'")


class Rpm(guest.Case):
    def query(self, package: str, *options: str) -> str:
        return self.succeed(TRIXIE.command([
            "sh", "-c", f'rpm -qp "$@" {self.out}/{package}-0.3-1.*.rpm', "sh", *options]))

    def test_three_packages(self) -> None:
        TRIXIE.require("cpio", "elfutils", "file", "rpm", "rpmlint")
        work = self.enterContext(build.workspace("rpm", files.sources(*SOURCES)))
        self.out = inside(work) / "src/build/rpm"
        self.succeed(TRIXIE.command(["make", "-C", inside(work / "src"), "rpm", "VERSION=0.3"]))
        dkms, provider, tools = PACKAGES

        self.assertRegex(self.query(provider, "--list"),
                         r"(?ms)^/etc/libibverbs.d/rivet.driver$.*/libibverbs/librivet-rdmav34.so$")
        needs = self.query(provider, "--requires")
        for pattern in (r"libibverbs\S* >= 56\n", r"libibverbs\S* < 57\n", r"IBVERBS_PRIVATE_34"):
            self.assertRegex(needs, pattern)
        self.assertNotIn("librivet", self.query(provider, "--provides"))

        listed = self.query(tools, "--list").split()
        for name in ("bin/rivet", "share/man/man8/rivet.8.gz",
                     "share/rivet/provider-source/providers/rivet/Makefile",
                     "share/bash-completion/completions/rivet"):
            self.assertIn(f"/usr/{name}", listed)
        self.assertIn("libjson-c.so", self.query(tools, "--requires"))

        listed = self.query(dkms, "--list").split()
        for path in files.sources("Kbuild", "compat", "drivers", "include"):
            self.assertIn(f"/usr/src/rivet-0.3/{path}", listed)
        self.assertIn("dkms install -m rivet -v 0.3", self.query(dkms, "--scripts"))
        self.assertIn('PACKAGE_VERSION="0.3"', self.succeed(TRIXIE.command([
            "sh", "-c", f"rpm2cpio {self.out}/{dkms}-* | cpio -i --to-stdout '*/dkms.conf'"])))

        (work / "filters.toml").write_text(f"Filters = {list(NOT_FAULTS)}\n")
        self.succeed(TRIXIE.command([
            "sh", "-c", f"rpmlint -c {inside(work)}/filters.toml {self.out}/*.rpm"]))
