# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""InfiniBand adapters and their switch."""
