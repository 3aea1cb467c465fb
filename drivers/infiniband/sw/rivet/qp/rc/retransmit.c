// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Decides when a pipeline retransmits: after a gap or an RNR NAK, as a probe, or on a timeout. */
#include "objects/port/gids.h"
#include "qp/rc/pipeline.h"

/* A request that has waited this long for a response is reported as stalled. */
#define RIVET_STALL_NS (100 * NSEC_PER_MSEC)

void rivet_pipeline_go_back(struct rivet_pipeline *pipe, bool old_are_lost)
{
	pipe->went_back = true;
	pipe->old_are_lost = old_are_lost;
	pipe->timed_at = 0;
	rivet_pipeline_seek(pipe, pipe->acked);
}

/*
 * Starts a retransmission. One loss cuts the window once, however many tries it takes. The loss
 * is @certain if the peer has revealed a gap. After mere silence the packets may still arrive,
 * so only one is sent again.
 */
static void note_loss(struct rivet_pipeline *pipe, bool certain)
{
	if (!pipe->went_back)
		rivet_window_cut(&pipe->window);
	if (!pipe->why.reason || pipe->why.reason == RIVET_NO_RECV)
		pipe->why = rivet_why(RIVET_NO_ANSWER, 0);
	pipe->one_packet = !certain;
	rivet_pipeline_go_back(pipe, certain);
}

/* Returns false if no retry was left, in which case the oldest request has failed. */
static bool spend_retry(struct rivet_qp *qp, enum rivet_verdict verdict)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	enum ib_wc_status status;

	qp->req.counts.lost++;
	status = rivet_judge(verdict, 0, &qp->attrs.retry, &pipe->retries).status;
	if (status)
		rivet_pipeline_fail(qp, status, pipe->why);
	return !status;
}

/*
 * Handles a sequence NAK, or an implied one: a response that skips the missing response to a
 * read or an atomic. @counter says which.
 */
void rivet_pipeline_take_gap(struct rivet_qp *qp, enum rivet_counter counter)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;

	if (pipe->went_back)
		return;

	rivet_count(qp->counters, counter);
	note_loss(pipe, true);
	rivet_pipeline_restart_timers(pipe, ktime_get());
	spend_retry(qp, RIVET_BAD_SEQUENCE);
}

/* Whether an RNR NAK's timer is still running. If so, the task is kicked when it expires. */
bool rivet_pipeline_in_rnr_wait(struct rivet_qp *qp)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	ktime_t now = ktime_get();

	pipe->rnr_waiting = ktime_before(now, pipe->rnr_until);
	if (pipe->rnr_waiting)
		rivet_task_kick_by(&qp->task, pipe->rnr_until);
	else
		rivet_pipeline_restart_timers(pipe, now);
	return pipe->rnr_waiting;
}

/*
 * Whether the peer is on this host and a fault rule covers its receives. A rule that injects
 * RNR NAKs counts the sender's tries and would take a probe for one, so no probes are sent to
 * such a peer.
 */
static bool rule_counts_tries(const struct rivet_qp *qp)
{
	const struct rivet_gid *src = rivet_port_source(qp->port, &qp->attrs.av), *dest = NULL;
	struct rivet_subject subject;
	const struct rivet_qp *peer;

	while (src && (dest = rivet_gid_next_with(dest, qp->attrs.av.dgid))) {
		peer = rivet_qp_find(dest->port, qp->attrs.dest_qpn);
		if (!peer || READ_ONCE(peer->attrs.dest_qpn) != qp->ibqp.qp_num)
			continue;
		subject = rivet_qp_subject(peer, RIVET_RECV_OPCODE, &src->addr);
		if (rivet_fault_covers(peer->port, &subject))
			return true;
	}
	return false;
}

/*
 * Returns when the next probe is due, or KTIME_MAX if none is. @early_at receives the time of
 * the next early try (see rivet_early_try_ns()), or KTIME_MAX.
 */
static ktime_t next_probe(const struct rivet_qp *qp, ktime_t *early_at)
{
	const struct rivet_retry_limits *limits = &qp->attrs.retry;
	const struct rivet_pipeline *pipe = qp->req.pipeline;
	u64 early = rivet_early_try_ns(limits, &pipe->retries);

	*early_at = KTIME_MAX;
	if (!limits->retry_cnt || (rivet_fault_enabled() && rule_counts_tries(qp)))
		return KTIME_MAX;

	if (early)
		*early_at = ktime_add_ns(pipe->probed, early);
	if (pipe->timed_out)
		return *early_at;
	return min_t(ktime_t, *early_at,
		     ktime_add_ns(pipe->probed, rivet_window_probe_ns(&pipe->window)));
}

/*
 * Called while packets are outstanding and nothing more can be sent. Returns true if the
 * timeout has expired or a probe is due. Otherwise the task is kicked at the earlier of the
 * two.
 *
 * Programs choose a timeout that detects a dead peer, which is far too long to wait when only
 * the last packet was lost. So until the first timeout, probes are sent at growing intervals.
 * They use up no retry, and a request fails exactly when it would without them. A QP whose
 * timeout the device has lengthened also probes as rivet_early_try_ns() describes.
 */
bool rivet_pipeline_expire(struct rivet_qp *qp)
{
	const struct rivet_retry_limits *limits = &qp->attrs.retry;
	struct rivet_pipeline *pipe = qp->req.pipeline;
	ktime_t now, timeout, probe, early_at;

	if (!limits->timeout)
		return false;

	now = ktime_get();
	timeout = ktime_add_ns(pipe->tried, rivet_timeout_ns(limits));
	if (!ktime_before(now, timeout)) {
		note_loss(pipe, false);
		pipe->timed_out = true;
		rivet_pipeline_restart_timers(pipe, now);
		if (spend_retry(qp, RIVET_DROPPED))
			rivet_count(qp->counters, RIVET_C_local_ack_timeout_err);
		return true;
	}

	probe = next_probe(qp, &early_at);
	if (!ktime_before(now, probe)) {
		pipe->retries.early += probe == early_at;
		rivet_count(qp->counters, RIVET_C_roce_adp_retrans);
		note_loss(pipe, false);
		rivet_window_back_off(&pipe->window);
		pipe->probed = now;
		return true;
	}

	rivet_task_kick_by(&qp->task, min(timeout, probe));
	return false;
}

/* Whether the oldest request is stalled. If so, @incident says why and since when. */
bool rivet_pipeline_is_stalled(const struct rivet_qp *qp, struct rivet_incident *incident)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	const struct rivet_outstanding_wqe *wqe = rivet_outstanding(pipe, 0);
	ktime_t waited = ktime_sub(ktime_get(), pipe->since);

	if (pipe->acked == pipe->sent ||
	    (pipe->why.reason != RIVET_NO_RECV && waited < RIVET_STALL_NS))
		return false;

	*incident = (struct rivet_incident){
		.time = ktime_sub(ktime_get_boottime(), waited),
		.why = pipe->why.reason ? pipe->why : rivet_why(RIVET_NO_ANSWER, 0),
		.length = wqe->length,
		.psn = pipe->acked & RIVET_PSN_MASK,
		.opcode = wqe->opcode,
		.role = RIVET_REQUESTER,
	};
	return true;
}
