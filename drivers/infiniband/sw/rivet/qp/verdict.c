// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The names of the verdicts, as tracepoints show them. */
#include "qp/verdict.h"

const char *const rivet_verdict_names[RIVET_VERDICTS] = {
	[RIVET_DONE]		= "done",
	[RIVET_DROPPED]		= "dropped",
	[RIVET_NOT_READY]	= "not_ready",
	[RIVET_BAD_SEQUENCE]	= "bad_sequence",
	[RIVET_NAK_INVALID]	= "nak_invalid",
	[RIVET_NAK_ACCESS]	= "nak_access",
	[RIVET_NAK_OPERATION]	= "nak_operation",
	[RIVET_PAGE_FAULT]	= "faulting",
	[RIVET_PENDING]		= "pending",
	[RIVET_BLOCKED]		= "blocked",
};
