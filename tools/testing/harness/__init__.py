# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Builds rivet and runs it in QEMU guests. See Documentation/testing.md."""
