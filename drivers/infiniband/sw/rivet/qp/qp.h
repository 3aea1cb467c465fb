/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The structure of a queue pair, and the functions that find it and act on it as a whole.
 *
 * Locks nest in this order: section, requester, responder, memory window or fast-registered
 * region, SRQ, CQ or failure log. At most one requester's lock and one responder's lock are
 * held at a time, so QPs can send to each other and to themselves without deadlock.
 */
#ifndef RIVET_QP_H
#define RIVET_QP_H

#include "base/engine.h"
#include "base/poller.h"
#include "fault/fault.h"
#include "objects/queue/cq.h"
#include "objects/queue/srq.h"
#include "objects/watch.h"
#include "qp/rc/retry.h"
#include "qp/segment.h"

/* A QP's own counts, since it was created. */
struct rivet_requester_counts {
	u64 requests;
	u64 bytes;
	u64 errors;
	u64 retries;
	u64 lost;
};

struct rivet_responder_counts {
	u64 requests;
	u64 bytes;
	u64 errors;
};

/* What a requester keeps while the link of a host delays its segments. See between_hosts.c. */
struct rivet_link_wait {
	u64 horizon;			/* the requests before this position were posted... */
	ktime_t since;			/* ...by this time */
	ktime_t due;			/* when the held segment arrives */
	u32 changes;			/* of both links, when @due was worked out */
};

/*
 * The fields of a QP that only diagnostics, faults and datagrams need. They are
 * allocated separately, to keep struct rivet_qp within 1 KiB.
 */
struct rivet_history {
	struct rivet_owner owner;	/* constant */
	struct rivet_nets nets;		/* constant */
	struct rivet_watch *watch;	/* constant; a reference, or NULL */
	u32 told_stall;			/* the stalled request that @watch knows of; see report.c */
	u16 cm_port;			/* the listener's; see qp/cm.c. Read with READ_ONCE(). */
	bool exiting;			/* see rivet_qps_report_exit(); written under both locks */
	struct rivet_incident refusal;	/* the last refused segment; under the requester's lock */
	struct rivet_incident failure;	/* why the QP stopped; under the responder's lock */
	struct rivet_incident dropped;	/* the last lost arrival; under the responder's lock */
	struct rivet_qp_events *events;	/* constant; only a kernel consumer's QP has them */
	struct rivet_send_gate *gate;	/* under the requester's lock */
	struct rivet_link_wait link_wait;	/* under the requester's lock */
	u64 owed_result;		/* likewise: of an atomic whose answer was lost */
	struct rivet_held_bytes *held_bytes;	/* under the responder's lock */
};

/**
 * struct rivet_request - a checked private copy of a send request
 * @op: its opcode, or NULL if the QP has no such opcode
 * @wqe: The copy. All of a QP's requests share one buffer, so the next copy overwrites it.
 * @length: the length of its message in bytes
 * @offset: where in the message its next segment begins
 * @started: when the engine took it, or 0 unless requests are being timed
 */
struct rivet_request {
	const struct rivet_opcode *op;
	struct rivet_swqe *wqe;
	u32 length;
	u32 offset;
	ktime_t started;
};

/* The request in progress on a QP that runs one at a time. See requester/cursor.h. */
struct rivet_request_cursor {
	struct rivet_request request;
	struct rivet_retries retries;
	bool active;			/* @request has started, and is not complete */

	bool waiting;			/* the next attempt must wait until @deadline */
	bool probing;			/* that attempt is a probe, and uses up no retry */
	u8 after_wait;			/* if not 0, fail with this status at @deadline instead */
	ktime_t deadline;
};

/* What can have happened to the cursor's segment in an earlier attempt. */
#define RIVET_HELD_BY_LINK	BIT(0)
#define RIVET_UNANSWERED	BIT(1)	/* it was carried out, and the answer was lost */

/*
 * The sending half of a QP. @lock guards every field, except that posters use their end of
 * @ring and @slots without it, and the polling thread peeks at @need_doorbell and @ring.
 */
struct rivet_requester {
	spinlock_t lock;		/* held while the engine runs the queue */
	u32 psn;
	struct rivet_ring ring;
	struct rivet_slots slots;
	struct rivet_pipeline *pipeline;	/* only for a reliable QP on the wire */
	bool need_doorbell;		/* the private copy of ctl->need_doorbell */
	bool notify_drained;		/* IB_EVENT_SQ_DRAINED is wanted, and not yet raised */
	bool told_last_wqe;		/* IB_EVENT_QP_LAST_WQE_REACHED has been raised */
	u8 in_transit;			/* RIVET_HELD_BY_LINK and RIVET_UNANSWERED */
	spinlock_t post_lock;		/* serializes kernel consumers' posts, to both queues */

	struct rivet_request_cursor cursor;
	struct rivet_requester_counts counts;
	struct rivet_accessor *accessor;
};

/*
 * The PDs, SRQ and CQ that the responder uses for a peer's requests. They are constant,
 * except in an XRC target. There they come from the SRQ that the current segment names, and
 * are valid only in the section that has called rivet_qp_select_xrc_srq().
 */
