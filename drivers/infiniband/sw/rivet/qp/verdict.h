/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A verdict: the responder's answer to a segment. */
#ifndef RIVET_VERDICT_H
#define RIVET_VERDICT_H

#include <linux/types.h>

enum rivet_verdict {
	RIVET_DONE,
	RIVET_DROPPED,		/* no answer comes */
	RIVET_NOT_READY,	/* no receive is posted */
	RIVET_BAD_SEQUENCE,
	RIVET_NAK_INVALID,
	RIVET_NAK_ACCESS,
	RIVET_NAK_OPERATION,
	RIVET_PAGE_FAULT,		/* a page is on its way, and nothing has happened yet */

	/* Only a transport says these, and they are never judged. */
	RIVET_PENDING,		/* it has gone, and the verdict comes later */
	RIVET_BLOCKED,		/* it cannot go now; the QP will be kicked */
	RIVET_VERDICTS,
};

extern const char *const rivet_verdict_names[RIVET_VERDICTS];

static inline bool rivet_verdict_is_fatal(enum rivet_verdict verdict)
{
	return verdict >= RIVET_NAK_INVALID && verdict <= RIVET_NAK_OPERATION;
}

#endif
