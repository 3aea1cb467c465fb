# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Fixtures that the test suites share."""
