# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""RoCEv2 packets: the protocol, bad networks, netdevs, namespaces and rxe."""
