# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The rings and the ABI, tested by the programs of tools/testing/c."""
