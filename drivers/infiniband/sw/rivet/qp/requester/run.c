// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Runs: the short way for consecutive plain requests of one opcode, on the direct path.
 *
 * A plain request is a send, a write or a read on RC or UC whose data is in one piece at both
 * ends, in regions that this CPU has cached. A run finds the peer, locks its responder and
 * checks the connection once. It counts its requests and publishes the ring's tail only before
 * a completion, and at its end.
 *
 * A run decides no error. It makes all of a request's checks, with the functions that the
 * general way uses, before it moves a byte. If one of them fails, the run ends, and the request
 * goes through the cursor and rivet_respond() as though there had been no run.
 */
#include "qp/capture.h"
#include "qp/requester/requester.h"
#include "qp/responder/run.h"

/* Requests that have been carried out, and not yet accounted for. */
struct progress {
	u64 pos;	/* of the next request in the ring */
	u32 requests;
	u32 bytes;
	u32 packets;
};

/* What a run keeps of a request. */
struct plain_request {
	u64 wr_id;
	__be32 imm_data;
	u8 flags;
	struct rvt_wqe_sge remote;
	struct rivet_span local;
};

/* Fault rules, tracepoints and timing must see each request, so they take the general way. */
static bool may_run(const struct rivet_qp *qp)
{
	return (qp->service == RIVET_RC || qp->service == RIVET_UC) && qp->transport->find_dest &&
	       !rivet_fault_enabled() && !trace_rivet_post_enabled() &&
	       !trace_rivet_verdict_enabled() && !trace_rivet_completion_enabled() &&
	       !rivet_counter_is_on(&qp->port->counters, RIVET_C_request_time_ns);
}

/*
 * Whether @entry is worth a run. It is only a hint, since the program can still change the entry.
 * The regions of kernel consumers are never cached.
 */
static bool looks_plain(const struct rivet_qp *qp, const struct rivet_swqe *entry)
{
	if (!qp->context || READ_ONCE(entry->opcode) > IB_WR_RDMA_READ)
		return false;
	return (READ_ONCE(entry->flags) & RIVET_SEND_INLINE) ||
	       (READ_ONCE(entry->count) == 1 && qp->max_sge &&
		READ_ONCE(entry->sg_list[0].length) <= PAGE_SIZE);
}

/* Returns the peer, if no packet of the connection can be too long for either port. */
static struct rivet_qp *find_peer(const struct rivet_qp *qp, const struct rivet_gid *dest)
{
	struct rivet_qp *peer = rivet_qp_find(dest->port, qp->attrs.dest_qpn);

	return peer && peer->service == qp->service && qp->attrs.mtu <= READ_ONCE(qp->port->mtu) &&
	       qp->attrs.mtu <= READ_ONCE(peer->port->mtu) ? peer : NULL;
}

/* Copies @entry, and finds its local memory. Returns false unless it is plain, and has @opcode. */
static bool take_request(const struct rivet_qp *qp, const struct rivet_swqe *entry, u8 opcode,
			 bool is_read, struct plain_request *plain)
{
	/* Each field is read once, since the program can change it after a check. */
	u8 flags = READ_ONCE(entry->flags);
	u16 count = READ_ONCE(entry->count);
	struct rvt_wqe_sge sge;

	if (unlikely(READ_ONCE(entry->opcode) != opcode || READ_ONCE(entry->rdma.reserved) ||
		     !rivet_request_data_ok(qp, flags, count, is_read)))
		return false;

	if (flags & RIVET_SEND_INLINE) {
		plain->local = rivet_linear_span(entry + 1, count);
	} else {
		if (unlikely(count != 1))
			return false;
		rivet_sgl_fetch(&sge, entry->sg_list, 1);
		if (!rivet_resolve_cached(qp->pd, &sge, is_read ? IB_ACCESS_LOCAL_WRITE : 0, 0,
					  sge.length, &plain->local))
			return false;
	}
	plain->wr_id = READ_ONCE(entry->wr_id);
	plain->imm_data = READ_ONCE(entry->imm_data);
	plain->flags = flags;
	plain->remote.addr = READ_ONCE(entry->rdma.addr);
	plain->remote.length = plain->local.length;
	plain->remote.lkey = READ_ONCE(entry->rdma.rkey);
	return likely(plain->local.length && plain->local.length <= PAGE_SIZE &&
		      plain->local.length <= READ_ONCE(qp->port->limits.max_msg_sz) &&
		      rivet_span_is_one_piece(&plain->local, plain->local.length));
}

static void count_flow(struct rivet_qp *qp, enum rivet_role role, enum rivet_kind kind,
		       const struct progress *done)
{
	rivet_count_flow(&this_cpu_ptr(qp->counters)->flows[role][RIVET_PATH_DIRECT][kind],
			 done->requests, done->bytes, done->packets);
}

/* Counts the requests so far at both ends, moves the PSNs on, and frees the ring's entries. */
static void account(struct rivet_qp *qp, struct rivet_qp *peer, enum rivet_kind kind,
		    struct progress *done)
{
	if (!done->requests)
		return;

	count_flow(qp, RIVET_REQUESTER, kind, done);
	qp->req.counts.requests += done->requests;
	qp->req.counts.bytes += done->bytes;
	count_flow(peer, RIVET_RESPONDER, kind, done);
	peer->resp.counts.requests += done->requests;
	peer->resp.counts.bytes += done->bytes;

	qp->req.psn = (qp->req.psn + done->packets) & RIVET_PSN_MASK;
	peer->resp.psn = qp->req.psn;
	qp->req.slots.retired += done->requests;
	rivet_ring_pop_to(&qp->req.ring, done->pos);
	*done = (struct progress){ .pos = done->pos };
}

