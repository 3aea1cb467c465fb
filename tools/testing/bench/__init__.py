# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The benchmarks and the demo. They run in a guest, started by harness.benchrun."""
