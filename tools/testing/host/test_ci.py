# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The action, and the script that does its work."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
import textwrap
from pathlib import Path

from harness import build, conda, files, kernels
from harness.cache import CHECKOUT
from harness.shell import caller_environment
from harness.trees import inside
from host import guest

ACTION = (CHECKOUT / "action.yml").read_text()
SOURCE, HOME = Path("/srv/rivet"), Path("/srv/runner")
SOURCES = ("Makefile", "tools/ci", *build.MODULE_SOURCES, *build.USERSPACE.values())
HOSTILE = "x; touch /tmp/spliced $(touch /tmp/spliced)"

# A job's steps. Each is a shell of its own, which the runner starts as an ordinary user.
STEPS = f"""
set -e
step() {{ echo "@$1"; bash -ec "$2"; }}
export PATH={SOURCE}/tools/ci:/usr/bin RIVET_CI_HOME={HOME}
step prepare 'rivet-ci prepare'
step limit 'ulimit -l'
RIVET_CI_HOSTS='{HOSTILE}' step hosts '! rivet-ci up 2>&1'
RIVET_CI_NAME=rxe0 RIVET_CI_LIKE=e810 RIVET_CI_HOSTS=2 step up 'rivet-ci up 2> /tmp/log ||
    {{ cat /tmp/log; exit 1; }}'
step log 'cat /tmp/log'
step raised 'ulimit -l'
step model 'rivet show rxe0 --json'
step cluster 'sudo rivet cluster exec host2 -- ibv_devices'
export device=rxe0 gid=1
step pingpong "$PINGPONG"
step run 'rivet-ci run sh -c "rping -c -a \\$RIVET_ADDRESS; exit 3" || echo "status $?"'
step summary 'rivet-ci summary'
RIVET_CI_LIKE='{HOSTILE}' step like '! rivet-ci up 2>&1; test ! -e /tmp/spliced'
step down 'rivet-ci down; ls /sys/class/infiniband'
"""


class OnTheRunnersKernel(guest.Case):
    time_limit = script_seconds = 1800

    def rehearse(self, kernel: kernels.Kernel) -> files.Files:
        """An emulated compiler would take half an hour, so the script builds in the tree."""
        uname = f'#!/bin/sh\n[ "$1" = -r ] && echo {kernel.release} || exec /bin/uname "$@"\n'
        sources = {**files.sources(*SOURCES),
                   Path("bin/uname"): files.File(uname.encode(), 0o100755)}
        with build.workspace("ci", sources) as work:
            there = inside(work)
            self.succeed(kernel.tree.command([
                "env", f"PATH={there}/src/bin:/usr/bin", f"RIVET_CI_HOME={there}/home",
                there / "src/tools/ci/rivet-ci", "build"]))
            return files.read_folder(work / "home")

    def test_a_job_on_debians_cloud_kernel(self) -> None:
        kernel = kernels.get(kernels.CLOUD)
        kernel.tree.require("sudo", "zlib1g-dev")
        output = self.in_guest(kernel, f"""
            useradd runner
            echo 'runner ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/runner
            chown -R runner {HOME}
            ulimit -l 64
            export PINGPONG=$(cat /srv/pingpong)
            setpriv --reuid=runner --regid=runner --init-groups bash /srv/steps""", {
            **files.under(SOURCE, files.sources(*SOURCES)),
            **files.under(HOME, self.rehearse(kernel)),
            Path("/srv/steps"): files.File(STEPS.encode()),
            Path("/srv/pingpong"): files.File(guest.PINGPONG.encode())})
        said = guest.sections(output)
        self.assertRegex(said["prepare"],
                         rf"^cache_key=rivet-{re.escape(kernel.release)}-\w{{24}}\n"
                         rf"cache_path={HOME}/builds\n$")
        self.assertIn("the number of hosts must be from 0 to 64", said["hosts"])
        self.assertEqual(said["up"], "device=rxe0\naddress=198.18.0.1\ngid_index=1\n")
        self.assertIn("using the build in", said["log"])
        self.assertEqual((said["limit"], said["raised"]), ("64\n", "unlimited\n"))
        self.assertIn('"e810"', said["model"])
        self.assertEqual(len(said["cluster"].splitlines()), 3, said["cluster"])
        self.assert_pingpong(said["pingpong"])
        self.assertIn("status 3\n", said["run"])
        self.assertRegex(said["summary"], r"^### rivet why\n\n    rxe0 .*\n {8}.*nobody listens")
        self.assertIn(HOSTILE, said["like"])
        self.assertEqual(said["down"], "")


