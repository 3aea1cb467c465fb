/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Verdicts: the possible outcomes of one segment. */
#ifndef RIVET_VERDICT_H
#define RIVET_VERDICT_H

#include <linux/types.h>

enum rivet_verdict {
	RIVET_DONE,
	RIVET_DROPPED,		/* neither an ACK nor a NAK is sent */
	RIVET_NOT_READY,	/* RNR NAK: no receive is posted */
	RIVET_BAD_SEQUENCE,
	RIVET_NAK_INVALID,
	RIVET_NAK_ACCESS,
	RIVET_NAK_OPERATION,
	RIVET_PAGE_FAULT,	/* not carried out, because a page must be brought in first */

	/* Only a transport returns these. They are never passed to rivet_judge(). */
	RIVET_PENDING,		/* the segment has been sent, and its verdict comes later */
	RIVET_BLOCKED,		/* the segment cannot be sent now; the QP will be kicked */
	RIVET_VERDICTS,
};

extern const char *const rivet_verdict_names[RIVET_VERDICTS];

static inline bool rivet_verdict_is_fatal(enum rivet_verdict verdict)
{
	return verdict >= RIVET_NAK_INVALID && verdict <= RIVET_NAK_OPERATION;
}

#endif
