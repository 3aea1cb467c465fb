// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* When a pipeline sends again: after a gap, an RNR NAK, a probe's wait or a timeout. */
#include "objects/port/gids.h"
#include "qp/rc/pipeline.h"

/* Observers hear of a wait that has lasted this long. */
#define RIVET_STALL_NS (100 * NSEC_PER_MSEC)

void rivet_pipeline_go_back(struct rivet_pipeline *pipe, bool old_are_lost)
{
	pipe->went_back = true;
	pipe->old_are_lost = old_are_lost;
	pipe->timed_at = 0;
	rivet_pipeline_seek(pipe, pipe->acked);
}

/* One loss cuts the window once, however many tries it takes. */
static void note_loss(struct rivet_pipeline *pipe, bool certain)
{
	if (!pipe->went_back)
		rivet_window_cut(&pipe->window);
	if (!pipe->why.reason || pipe->why.reason == RIVET_NO_RECV)
		pipe->why = rivet_why(RIVET_NO_ANSWER, 0);
	pipe->cautious = !certain;
	rivet_pipeline_go_back(pipe, certain);
}

/* Returns false if there was none left, and the request has failed. */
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

/* The peer has seen, or sent, packets beyond one that is missing. */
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

/* Whether the wait that an RNR NAK has asked for goes on. */
bool rivet_pipeline_is_resting(struct rivet_qp *qp)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	ktime_t now = ktime_get();

	pipe->resting = ktime_before(now, pipe->rest_until);
	if (pipe->resting)
		rivet_task_kick_by(&qp->task, pipe->rest_until);
	else
		rivet_pipeline_restart_timers(pipe, now);
	return pipe->resting;
}

/*
 * Whether a rule has this QP's peer, on this host, play a receiver that is not
 * ready. Such a rule counts the sender's tries, and cannot tell a probe from one.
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

/* When the next probe is due, or KTIME_MAX if there is none before the timeout. */
static ktime_t next_probe(const struct rivet_qp *qp, ktime_t *asked_for)
{
	const struct rivet_retry_limits *limits = &qp->attrs.retry;
	const struct rivet_pipeline *pipe = qp->req.pipeline;
	u64 early = rivet_early_try_ns(limits, &pipe->retries);

	*asked_for = KTIME_MAX;
	if (!limits->retry_cnt || (rivet_fault_enabled() && rule_counts_tries(qp)))
		return KTIME_MAX;

	if (early)
		*asked_for = ktime_add_ns(pipe->probed, early);
	if (pipe->timed_out)
		return *asked_for;
	return min_t(ktime_t, *asked_for,
		     ktime_add_ns(pipe->probed, rivet_window_patience(&pipe->window)));
}

/*
 * Packets are under way, and nothing more can go. Returns true if a timer has
 * run out; else the task is kicked when one does.
 *
 * Timeouts are set for a dead peer, and are far too long for a lost last packet.
 * So until the first one, probes go out at growing intervals. They spend no
 * retry, and a request fails exactly when it would without them. A QP whose timeout
 * the device has lengthened also probes as rivet_early_try_ns() says.
 */
bool rivet_pipeline_expire(struct rivet_qp *qp)
{
	const struct rivet_retry_limits *limits = &qp->attrs.retry;
	struct rivet_pipeline *pipe = qp->req.pipeline;
	ktime_t now, timeout, probe, asked_for;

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

	probe = next_probe(qp, &asked_for);
	if (!ktime_before(now, probe)) {
		pipe->retries.early += probe == asked_for;
		rivet_count(qp->counters, RIVET_C_roce_adp_retrans);
		note_loss(pipe, false);
		rivet_window_back_off(&pipe->window);
		pipe->probed = now;
		return true;
	}

	rivet_task_kick_by(&qp->task, min(timeout, probe));
	return false;
}

/* Whether the oldest request is held up, and then why and since when. */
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
