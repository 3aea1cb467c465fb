/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Fault injection, as the rest of the driver sees it.
 *
 * The data path tells a hook what it is about to do, and the hook returns what the port's
 * rules have decided. The caller carries the decision out, so nothing in this folder
 * touches a QP. Hooks are called only while rivet_fault_enabled() is true, and all but
 * rivet_fault_at_verb() are called in a section.
 */
#ifndef RIVET_FAULT_H
#define RIVET_FAULT_H

#include <linux/jump_label.h>

#include "objects/memory/page_fault.h"
#include "objects/port/port.h"

struct rivet_pd;

/* The verbs that a rule can make fail. */
enum rivet_verb {
	RIVET_VERB_OPEN_DEVICE,
	RIVET_VERB_ALLOC_PD,
	RIVET_VERB_REG_MR,
	RIVET_VERB_REREG_MR,
	RIVET_VERB_ADVISE_MR,
	RIVET_VERB_ALLOC_MW,
	RIVET_VERB_ALLOC_DM,
	RIVET_VERB_CREATE_AH,
	RIVET_VERB_CREATE_CQ,
	RIVET_VERB_RESIZE_CQ,
	RIVET_VERB_CREATE_SRQ,
	RIVET_VERB_MODIFY_SRQ,
	RIVET_VERB_QUERY_SRQ,
	RIVET_VERB_OPEN_XRCD,
	RIVET_VERB_CREATE_QP,
	RIVET_VERB_POST_SRQ_RECV,

	/* The verbs from here on act on an existing QP, so a rule can select them by QP number. */
	RIVET_VERB_MODIFY_QP,
	RIVET_VERB_QUERY_QP,
	RIVET_VERB_ATTACH_MCAST,
	RIVET_VERB_POST_SEND,
	RIVET_VERB_POST_RECV,
	RIVET_VERB_CONNECT,
	RIVET_VERBS,
};

/* The pseudo-opcode with which a rule selects receives instead of send requests. */
#define RIVET_RECV_OPCODE (RIVET_NO_OPCODE - 1)

/*
 * The QP, opcode, process and peer of an operation, which is what rules select by. In a
 * rule, a field that is 0, NULL or RIVET_NO_OPCODE is a wildcard, with the exceptions that
 * rivet_rule_covers() and selects() make.
 */
struct rivet_subject {
	u32 qpn;
	u8 opcode;
	u16 cm_port;			/* of the listener, if rdma_cm connects the QP */
	struct pid *pid;		/* a rule holds a reference */
	const char *process;		/* its name */
	u64 watch;			/* the id of the watch on it */
	const void *peer;		/* the peer's GID */
};

/**
 * struct rivet_send_info - a segment that a send queue is about to transmit
 * @subject: the QP and the opcode
 * @length: the length of the whole request
 * @offset: the offset of the segment in the request
 * @mads_queued: how many requests the send queue holds if the QP is QP 0 or QP 1; else 0
 * @is_new: the rules have not been asked about this request before
 * @is_local: the request sends nothing to the peer, like a bind or a local invalidation
 * @is_reliable: the QP's service is RC or XRC
 * @takes_recv: the request consumes a receive at the peer
 * @is_rd_atomic: it is a read or an atomic, which is one segment whatever its length
 */
struct rivet_send_info {
	struct rivet_subject subject;
	u32 length;
	u32 offset;
	u32 mads_queued;
	bool is_new;
	bool is_local;
	bool is_reliable;
	bool takes_recv;
	bool is_rd_atomic;
};

/*
 * Where rivet_fault_before_send() resumes in the list of rules, for one attempt to send a
 * segment. The caller zeroes it before each attempt.
 */
struct rivet_rule_position {
	u32 last_rule;			/* the number of the last rule that was consulted */
	u32 unbooked;			/* bytes that this rate rule has yet to schedule */
};

/* The byte of a message that is to change. */
struct rivet_corruption {
	u32 at;				/* its offset in the message */
	u8 mask;			/* the bits to flip; 0 if the message stays intact */
};

/* What one rule has decided. */
struct rivet_decision {
	u32 rule;			/* its number, or 0 if no rule hits */
	enum rivet_fault_action action;
	union {
		enum ib_wc_status status;		/* for RIVET_FAULT_ERROR */
		ktime_t until;				/* for _DELAY and _RATE */
		struct rivet_corruption corruption;	/* for _CORRUPT */
		u64 lag_ns;				/* for _STRICT */
	};
};

DECLARE_STATIC_KEY_FALSE(rivet_rules_key);

/* Whether any port has a rule, or any QP is still under the effect of one. */
static __always_inline bool rivet_fault_enabled(void)
{
	return IS_ENABLED(CONFIG_RDMA_RIVET_FAULT) && static_branch_unlikely(&rivet_rules_key);
}

struct page *rivet_fault_post_page(void);
void rivet_fault_get(void);
void rivet_fault_put(void);
bool rivet_fault_rule_exists(const struct rivet_port *port, u32 id);
bool rivet_fault_covers(const struct rivet_port *port, const struct rivet_subject *subject);

/* The hooks: at a verb, before a request, at a transmission, at a receive, at a completion. */
int rivet_fault_at_verb(struct rivet_port *port, enum rivet_verb verb, u32 qpn, u32 *rule);
int rivet_fault_at_connect(struct rivet_port *port, const struct rivet_subject *subject, u32 *rule);
struct rivet_decision rivet_fault_before_send(struct rivet_port *port,
					      struct rivet_counter_set __percpu *counters,
					      const struct rivet_send_info *send,
					      struct rivet_rule_position *position);
const struct rivet_span *rivet_fault_corrupt_payload(const struct rivet_span *spans, u32 offset,
						     u32 length,
						     struct rivet_corruption corruption);
struct rivet_decision rivet_fault_at_receive(struct rivet_port *port,
					     struct rivet_counter_set __percpu *counters,
					     const struct rivet_subject *subject,
					     enum rivet_fault_action action);
void rivet_fault_corrupt_result(struct rivet_accessor *who, const struct rivet_pd *pd,
				const struct rvt_wqe_sge *sge, u32 length,
				struct rivet_corruption corruption);

#endif
