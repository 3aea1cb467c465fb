# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The agent: the part of the harness that runs inside a guest."""
