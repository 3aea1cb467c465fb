/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Why a request got no further. Anyone can read these, so they hold no key and
 * no address, nor a distance from which an address would follow.
 */
#ifndef RIVET_WHY_H
#define RIVET_WHY_H

#include <linux/ktime.h>

#include "base/counters.h"

/*
 * The comments say what the detail is. A failed completion has the number in its
 * vendor_err, and Documentation/observing.md lists those, so add only at the end.
 */
enum rivet_reason {
	RIVET_NO_REASON,

	RIVET_PORT_DOWN,
	RIVET_NO_ROUTE,
	RIVET_LINK_MTU,		/* the route's MTU */
	RIVET_NOT_SENT,
	RIVET_NO_QP,		/* the number that was asked for */
	RIVET_QP_STATE,		/* the responder's state */
	RIVET_OTHER_PEER,	/* the QP that the responder is connected to */
	RIVET_BAD_PKEY,
	RIVET_BAD_QKEY,
	RIVET_OVER_MTU,		/* the responder's MTU */
	RIVET_PSN_AHEAD,	/* the PSN that is expected */
	RIVET_PSN_BEHIND,	/* likewise */
	RIVET_NO_RECV,
	RIVET_PAGE_ABSENT,

	/* Only on an InfiniBand fabric. */
	RIVET_NOT_FORWARDED,	/* the LID */
	RIVET_NO_WAY_BACK,	/* the sender's LID */
	RIVET_MISADDRESSED,	/* the LID */
	RIVET_LINK_DOWN,	/* the switch's port */
	RIVET_FILTERED,		/* likewise */
	RIVET_NO_VL,		/* the service level */
	RIVET_BAD_MAD,

	RIVET_OTHER_MTU,	/* the responder's path MTU */
	RIVET_QP_RIGHTS,
	RIVET_NO_READ_DEPTH,
	RIVET_TOO_MANY_READS,	/* the responder's depth */
	RIVET_BAD_FRAMING,
	RIVET_MISALIGNED,
	RIVET_NO_SRQ,		/* the number that was asked for */

	RIVET_BAD_KEY,
	RIVET_BAD_PD,
	RIVET_BAD_RIGHTS,
	RIVET_PAST_END,		/* by how many bytes, from a start inside */
	RIVET_OUTSIDE,
	RIVET_UNMAPPED,
	RIVET_INVALIDATED,
	RIVET_OTHER_QP,
	RIVET_FIXED_KEY,
	RIVET_NOT_INVALIDATED,
	RIVET_BAD_BIND,

	RIVET_RECV_TOO_SHORT,	/* the receive's length */
	RIVET_TOO_LONG,		/* the limit */
	RIVET_ATOMIC_LENGTH,
	RIVET_MALFORMED,
	RIVET_CQ_OVERRUN,
	RIVET_RING_CORRUPT,
	RIVET_MODIFIED,

	/* All that a requester can tell from packets. */
	RIVET_NO_ANSWER,
	RIVET_PEER_REFUSED,
	RIVET_BAD_RESPONSE,

	/* The detail is the rule. */
	RIVET_INJECTED,
	RIVET_INJECTED_DROP,
	RIVET_INJECTED_RNR,
	RIVET_INJECTED_DELAY,

	RIVET_INJECTED_EVENT,
	RIVET_INJECTED_BY_PEER,

	RIVET_UNKNOWN_OPCODE,	/* the opcode in the base transport header */
	RIVET_OVER_PORT_MTU,	/* the requester's port's MTU */
	RIVET_OTHER_SERVICE,
	RIVET_FOREIGN_GID,

	RIVET_REASONS,
};

/* Which memory or queue is at fault, where a reason can hold for several. */
enum rivet_place {
	RIVET_NOWHERE,
	RIVET_IN_REQUEST,
	RIVET_IN_TARGET,	/* the region that the request's rkey names */
	RIVET_IN_RECV,
	RIVET_PLACES,
};

/* It fits a register, so it goes by value. */
struct rivet_why {
	u16 reason;
	u16 place;
	u32 detail;
};

#define RIVET_NO_OPCODE U8_MAX

/**
 * struct rivet_incident - what happened to a request
 * @time: by ktime_get_boottime()
 * @why: the reason
 * @length: the message's, or 0 if that is not known
 * @psn: the segment's
 * @serial: its number in the port's log, or 0
 * @opcode: enum ib_wr_opcode, or RIVET_NO_OPCODE
 * @status: of the completion that reports it; IB_WC_SUCCESS if none does
 * @role: enum rivet_role: whether the request was this QP's or its peer's
 */
struct rivet_incident {
	ktime_t time;
	struct rivet_why why;
	u32 length;
	u32 psn;
	u32 serial;
	u8 opcode;
	u8 status;
	u8 role;
};

/* The names are part of the user interface. */
struct rivet_reason_info {
	const char *name;
	bool has_detail;
	enum rivet_counter drops;	/* counts segments dropped for it */
};

extern const struct rivet_reason_info rivet_reasons[RIVET_REASONS];
extern const char *const rivet_place_names[RIVET_PLACES];

static inline struct rivet_why rivet_why(enum rivet_reason reason, u32 detail)
{
	return (struct rivet_why){ .reason = reason, .detail = detail };
}

static inline bool rivet_reason_is_rnr(enum rivet_reason reason)
{
	return reason == RIVET_NO_RECV || reason == RIVET_INJECTED_RNR;
}

static inline struct rivet_why rivet_why_in(enum rivet_place place,
					    struct rivet_why why)
{
	why.place = place;
	return why;
}

#endif
