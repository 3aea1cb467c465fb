# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Departures of rxe that tests in several files meet, for not_on_rxe()."""

SEND_ERROR = 'reports a local send error as a flush'
RECV_ERROR = 'reports a bad receive as a QP operation error'
RECV_IN_ERR = 'does not see a receive that is posted in ERR'
OLD_COMPLETIONS = 'leaves the completions of a QP in its CQ'
LONG_DATAGRAM = 'drops a datagram beyond the MTU and reports success'
NO_SQE = 'has no SQE state'
