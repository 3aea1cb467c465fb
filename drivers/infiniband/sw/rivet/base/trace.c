// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Instantiates the tracepoints that trace.h declares. */
#define CREATE_TRACE_POINTS
#include "base/trace.h"
