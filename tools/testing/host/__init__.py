# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Tests of the commands themselves. They run on the host and start their own guests."""
