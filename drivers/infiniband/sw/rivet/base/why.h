/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The reasons why a request fails, is dropped or has to wait.
 *
 * Any user can read these records. They must therefore hold no key, no address, and no
 * offset from which an address could be worked out.
 */
#ifndef RIVET_WHY_H
#define RIVET_WHY_H

#include <linux/kernel.h>
#include <linux/ktime.h>

#include "base/counters.h"

/*
 * The comment beside a reason says what the detail of its struct rivet_why holds. A failed
 * completion has the reason's number in vendor_err, and Documentation/observing.md lists
 * the numbers, so add new reasons only at the end.
 */
enum rivet_reason {
	RIVET_NO_REASON,

	RIVET_PORT_DOWN,
	RIVET_NO_ROUTE,
	RIVET_LINK_MTU,		/* the route's MTU */
	RIVET_NOT_SENT,
	RIVET_NO_QP,		/* the destination QP number */
	RIVET_QP_STATE,		/* the responder's state */
	RIVET_OTHER_PEER,	/* the QP that the responder is connected to */
	RIVET_BAD_PKEY,
	RIVET_BAD_QKEY,
	RIVET_OVER_MTU,		/* the responder's MTU */
	RIVET_PSN_AHEAD,	/* the expected PSN */
	RIVET_PSN_BEHIND,	/* the expected PSN */
	RIVET_NO_RECV,
	RIVET_PAGE_ABSENT,

	/* Only on an InfiniBand fabric. */
	RIVET_NOT_FORWARDED,	/* the LID */
	RIVET_NO_WAY_BACK,	/* the sender's LID */
	RIVET_MISADDRESSED,	/* the LID */
	RIVET_LINK_DOWN,	/* the switch's port */
	RIVET_FILTERED,		/* the switch's port */
	RIVET_NO_VL,		/* the service level */
	RIVET_BAD_MAD,

	RIVET_OTHER_MTU,	/* the responder's path MTU */
	RIVET_QP_RIGHTS,
	RIVET_NO_READ_DEPTH,
	RIVET_TOO_MANY_READS,	/* the responder's max_dest_rd_atomic */
	RIVET_BAD_FRAMING,
	RIVET_MISALIGNED,
	RIVET_NO_SRQ,		/* the SRQ number in the request */

	RIVET_BAD_KEY,		/* 1 if a region had the key until recently */
	RIVET_BAD_PD,
	RIVET_BAD_RIGHTS,
	RIVET_PAST_END,		/* the excess in bytes; the access starts inside the region */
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

	/* On the wire a requester cannot see the responder's reason, and knows only this much. */
	RIVET_NO_ANSWER,
	RIVET_PEER_REFUSED,
	RIVET_BAD_RESPONSE,

	/* The detail of these four is the number of the fault rule. */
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
	RIVET_FORWARDING_LOOP,	/* the LID */

	/* Only in a cluster. The detail is a host's number. */
	RIVET_PARTITIONED,
	RIVET_ANSWER_PARTITIONED,
	RIVET_LINK_LOSS,

	RIVET_REASONS,
};

/* Where the mistake is, for a reason that can apply to more than one buffer or queue. */
enum rivet_place {
	RIVET_NOWHERE,
	RIVET_IN_REQUEST,
	RIVET_IN_TARGET,	/* the region that the request's rkey names */
	RIVET_IN_RECV,
	RIVET_PLACES,
};

/* A reason with its place and detail. It fits into a 64-bit register, so it is passed by value. */
struct rivet_why {
	u16 reason;
	u16 place;
	u32 detail;
};

#define RIVET_NO_OPCODE U8_MAX

/**
 * struct rivet_incident - what happened to a request
 * @time: when it happened, from ktime_get_boottime()
 * @why: the reason
 * @length: the length of the message, or 0 if that is not known
 * @psn: the PSN of the segment
 * @serial: its number in the port's log of failures, or 0
 * @opcode: enum ib_wr_opcode, or RIVET_NO_OPCODE
 * @status: the status of the completion that reports it, or IB_WC_SUCCESS if none does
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
	enum rivet_counter drops;	/* set only if segments are dropped for the reason */
	bool at_switch;			/* the upper half of the detail is the switch's LID */
};

extern const struct rivet_reason_info rivet_reasons[RIVET_REASONS];
extern const char *const rivet_place_names[RIVET_PLACES];

static inline struct rivet_why rivet_why(enum rivet_reason reason, u32 detail)
{
	return (struct rivet_why){ .reason = reason, .detail = detail };
}

/* A @reason that arose at the switch with @lid. @detail has 16 bits. */
static inline struct rivet_why rivet_why_at_switch(enum rivet_reason reason, u16 lid, u32 detail)
{
	return rivet_why(reason, (u32)lid << 16 | detail);
}

/* The detail as users see it, which is without a switch's LID. */
static inline u32 rivet_why_detail(struct rivet_why why)
{
	return rivet_reasons[why.reason].at_switch ? lower_16_bits(why.detail) : why.detail;
}

/* The LID of the switch at which it happened, or 0. */
static inline u16 rivet_why_switch_lid(struct rivet_why why)
{
	return rivet_reasons[why.reason].at_switch ? upper_16_bits(why.detail) : 0;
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
