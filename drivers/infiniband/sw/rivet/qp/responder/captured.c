// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Captures a segment that is delivered without packets, and the packets of its answer. */
#include "qp/capture.h"

/* Returns false if a responder on the wire would send nothing back. */
static bool describe_answer(const struct rivet_qp *qp, const struct rivet_segment *seg,
			    enum rivet_verdict verdict, struct rivet_packet *pkt)
{
	struct rivet_cursor result = { .span = seg->data };

	*pkt = (struct rivet_packet){
		.type = RIVET_ACKNOWLEDGE,
		.service = seg->service,
		.first = true,
		.last = true,
		.pkey = seg->pkey,
		.dest_qpn = seg->src_qpn,
		.psn = seg->psn,
		.verdict = verdict,
		.rnr_timer = seg->rnr_timer,
		.msn = READ_ONCE(qp->resp.counts.requests),
	};
	if (verdict == RIVET_BAD_SEQUENCE) {
		pkt->psn = seg->why.detail;
		return seg->why.reason == RIVET_PSN_AHEAD;
	}
	if (verdict != RIVET_DONE)
		return verdict == RIVET_NOT_READY || rivet_verdict_is_fatal(verdict);

	if (seg->op->action == RIVET_READ) {
		pkt->type = RIVET_READ_RESPONSE;
		pkt->length = seg->length;
		return seg->data;
	}
	if (seg->op->local_access) {
		pkt->type = RIVET_ATOMIC_RESPONSE;
		rivet_capture_bytes(&pkt->original, result, sizeof(pkt->original));
	} else if (seg->op->rd_atomic) {
		/* A flush and an atomic write are answered like an empty read. */
		pkt->type = RIVET_READ_RESPONSE;
	} else {
		pkt->psn = rivet_psn_after(seg) - 1;
	}
	return true;
}

static void capture_answer(const struct rivet_taps *taps, const struct rivet_segment *seg,
			   const struct rivet_gid *dest, const struct rivet_packet *answer)
{
	struct rivet_captured there, back;

	if (!rivet_taps_any(taps))
		return;

	there = rivet_segment_ends(taps->port, seg, dest);
	back = there;
	memcpy(back.sgid, there.dgid, sizeof(back.sgid));
	memcpy(back.dgid, there.sgid, sizeof(back.dgid));
	back.slid = there.dlid;
	back.dlid = there.slid;
	back.incoming = !there.incoming;
	rivet_capture(taps, &back, answer, rivet_mtu_bytes(seg->mtu),
		      (struct rivet_cursor){ .span = seg->data });
}

/*
 * rivet_respond_as(), while anything is being captured. A watch that is at both ends gets each
 * packet once. The request is captured before it is carried out, because the receiver could
 * otherwise get its reply into the capture first.
 */
enum rivet_verdict rivet_respond_captured(struct rivet_qp *qp, const struct rivet_gid *dest,
					  struct rivet_segment *seg)
{
	struct rivet_packet pkt = rivet_packet_of(seg);
	struct rivet_taps here = rivet_receivers_taps(qp, dest, &pkt, seg->sgid, seg->slid);
	struct rivet_taps *sender = seg->taps;
	enum rivet_verdict verdict;

	if (sender) {
		if (here.of_program == sender->of_program)
			here.of_program = NULL;
		if (here.of_port == sender->of_port)
			here.of_port = NULL;
		if (!sender->served)
			rivet_capture_segment(sender, seg, NULL);
		sender->served = true;
	}
	rivet_capture_segment(&here, seg, dest);

	verdict = rivet_respond_as(qp, dest, seg);
	if (qp && rivet_is_reliable(seg->service) && describe_answer(qp, seg, verdict, &pkt)) {
		if (sender)
			capture_answer(sender, seg, NULL, &pkt);
		capture_answer(&here, seg, dest, &pkt);
	}
	return verdict;
}
