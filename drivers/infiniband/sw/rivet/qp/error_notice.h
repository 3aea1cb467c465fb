/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The notice that tells a responder about an injected remote error.
 *
 * A real remote error stops both QPs, so an injected one must stop the responder too. The
 * requester sends a SEND Last packet with no SEND First before it, which any adapter refuses
 * as an invalid request. A rivet responder also reads the payload, and raises the event that
 * matches the requester's completion status.
 */
#ifndef RIVET_NOTICE_H
#define RIVET_NOTICE_H

#include "qp/segment.h"

struct rivet_notice {
	char mark[7];
	u8 status;		/* enum ib_wc_status */
};

static inline struct rivet_notice rivet_notice_of(enum ib_wc_status status)
{
	return (struct rivet_notice){ .mark = "rivet!", .status = status };
}

/* Turns @seg, whose addresses the caller has filled in, into a notice. */
static inline void rivet_notice_put(struct rivet_segment *seg, struct rivet_span *span,
				    const struct rivet_notice *notice)
{
	*span = rivet_linear_span(notice, sizeof(*notice));
	seg->op = &rivet_opcodes[IB_WR_SEND];
	seg->first = false;
	seg->last = true;
	seg->ack_req = true;
	seg->may_overtake = true;
	seg->data = span;
	seg->length = sizeof(*notice);
}

/* Returns the status that the notice in @seg carries, or IB_WC_SUCCESS if @seg is no notice. */
static inline enum ib_wc_status rivet_notice_get(const struct rivet_segment *seg)
{
	const struct rivet_notice expected = rivet_notice_of(IB_WC_SUCCESS);
	struct rivet_cursor payload = { .span = seg->data };
	struct rivet_notice notice;

	if (seg->op->action != RIVET_SEND || seg->first || seg->length != sizeof(notice))
		return IB_WC_SUCCESS;
	rivet_gather(&notice, &payload, sizeof(notice));
	if (memcmp(notice.mark, expected.mark, sizeof(expected.mark)) ||
	    notice.status < IB_WC_REM_INV_REQ_ERR || notice.status > IB_WC_REM_OP_ERR)
		return IB_WC_SUCCESS;
	return notice.status;
}

#endif
