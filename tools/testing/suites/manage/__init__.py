# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Statistics, netlink, the management agents and the tool."""
