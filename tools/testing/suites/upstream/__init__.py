# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""rdma-core's own tests."""
