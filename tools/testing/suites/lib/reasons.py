# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The values of vendor_err that tests meet. Documentation/observing.md lists them all."""
QP_STATE = 6
OVER_MTU = 10
UNKNOWN_REGION = 29
PAST_REGION_END = 32
MODIFY_QP = 46
NO_WAY_BACK = 16
GID_OF_OTHER_NAMESPACE = 59