struct rivet_responder_objects {
	const struct rivet_pd *pd;	/* for R_Keys */
	const struct rivet_pd *recv_pd;	/* for a receive's L_Keys; the SRQ's if there is one */
	struct rivet_srq *srq;
	struct rivet_cq *cq;
};

/* The receiving half of a QP. @lock guards every field, except for the posters' end of @rq. */
struct rivet_responder {
	spinlock_t lock;		/* held while a segment is executed */
	u32 psn;			/* the expected PSN */
	struct rivet_rq rq;		/* only its slots are used with an SRQ; empty for XRC */
	struct rivet_responder_objects objects;
	u32 srqn;			/* the SRQ that an XRC target's last segment named */
	bool established;		/* a request has arrived in sequence since the last reset */
	bool in_order;			/* the program relies on bytes being placed in order */
	bool has_recv;			/* @recv has left its queue, and is not yet complete */
	bool in_message;
	struct rivet_recv recv;

	/* While @in_message is set, these describe the send or write that is partly received. */
	enum rivet_action action;
	u32 offset;
	struct rvt_wqe_sge target;

	struct rivet_responder_counts counts;
	struct rivet_accessor *accessor;
};

/* These are written under both of the QP's locks, so either one is enough to read them. */
struct rivet_qp_attrs {
	struct rivet_av av;
	u32 dest_qpn;
	u32 qkey;
	u32 access;
	u8 pkey_index;
	u8 mtu;				/* enum ib_mtu */
	u8 min_rnr_timer;
	u8 max_rd_atomic;
	u8 max_dest_rd_atomic;
	struct rivet_retry_limits retry;
};

/* On x86-64 this structure nearly fills 1 KiB. If it grows past that, each QP takes 2 KiB. */
struct rivet_qp {
	struct ib_qp ibqp;

	/* Constant. */
	struct rivet_port *port;
	const struct rivet_pd *pd;	/* NULL for an XRC target, as is @send_cq */
	struct rivet_cq *send_cq;
	struct ib_ucontext *context;	/* who may ring its doorbell */
	struct rivet_poller *poller;	/* set in polling mode */
	struct rivet_shm *shm;
	struct rivet_qp_ctl *ctl;	/* a program can overwrite it, so never trust it */
	enum rivet_service service;
	u16 max_sge;
	u16 max_inline;
	bool signal_all;

	/* The QP is being destroyed, and ctl->state no longer follows @state. Under resp.lock. */
	bool ending;

	/*
	 * @state is written under the responder's lock, and may be read anywhere with
	 * READ_ONCE(). While the requester's lock is held, another CPU can change it only to
	 * ERR.
	 */
	enum ib_qp_state state;
	struct rivet_qp_attrs attrs;

	/* Written under both locks. */
	struct rivet_counter_set __percpu *counters;
	struct rivet_history *history;	/* NULL once the QP is destroyed */

	/*
	 * Under the requester's lock. A UD QP chooses its transport for each request, and
	 * other QPs when their address vector is set.
	 */
	const struct rivet_transport *transport;
	u64 peer_net;			/* the namespace of a peer in this kernel */

	struct rivet_endpoint *endpoint;	/* set once, in a section, by the first packet */

	struct rivet_requester req;
	struct rivet_responder resp;
	struct rivet_task task;
};

static inline struct rivet_qp *to_rivet_qp(struct ib_qp *ibqp)
{
	return container_of(ibqp, struct rivet_qp, ibqp);
}

/* Returns whether a program owns the QP. That includes XRC targets, which have no context. */
static inline bool rivet_qp_is_users(const struct rivet_qp *qp)
{
	return qp->context || qp->ibqp.qp_type == IB_QPT_XRC_TGT;
}

/* Returns whether this is QP 0 or QP 1, which belong to the core's MAD layer. */
static inline bool rivet_qp_is_special(const struct ib_qp *ibqp)
{
	return ibqp->qp_type == IB_QPT_SMI || ibqp->qp_type == IB_QPT_GSI;
}

/*
 * Returns the source address for @av, or NULL if there is none. A datagram can wait between
 * its check and its transmission, and meanwhile its GID index can be reused for an address in
 * another network namespace. So for UD the namespace is checked again here.
 */
static inline const struct rivet_gid *rivet_qp_source(const struct rivet_qp *qp,
						      const struct rivet_av *av)
{
	const struct rivet_gid *gid = rivet_port_source(qp->port, av);

	return qp->service == RIVET_UD && gid && !rivet_gid_is_within(gid, qp->history->nets) ?
	       NULL : gid;
}

/* Describes the QP to the fault rules. @peer is a GID, or NULL for any peer. */
static inline struct rivet_subject rivet_qp_subject(const struct rivet_qp *qp, u8 opcode,
						    const void *peer)
{
	return (struct rivet_subject){
		.qpn = qp->ibqp.qp_num,
		.opcode = opcode,
		.pid = qp->history->owner.pid,
		.process = qp->history->owner.name,
		.watch = qp->history->watch ? qp->history->watch->id : 0,
		.cm_port = READ_ONCE(qp->history->cm_port),
		.peer = peer,
	};
}

