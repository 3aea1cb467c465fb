# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`rivet cluster`: hosts, partitions and links."""