class InAGuest(guest.Case):
    time_limit = 1800

    def test_steps_share_one_guest(self) -> None:
        work = Path(self.enterContext(tempfile.TemporaryDirectory()))

        def step(*arguments: str) -> subprocess.CompletedProcess[str]:
            return subprocess.run(
                [CHECKOUT / "tools/ci/rivet-ci", *arguments], cwd=work, stdin=subprocess.DEVNULL,
                capture_output=True, text=True, env={
                    **caller_environment(), "RIVET_CI_KERNEL": "guest", "RIVET_CI_NAME": "mlx5_0",
                    "RIVET_CI_HOME": str(work / "home")})

        self.assertIn("run 'rivet-ci up' first", step("run", "true").stderr)
        self.addCleanup(step, "down")
        up = step("up")
        self.assertEqual(up.stdout, "device=mlx5_0\naddress=198.18.0.1\ngid_index=1\n", up.stderr)
        (work / "script").write_text(f"device=$RIVET_DEVICE gid=$RIVET_GID_INDEX\n{guest.PINGPONG}")
        self.assert_pingpong(step("run", "bash", "-e", "script").stdout)
        self.assertEqual(step("run", "sh", "-c", "echo WARNING: > /dev/kmsg; exit 4").returncode, 4)
        self.assertIn("    Nothing to report", step("summary").stdout)
        down = step("down")
        self.assertNotEqual(down.returncode, 0)
        self.assertIn("the kernel reported trouble", down.stderr)


class Action(guest.Case):
    def lint(self, workflow: str) -> subprocess.CompletedProcess[str]:
        if not shutil.which("micromamba"):
            self.skipTest("Debian has no actionlint, and conda-forge's needs micromamba")
        actionlint = conda.install("actionlint") / "bin/actionlint"
        with tempfile.TemporaryDirectory() as top:
            Path(top, ".git").mkdir()
            files.write_folder(Path(top), {Path("action.yml"): files.File(ACTION.encode()),
                                           Path(".github/workflows/a.yml"):
                                           files.File(workflow.encode())})
            return subprocess.run([actionlint], cwd=top, capture_output=True, text=True)

    def assert_clean(self, workflow: str) -> None:
        done = self.lint(workflow)
        self.assertEqual((done.returncode, done.stdout + done.stderr), (0, ""))

    def assert_faulted(self, workflow: str) -> None:
        self.assertIn("is not defined", self.lint(workflow).stdout)

    def test_its_steps(self) -> None:
        """actionlint reads the steps of workflows only, so they are given to it as one."""
        head, _, steps = ACTION.partition("  steps:\n")
        inputs = re.findall(r"(?m)^  ([\w-]+):$", head[:head.index("\noutputs:")])
        outputs = re.findall(r"(?m)^    value: (.*)", head)
        workflow = "".join([
            "on:\n  workflow_call:\n    inputs:\n",
            *(f"      {name}: {{type: string}}\n" for name in inputs),
            "jobs:\n  a:\n    runs-on: ubuntu-24.04\n    outputs:\n",
            *(f"      o{number}: {value}\n" for number, value in enumerate(outputs)),
            "    steps:\n", textwrap.indent(steps, "  ")])
        self.assert_clean(workflow)
        self.assert_faulted(workflow.replace("inputs.like", "inputs.x"))

    def test_the_manuals_workflows(self) -> None:
        page = (CHECKOUT / "Documentation/ci.md").read_text()
        workflows = [text.replace("OWNER/rivet@main", "./")
                     for text in re.findall(r"(?ms)^```yaml\n(.*?)^```", page)]
        self.assertTrue(workflows)
        for workflow in workflows:
            self.assert_clean(workflow)
        self.assert_faulted(workflows[0].replace(" name: rxe0", " x: y"))

    def test_no_expression_is_spliced_into_a_script(self) -> None:
        scripts = re.findall(r"(?m)^      run: (.*(?:\n        .*)*)", ACTION)
        self.assertEqual(len(scripts), ACTION.count("shell: bash"))
        self.assertEqual([script for script in scripts if "${{" in script], [])
