// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wraps a watched program's polls, to poison undefined fields and to retire requests. */
#include "check/requests.h"

/* These are the same functions for every CQ. */
static int (*_Atomic plain_start_poll)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
static int (*_Atomic plain_next_poll)(struct ibv_cq_ex *cq);

static void polled(struct rivet_check *check, const struct ibv_wc *wc)
{
	struct checked_qp *checked;
	bool received = !wc->status && (wc->opcode & IBV_WC_RECV);

	pthread_mutex_lock(&check->lock);
	checked = rivet_find_qp(check, wc->qp_num);
	if (checked) {
		checked->receives += received;
		checked->replies += received;
		rivet_retire_requests(checked, wc);
		/* A failed completion does not say whether it is a receive's. */
		if (checked->srq && (received || wc->status))
			rivet_retire_shared(checked, wc);
	}
	pthread_mutex_unlock(&check->lock);
}

static __always_inline void refused(struct ibv_context *context, const char *name, int err)
{
	struct verb verb;

	/* A program polls a removed device's CQ in a loop, and has had its event. */
	if (err == EIO || !verb_returned(&verb, context, name, err))
		return;
	verb.is_post = true;
	if (err == EDEADLK)
		rivet_refuse(&verb, "deadlock",
			     "this thread is between ibv_start_poll() and ibv_end_poll() on the CQ");
	else
		rivet_refuse(&verb, "bad-argument", "attr->comp_mask must be 0");
	rivet_verb_end(&verb);
}

static int poll_cq(struct ibv_cq *ibcq, int count, struct ibv_wc *wc)
{
	struct rivet_check *check = check_of(ibcq->context);
	int got = 0, done;
	struct ibv_wc one;

	for (done = 0; done < count; done++) {
		if (check->flags & RIVET_WATCH_POISON)
			memset(&one, POISON, sizeof(one));
		else
			one = wc[done];
		got = rivet_poll_cq(ibcq, 1, &one);
		if (got <= 0)
			break;
		wc[done] = one;
		polled(check, &one);
	}
	if (count <= 0)
		got = rivet_poll_cq(ibcq, count, wc);
	if (unlikely(got < 0) && !done)
		refused(ibcq->context, "ibv_poll_cq", -got);
	return done ?: got;
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	int err = plain_start_poll(ex, attr);

	if (!err)
		polled(check_of(ex->context), &((struct rivet_cq *)ex)->current);
	else if (err != ENOENT)
		refused(ex->context, "ibv_start_poll", err);
	return err;
}

static int next_poll(struct ibv_cq_ex *ex)
{
	int err = plain_next_poll(ex);

	if (!err)
		polled(check_of(ex->context), &((struct rivet_cq *)ex)->current);
	return err;
}

void rivet_check_polls(struct ibv_cq_ex *ex)
{
	plain_start_poll = ex->start_poll;
	plain_next_poll = ex->next_poll;
	ex->start_poll = start_poll;
	ex->next_poll = next_poll;
}

const struct verbs_context_ops rivet_checked_polls = {
	.poll_cq = poll_cq,
};
