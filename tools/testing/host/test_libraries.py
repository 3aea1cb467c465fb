# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Programs with a libibverbs other than the system's: a conda environment's, or a static one."""

from __future__ import annotations

import json
import re
import shutil
from pathlib import Path
from typing import Any

from harness import build, conda, files, kernels
from harness.cache import CHECKOUT
from harness.files import File, Files
from harness.trees import inside
from host import guest

PROGRAMS = Path("/srv/programs")


def checks(text: str) -> dict[str, Any]:
    return {check["check"]: check for check in json.loads(text)}


class Case(guest.Case):
    time_limit = 1200

    def setUp(self) -> None:
        self.kernel = kernels.get(kernels.DEFAULT)

    def look(self, script: str, payload: Files,
             shares: dict[Path, Path] | None = None) -> dict[str, str]:
        return guest.sections(self.in_guest(self.kernel, f"""
            {guest.LOAD}
            rivet up
            doctor() {{ echo "@$1"; shift; rivet doctor --json "$@" 2> /dev/null || true; }}
            {script}""", {**build.driver(self.kernel, "rivet"), **payload}, shares))


class Conda(Case):
    def test_the_command_that_the_doctor_prints_cures_the_program(self) -> None:
        if not shutil.which("micromamba"):
            self.skipTest("conda-forge's rdma-core needs micromamba")
        prefix = conda.install("rdma-core", "59")
        there = inside(prefix)
        program, shares = f"{there}/bin/ibv_devinfo", {there: prefix}
        script = {PROGRAMS / "a script": File(b"#!/usr/bin/env -S A=b ibv_devinfo\n", 0o100755)}
        said = self.look(f"""
            doctor program {program}
            doctor system ibv_devinfo
            PATH={there}/bin:$PATH doctor script '{PROGRAMS}/a script'
            doctor python python3
            CONDA_PREFIX={there} doctor conda
            CONDA_PREFIX=/srv doctor empty
            echo @text; ! rivet doctor {program} 2> /dev/null
            echo @absent; ! rivet doctor ./absent 2>&1
            echo @data; ! rivet doctor /etc/passwd 2>&1""", script, shares)

        sick = checks(said["program"])
        self.assertIn(f"loads {there}/lib/libibverbs.so.1.", sick["libibverbs"]["detail"])
        self.assertEqual((sick["provider"]["status"], sick["open"]["status"]), ("fail", "fail"))
        self.assertIn("holds no librivet-rdmav59.so", sick["provider"]["detail"])
        command = sick["provider"]["command"]
        self.assertIn(f":\n    {command}\n", said["text"])
        self.assertEqual(checks(said["script"])["provider"], sick["provider"])
        for name in ("system", "python", "empty"):
            self.assertEqual({it["status"] for it in checks(said[name]).values()}, {"ok"}, name)
        self.assertIn("would find /usr/lib/", checks(said["python"])["libibverbs"]["detail"])
        warning = checks(said["conda"])["conda"]
        self.assertEqual((warning["status"], warning["command"]), ("warn", command))
        self.assertIn("there is no program ./absent", said["absent"])
        self.assertIn("neither a program nor a script", said["data"])

        said = self.look(f"""
            doctor program {program}
            CONDA_PREFIX={there} doctor conda
            echo @devinfo; {program}""", self.carry_out(command), shares)
        for name in ("program", "conda"):
            self.assertEqual({it["status"] for it in checks(said[name]).values()}, {"ok"}, name)
        self.assertIn("PORT_ACTIVE", said["devinfo"])

    def carry_out(self, command: str) -> Files:
        """Runs it in the tree, on the source that the tool installs. Returns what it installs."""
        installed = {path.relative_to("/usr/share"): file for path, file in
                     build.userspace(self.kernel.tree).items() if "share" in path.parts}
        with build.workspace("doctor", installed) as work:
            shutil.rmtree(work / "dest", ignore_errors=True)
            self.succeed(self.kernel.tree.command(["sh", "-ec", f"""
                mount --bind {inside(work)}/src /usr/share
                export DESTDIR={inside(work)}/dest
                {command}"""]))
            return files.under(Path("/"), files.read_folder(work / "dest"))


class Static(Case):
    def link(self) -> Files:
        """By the manual's recipe, and for comparison without rivet's archive."""
        page = (CHECKOUT / "Documentation/installing.md").read_text()
        recipe, = re.findall(r"(?m)^cc -static .*", page)
        own = "-g tools/examples/mistakes.c tools/examples/loopback.c tools/examples/peer.c"
        recipe = recipe.replace("app.c", own).replace("librivet", "librivet librdmacm")
        sources = files.sources("Makefile", "tools/examples", "tools/rivet",
                                *build.PROVIDER_SOURCES)
        with build.workspace("static", sources) as work:
            dest = inside(work) / "dest"
            self.succeed(self.kernel.tree.command(["sh", "-ec", f"""
                cd {inside(work)}/src; rm -rf {dest}
                make install-static DESTDIR={dest} KDIR=/nowhere
                lib=$(echo {dest}/usr/lib/*)
                export PKG_CONFIG_PATH=$lib/pkgconfig LIBRARY_PATH=$lib
                {recipe.replace("-o app", "-o ../with")}
                {recipe.replace("-o app", "-o ../without").replace("librivet", "libibverbs")}
                make uninstall DESTDIR={dest}
                test -z "$(find {dest} -type f)" """]))
            return {PROGRAMS / name: files.read(work / name) for name in ("with", "without")}

    def test_the_archive_serves_a_static_program_and_rivet_run_sees_it(self) -> None:
        said = self.look(f"""
            doctor with {PROGRAMS}/with
            doctor without {PROGRAMS}/without
            rm /usr/lib/*/libibverbs/librivet-*
            echo @sound; rivet run -- {PROGRAMS}/with missing-attribute --fixed 2>&1
            echo @wrong; ! rivet run -- {PROGRAMS}/with missing-attribute 2>&1
            echo @bare; ! {PROGRAMS}/without missing-attribute --fixed 2>&1""", self.link())
        self.assertEqual({it["status"] for it in checks(said["with"]).values()}, {"ok"})
        self.assertIn("make install-static", checks(said["without"])["provider"]["fix"])
        self.assertNotIn("error:", said["sound"])
        self.assertRegex(said["wrong"], r"(?s)error: missing-attribute.* at .*mistakes\.c:\d+")
        self.assertIn("device", said["bare"])
