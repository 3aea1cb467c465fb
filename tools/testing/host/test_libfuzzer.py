# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""libFuzzer runs the module's own parsers and ring code as programs, under the sanitizers."""

from __future__ import annotations

import os
import re

from harness import build, files, kernels
from harness.trees import TRIXIE, inside
from host import guest

SOAK_SECONDS = int(os.environ.get("RIVET_TEST_SECONDS", 0))
SHORT_RUNS = 2000000


class Fuzzers(guest.Case):
    time_limit = 900 + SOAK_SECONDS

    def fuzz(self, name: str, least_coverage: int, short_runs: int = SHORT_RUNS,
             options: tuple[str, ...] = ()) -> None:
        TRIXIE.require("clang", "libclang-rt-dev")
        kernel = kernels.get("6.12")
        sources = {**files.sources("compat", "drivers", "include", "tools/testing/fuzz"),
                   **build.probes(kernel)}
        with build.built(f"fuzz-{name}", sources, lambda work: TRIXIE.command([
                "make", "-s", "-C", inside(work / "src/tools/testing/fuzz"), f"KDIR={kernel.kdir}",
                f"O={inside(work)}/out", f"{inside(work)}/out/{name}"])) as work:
            output = self.succeed(TRIXIE.command([
                inside(work / "out" / name), f"-seed={os.environ.get('RIVET_TEST_SEED', 1)}",
                f"-max_total_time={SOAK_SECONDS}" if SOAK_SECONDS else f"-runs={short_runs}",
                "-max_len=512", "-timeout=60", *options, f"-artifact_prefix={inside(work)}/"]))
        (runs, coverage), = re.findall(r"^#(\d+)\s+DONE +cov: (\d+)", output, re.MULTILINE)
        self.assertGreaterEqual(int(coverage), least_coverage)
        print(f"figures: {runs} inputs reached {coverage} edges")

    def test_packets(self) -> None:
        self.fuzz("packet", 100)

    def test_mads(self) -> None:
        self.fuzz("mad", 70)

    def test_switch(self) -> None:
        self.fuzz("switch", 200, SHORT_RUNS // 10, ("-len_control=0",))

    def test_rings(self) -> None:
        self.fuzz("ring", 90)
