// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The life of a watched QP or SRQ: setting its checks up, resetting it, and ending it. */
#include <search.h>

#include "check/requests.h"

static int by_number(const void *a, const void *b)
{
	const struct checked_qp *x = a, *y = b;

	return (x->qpn > y->qpn) - (x->qpn < y->qpn);
}

static struct checked_queue *new_queue(uint32_t depth, uint32_t sges)
{
	uint32_t stride = sizeof(struct request) + sges * sizeof(struct piece), size = 1;
	struct checked_queue *queue;

	stride = align_up(stride, sizeof(uint64_t));
	while (size < depth)
		size *= 2;
	queue = calloc(1, sizeof(*queue) + (size_t)size * stride);
	if (queue) {
		queue->mask = size - 1;
		queue->stride = stride;
	}
	return queue;
}

static void report_no_memory(struct verb *verb)
{
	struct rivet_note note = {
		.kind = RIVET_NOTE_FINDING,
		.qpn = verb->qpn,
		.site = verb->site,
	};

	rivet_note_text(verb->context, &note, "unwatched", verb->name,
			"there is no memory to check the queue's requests");
}

static void free_qp(void *data)
{
	struct checked_qp *checked = data;

	if (checked) {
		free(checked->sends);
		free(checked->recvs);
	}
	free(checked);
}

static bool insert(struct checked_qp *checked)
{
	struct checked_qp **node;

	pthread_mutex_lock(&checked->check->lock);
	node = tsearch(checked, &checked->check->qps, by_number);
	node = node && *node == checked ? node : NULL;
	pthread_mutex_unlock(&checked->check->lock);
	return node;
}

/* Starts the checks of a QP that has rings. */
void rivet_check_qp(struct verb *verb, struct rivet_qp *qp, const struct ibv_qp_init_attr_ex *attr)
{
	struct checked_qp *checked = calloc(1, sizeof(*checked));

	qp->ctl->site = verb->site;
	if (checked)
		*checked = (struct checked_qp){
			.qpn = verb->qpn,
			.qp = qp,
			.check = verb->check,
			.sends = new_queue(qp->cap.max_send_wr, qp->cap.max_send_sge),
			.recvs = attr->srq ? NULL : new_queue(qp->cap.max_recv_wr,
							      qp->cap.max_recv_sge),
			.srq = (struct rivet_srq *)attr->srq,
			.signals_all = attr->sq_sig_all,
		};
	if (!checked || !checked->sends || !(checked->recvs || checked->srq) || !insert(checked)) {
		free_qp(checked);
		report_no_memory(verb);
		return;
	}

	qp->checked = checked;
	if (qp->batch)
		rivet_check_batches(&qp->verbs.qp_ex);
}

/* Starts the checks of an SRQ, or moves them to its new size. */
void rivet_check_srq(struct verb *verb, struct rivet_srq *srq, uint32_t depth)
{
	/* Receives complete out of order, and a finished one waits behind an older one. */
	struct checked_queue *old, *queue = new_queue(2 * depth, srq->max_sge);

	if (!queue) {
		report_no_memory(verb);
		return;
	}

	pthread_mutex_lock(&verb->check->lock);
	old = srq->checked;
	if (old) {
		queue->next = old->next;
		queue->first = old->next - old->first > queue->mask ? old->next - queue->mask - 1 :
								      old->first;
		for (uint32_t n = queue->first; n != queue->next; n++)
			memcpy(request_at(queue, n), request_at(old, n), old->stride);
	}
	srq->checked = queue;
	pthread_mutex_unlock(&verb->check->lock);
	free(old);
}

struct checked_qp *rivet_find_qp(struct rivet_check *check, uint32_t qpn)
{
	struct checked_qp **node, key;

	if (likely(check->last_qp && check->last_qp->qpn == qpn))
		return check->last_qp;
	key.qpn = qpn;
	node = tfind(&key, &check->qps, by_number);
	check->last_qp = node ? *node : NULL;
	return check->last_qp;
}

void rivet_qp_sets_read_depth(struct checked_qp *checked, uint32_t depth, uint32_t site)
{
	pthread_mutex_lock(&checked->check->lock);
	checked->read_depth = depth;
	checked->read_depth_site = site;
	pthread_mutex_unlock(&checked->check->lock);
}

/* The program is done with the QP's requests, without their completions. */
static void abandon(struct checked_qp *checked)
{
	struct checked_queue *queues[] = { checked->sends, checked->recvs };

	rivet_check_read_depth(checked);
	rivet_check_signalling(checked);
	for (size_t i = 0; i < ARRAY_SIZE(queues) && queues[i]; i++) {
		rivet_note_spans(checked->check, queues[i], checked->qpn, 0, queues[i]->first,
				 queues[i]->next, IBV_WC_WR_FLUSH_ERR);
		queues[i]->first = queues[i]->next;
	}
	checked->unsignalled = 0;
	checked->has_signalled = false;
}

/* Called just before a reset. */
void rivet_qp_resets(struct checked_qp *checked)
{
	pthread_mutex_lock(&checked->check->lock);
	abandon(checked);
	pthread_mutex_unlock(&checked->check->lock);
}

/* Called just before a QP is destroyed. Pollers of its CQs no longer find it afterwards. */
void rivet_uncheck_qp(struct checked_qp *checked)
{
	pthread_mutex_lock(&checked->check->lock);
	abandon(checked);
	tdelete(checked, &checked->check->qps, by_number);
	checked->check->last_qp = NULL;
	pthread_mutex_unlock(&checked->check->lock);
}

/* Follows rivet_uncheck_qp(). With @err the QP is still there. */
void rivet_qp_destroyed(struct checked_qp *checked, int err)
{
	if (err)
		insert(checked);
	else
		free_qp(checked);
}

static void end_qp(const void *node, VISIT visit, void *unused)
{
	struct checked_qp *checked = *(struct checked_qp *const *)node;

	if (visit == postorder || visit == leaf) {
		rivet_check_read_depth(checked);
		rivet_check_signalling(checked);
	}
}

/*
 * Checks the QPs that are left when their context or their process ends. A signal handler may
 * call exit() while its own thread holds the lock, so this waits only for a moment.
 */
void rivet_end_qps(struct rivet_check *check)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec++;
	if (pthread_mutex_timedlock(&check->lock, &deadline))
		return;
	twalk_r(check->qps, end_qp, NULL);
	pthread_mutex_unlock(&check->lock);
}

void rivet_forget_qps(struct rivet_check *check)
{
	tdestroy(check->qps, free_qp);
}
