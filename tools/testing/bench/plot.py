# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The gnuplot script that draws latency and bandwidth over message size."""

from __future__ import annotations

from .report import Report
from .table import DRIVERS, MESSAGE_SIZES, size_name

# Told apart by their marks too, and by readers who cannot tell red from green.
STYLES = dict(zip(DRIVERS, ("lc rgb '#0072b2' pt 7", "lc rgb '#d55e00' pt 5",
                            "lc rgb '#009e73' pt 9")))
PANELS = {"lat": "ib_send_lat (µs): lower is better",
          "bw": "ib_write_bw (MiB/s): higher is better"}


def _panel(report: Report, kind: str) -> list[str]:
    curves = {driver: points for driver in DRIVERS
              if (points := [f"{size} {value}" for size in MESSAGE_SIZES
                             if (value := report.median(f"{kind} {size}", driver))])}
    if not curves:
        return []
    return [*(line for driver, points in curves.items()
              for line in (f"${kind}_{driver} << end", *points, "end")),
            f"set title '{PANELS[kind]}'",
            "plot " + ", ".join(f"${kind}_{driver} with linespoints lw 2 ps 0.6 {STYLES[driver]} "
                                f"title '{driver}'" for driver in curves)]


def script(report: Report) -> str:
    """Writes an SVG to standard output. Empty if the run has no such figures."""
    panels = [line for kind in PANELS for line in _panel(report, kind)]
    ticks = ", ".join(f"'{size_name(size)}' {size}" for size in MESSAGE_SIZES)
    return "\n".join((
        "set encoding utf8",
        "set terminal svg size 960,380 dynamic noenhanced font 'sans-serif,13' background 'white'",
        f"set multiplot layout 1,2 title 'Both ends on one host. {report.setting()}, in a guest'",
        "set logscale xy", "set grid", "set key top left reverse Left",
        f"set xrange [{MESSAGE_SIZES[0] / 1.5}:{MESSAGE_SIZES[-1] * 1.5}]",
        f"set xtics ({ticks}) font ',10'", "set xlabel 'message size'", "set format y '%.10g'",
        *panels, "unset multiplot", "")) if panels else ""