/* Completes the request that was accounted for last, whose CQ is locked and has room. */
static void complete_send(struct rivet_qp *qp, const struct rivet_opcode *op,
			  const struct plain_request *plain)
	__releases(&qp->send_cq->lock)
{
	const struct ib_wc wc =
		rivet_request_wc(qp, plain->wr_id, op, plain->local.length, IB_WC_SUCCESS);

	rivet_cq_write_user(qp->send_cq, &wc);
	rivet_cq_commit(qp->send_cq, false, &qp->req.slots, qp->req.slots.retired);
}

/* Ends the run, since an overrun takes this QP's responder lock, and then completes as usual. */
static noinline __cold void overrun(struct rivet_qp *qp, struct rivet_qp *peer,
				    const struct rivet_opcode *op, u64 wr_id, u32 length)
	__releases(&peer->resp.lock)
{
	spin_unlock(&peer->resp.lock);
	rivet_request_push(qp, wr_id, op, length, IB_WC_SUCCESS, qp->req.slots.retired);
}

/*
 * The loop of a run, from @entry on. It unlocks the peer, and returns the cost. @kind is a
 * constant, so that each kind gets a loop without the others' branches.
 */
static __always_inline int
run_loop(struct rivet_qp *qp, struct rivet_qp *peer, const struct rivet_swqe *entry,
	 u8 opcode, enum rivet_kind kind, bool takes_recv, int budget)
	__releases(&peer->resp.lock)
{
	const struct rivet_opcode *op = &rivet_opcodes[opcode];
	struct progress done = { .pos = qp->req.ring.take_pos };
	struct plain_request plain;
	struct rivet_span remote;
	int cost = 0;
	u32 length;

	while (take_request(qp, entry, opcode, kind == RIVET_KIND_READ, &plain) &&
	       rivet_resp_prepare(peer, kind, takes_recv, &plain.remote, &remote)) {
		if (takes_recv) {
			spin_lock(&peer->resp.objects.cq->lock);
			if (unlikely(!rivet_cq_has_room(peer->resp.objects.cq))) {
				spin_unlock(&peer->resp.objects.cq->lock);
				break;
			}
		}

		length = plain.local.length;
		if (kind == RIVET_KIND_READ)
			rivet_copy_piece(&plain.local, &remote, length);
		else
			rivet_copy_piece(&remote, &plain.local, length);

		cost += RIVET_STEP_COST + length;
		done.pos = rivet_ring_next(&qp->req.ring, done.pos);
		done.requests++;
		done.bytes += length;
		done.packets += rivet_packets(length, qp->attrs.mtu);

		if (takes_recv) {
			account(qp, peer, kind, &done);
			rivet_resp_complete_prepared(peer, op, length, plain.imm_data,
						     plain.flags & RIVET_SEND_SOLICITED);
		}
		if (rivet_request_is_signaled(qp, plain.flags, IB_WC_SUCCESS)) {
			account(qp, peer, kind, &done);
			spin_lock(&qp->send_cq->lock);
			if (unlikely(!rivet_cq_has_room(qp->send_cq))) {
				spin_unlock(&qp->send_cq->lock);
				overrun(qp, peer, op, plain.wr_id, length);
				return cost;
			}
			complete_send(qp, op, &plain);
		}

		/* The QP's own responder can move it to ERR at any time. */
		entry = rivet_ring_ready(&qp->req.ring, done.pos);
		if (!entry || cost >= budget || READ_ONCE(qp->state) != IB_QPS_RTS)
			break;
	}
	account(qp, peer, kind, &done);
	spin_unlock(&peer->resp.lock);
	return cost;
}

/**
 * rivet_send_run() - carry out the plain requests at the front of a send queue
 * @qp: may start a request, and has none in progress; its requester's lock is held
 * @entry: the oldest entry of its ring
 * @budget: the cost after which to stop
 *
 * Its helpers are inlined so that spans and completions stay in registers.
 *
 * Return: the cost of the run, which is 0 if the oldest request is not plain.
 */
__flatten int rivet_send_run(struct rivet_qp *qp, const struct rivet_swqe *entry, int budget)
{
	const struct rivet_gid *src, *dest;
	struct rivet_qp *peer;
	u8 opcode;

	if (!may_run(qp) || !looks_plain(qp, entry))
		return 0;
	src = rivet_port_source(qp->port, &qp->attrs.av);
	dest = src ? qp->transport->find_dest(qp, &qp->attrs.av, src) : NULL;
	peer = dest ? find_peer(qp, dest) : NULL;
	if (!peer)
		return 0;
	if (rivet_capture_enabled() && (rivet_qp_is_tapped(qp) || rivet_qp_is_tapped(peer)))
		return 0;

	opcode = READ_ONCE(entry->opcode);
	spin_lock(&peer->resp.lock);
	if (likely(rivet_resp_admits_run(peer, dest, qp, src, opcode))) {
		switch (opcode) {
		case IB_WR_RDMA_WRITE:
			return run_loop(qp, peer, entry, opcode, RIVET_KIND_WRITE, false, budget);
		case IB_WR_SEND:
		case IB_WR_SEND_WITH_IMM:
			return run_loop(qp, peer, entry, opcode, RIVET_KIND_SEND, true, budget);
		case IB_WR_RDMA_WRITE_WITH_IMM:
			return run_loop(qp, peer, entry, opcode, RIVET_KIND_WRITE, true, budget);
		case IB_WR_RDMA_READ:
			return run_loop(qp, peer, entry, opcode, RIVET_KIND_READ, false, budget);
		}
	}
	spin_unlock(&peer->resp.lock);
	return 0;
}
