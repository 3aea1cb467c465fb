# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The distribution's own RDMA programs, unmodified."""