static inline void rivet_qp_lock(struct rivet_qp *qp)
	__acquires(&qp->req.lock) __acquires(&qp->resp.lock)
{
	spin_lock_bh(&qp->req.lock);
	spin_lock(&qp->resp.lock);
}

static inline void rivet_qp_unlock(struct rivet_qp *qp)
	__releases(&qp->req.lock) __releases(&qp->resp.lock)
{
	spin_unlock(&qp->resp.lock);
	spin_unlock_bh(&qp->req.lock);
}

/* table.c. Each CPU caches one QP of each group, which saves a walk of the port's table. */
extern struct rivet_qp * __percpu *rivet_qp_cache;

struct rivet_qp *rivet_qp_find_slow(struct rivet_port *port, u32 qpn);
struct rivet_qp *rivet_qp_find_from(struct rivet_port *port, unsigned long *qpn);
void rivet_qps_visit(struct rivet_port *port, void (*visit)(struct rivet_qp *qp, const void *arg),
		     const void *arg);
int rivet_qp_publish(struct rivet_qp *qp, enum ib_qp_type type);
void rivet_qp_unpublish(struct rivet_qp *qp);
int rivet_qp_cache_init(void);
void rivet_qp_cache_exit(void);

/* Returns the QP's group for sections, which is also its index in rivet_qp_cache. */
static inline u32 rivet_qp_group(const struct rivet_port *port, u32 qpn)
{
	return (qpn + port->qp_group_offset) % RIVET_QP_GROUPS;
}

/* The QP stays valid until the section ends. */
static inline struct rivet_qp *rivet_qp_find(struct rivet_port *port, u32 qpn)
{
	struct rivet_qp *qp = raw_cpu_read(rivet_qp_cache[rivet_qp_group(port, qpn)]);

	rivet_assert_in_section();
	if (likely(qp && qp->ibqp.qp_num == qpn && qp->port == port))
		return qp;
	return rivet_qp_find_slow(port, qpn);
}

/* rivet_respond() for the QP that the segment names, which is NULL if there is none. */
static inline enum rivet_verdict rivet_respond_as(struct rivet_qp *qp, const struct rivet_gid *dest,
						  struct rivet_segment *seg)
{
	enum rivet_verdict verdict;

	if (unlikely(!qp || qp->service != seg->service))
		return rivet_segment_drop(seg, dest->port->counters.own,
					  RIVET_NO_QP, seg->dest_qpn);

	spin_lock(&qp->resp.lock);
	verdict = rivet_respond_locked(qp, dest, seg);
	spin_unlock(&qp->resp.lock);
	return verdict;
}

/* responder/captured.c */
enum rivet_verdict rivet_respond_captured(struct rivet_qp *qp, const struct rivet_gid *dest,
					  struct rivet_segment *seg);

/**
 * rivet_respond() - deliver a segment
 * @dest: the address that it arrived at
 * @seg: the segment
 *
 * Context: in a section, with no responder's lock held.
 * Return: the verdict. Only a reliable requester may retry or fail because of it.
 */
static inline enum rivet_verdict rivet_respond(const struct rivet_gid *dest,
					       struct rivet_segment *seg)
{
	struct rivet_qp *qp = rivet_qp_find(dest->port, seg->dest_qpn);

	if (rivet_capture_enabled())
		return rivet_respond_captured(qp, dest, seg);
	return rivet_respond_as(qp, dest, seg);
}

/* qp.c */
int rivet_qp_init(struct rivet_qp *qp, struct ib_qp_init_attr *init, struct rivet_nets nets,
		  struct rivet_watch *watch, const struct rivet_shm_source *source,
		  struct rivet_create_qp_resp *resp);
void rivet_qp_cleanup(struct rivet_qp *qp);

/* xrc.c */
bool rivet_qp_select_xrc_srq(struct rivet_qp *qp, u32 srqn);

/* events.c */
int rivet_qp_events_init(struct rivet_qp *qp);
void rivet_qp_events_cleanup(struct rivet_qp *qp);
void rivet_qp_event(struct rivet_qp *qp, enum ib_event_type type);

/* modify.c */
int rivet_qp_modify(struct rivet_qp *qp, const struct ib_qp_attr *attr,
		    int mask);
struct ib_qp_cap rivet_qp_caps(const struct rivet_qp *qp);
void rivet_qp_query(struct rivet_qp *qp, struct ib_qp_attr *attr);

/* counters.c */
int rivet_qp_count_in(struct rivet_qp *qp, struct rivet_counter_set __percpu *from,
		      struct rivet_counter_set __percpu *to);

/* requester/post.c */
int rivet_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		    const struct ib_send_wr **bad_wr);
int rivet_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		    const struct ib_recv_wr **bad_wr);

/* requester/requester.c */
enum rivet_progress rivet_requester_run(struct rivet_task *task, int budget,
					bool watched);
enum rivet_progress rivet_requester_poll(struct rivet_task *task, u32 pulse);

#endif
