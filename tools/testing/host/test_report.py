# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`make bench` draws the right conclusions from given samples."""

from __future__ import annotations

import json
import unittest
from typing import Any

from bench import plot
from bench.report import Report
from bench.table import Samples

RATE = "64 B rate, times rxe"


def verdicts(samples: Samples) -> dict[str, Any]:
    written = json.loads(json.dumps(Report("7.3", 2, 3, samples).json()))
    return {target["title"]: target["columns"]["rivet"] for target in written["targets"]}


class Verdicts(unittest.TestCase):
    def test_medians_decide(self) -> None:
        self.assertEqual(verdicts({"rate": {"rivet": [1, 30, 41], "rxe": [2, 2, 90]}}),
                         {RATE: {"value": 15, "met": True}})
        self.assertEqual(verdicts({"rate": {"rivet": [1, 29, 900], "rxe": [2]}}),
                         {RATE: {"value": 14.5, "met": False}})

    def test_upper_bound(self) -> None:
        for size, met in ((2048, True), (2049, False)):
            self.assertEqual(verdicts({"bytes": {"rivet": [size]}})["idle QP, bytes"]["met"], met)

    def test_nothing_is_judged_without_its_rival(self) -> None:
        self.assertEqual(verdicts({"rate": {"rivet": [1]}}), {})

    def test_either_rival_settles_the_wire(self) -> None:
        for rxe, tcp, expected in ((25, 200, [True, None]), (50, 100, [None, True]),
                                   (25, 100, [True, True]), (50, 200, [False, False])):
            judged = verdicts({"veth write": {"rivet": [100], "rxe": [rxe]},
                               "veth tcp": {"kernel": [tcp]}})
            self.assertEqual([it["met"] for it in judged.values()], expected)

    def test_polling_on_one_host_cpu_is_judged_against_the_default_mode(self) -> None:
        for poll, met in ((20, True), (21, False)):
            report = Report("7.3", 2, 1, {"confined": {"rivet": [10], "poll": [poll]}})
            self.assertEqual([target["columns"] for target in report.json()["targets"]],
                             [{"poll": {"value": poll / 10, "met": met}}])

    def test_text_shows_a_miss_and_a_lost_sample(self) -> None:
        text = Report("7.3", 2, 3, {"rate": {"rivet": [3, 5], "rxe": [1, 2, 4]}}).text()
        self.assertRegex(text, r"64 B \(M/s\) +4 \[3\.\.5\] of 2 +2 \[1\.\.4\]\n")
        self.assertRegex(text, rf"{RATE} +>= 15 +2 MISSED +-$")


class Plot(unittest.TestCase):
    def test_each_driver_gets_its_own_medians(self) -> None:
        script = plot.script(Report("7.3", 2, 3, {"bw 64": {"rivet": [7, 8, 90], "siw": [2]},
                                                  "bw 256": {"rivet": [30]}}))
        self.assertIn("$bw_rivet << end\n64 8\n256 30\nend\n$bw_siw << end\n64 2\nend\n", script)
        self.assertRegex(script, r"plot \$bw_rivet .* title 'rivet', \$bw_siw .* title 'siw'\n")
        self.assertNotIn("ib_send_lat", script)

    def test_no_plot_without_sizes(self) -> None:
        self.assertEqual(plot.script(Report("7.3", 2, 3, {"bw": {"rivet": [1]}})), "")
