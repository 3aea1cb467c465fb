// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Finds the bugs that happen to work on rivet, and on an adapter only most of the time. */
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check/requests.h"

/* A QP reports each kind of bug at most so often, since a report costs a system call. */
#define MAX_REPORTS 100

static struct rivet_qp_facts facts_of(const struct checked_qp *checked)
{
	struct rivet_qp_facts facts = { .qpn = checked->qpn, .peer_read_depth = -1 };
	int saved = errno;

	ioctl(to_context(checked->check->context)->doorbell_fd, RIVET_IOCTL_QP_FACTS, &facts);
	errno = saved;
	return facts;
}

/*
 * Whether the peer may have told the program that @request has arrived, with a message or with a
 * write. A program may then rely on that in place of the completion.
 */
static bool may_have_heard(const struct checked_qp *checked, const struct request *request)
{
	return checked->replies != request->replies ||
	       (uint32_t)facts_of(checked).incoming != checked->receives;
}

static const char *operation(const struct request *request)
{
	switch (request->opcode) {
	case RIVET_SPAN_RECV:
		return "receive";
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return "write";
	case IBV_WR_RDMA_READ:
		return "read";
	default:
		return has_source(request) ? "send" : "atomic";
	}
}

static __printf(6, 7) void report(struct checked_qp *checked, const struct request *request,
				  const char *check, bool unsure, uint32_t other_site,
				  const char *format, ...)
{
	const struct rivet_note note = {
		.kind = RIVET_NOTE_FINDING,
		.flags = RIVET_NOTE_WR_ID | (unsure ? RIVET_NOTE_UNSURE : 0),
		.qpn = checked->qpn,
		.site = request->site,
		.other_site = other_site,
		.value = request->wr_id,
	};
	bool is_recv = request->opcode == RIVET_SPAN_RECV;
	char text[MAX_TEXT];
	va_list values;

	va_start(values, format);
	vsnprintf(text, sizeof(text), format, values);
	va_end(values);
	rivet_note_text(checked->check->context, &note, check,
			!is_recv ? "ibv_post_send" :
			checked->srq ? "ibv_post_srq_recv" : "ibv_post_recv", text);
}

static bool may_report(struct checked_qp *checked, enum repeatable bug)
{
	return checked->reports[bug] < MAX_REPORTS && ++checked->reports[bug];
}

static bool is_unsure(const struct checked_qp *checked, const struct request *request)
{
	return has_source(request) && may_have_heard(checked, request);
}

static bool check_regions(struct checked_qp *checked, const struct request *request)
{
	for (int i = 0; i < request->count; i++) {
		uint32_t lkey = request->pieces[i].lkey;

		if (rivet_find_region(checked->check, lkey))
			continue;
		if (may_report(checked, DEREGISTERED))
			report(checked, request, "region-deregistered", is_unsure(checked, request),
			       rivet_removal_site(checked->check, lkey),
			       "the region of a %s of %u bytes was deregistered before its completion was polled",
			       operation(request), request->length);
		return false;
	}
	return true;
}

static bool is_mapped(const struct request *request)
{
	static size_t page;
	int saved = errno;
	bool mapped = true;

	page = page ?: (size_t)sysconf(_SC_PAGESIZE);
	for (const struct piece *piece = request->pieces;
	     mapped && piece < request->pieces + request->count; piece++) {
		size_t offset = piece->host % page;

		mapped = !piece->host ||
			 !msync((void *)(piece->host - offset), piece->length + offset, MS_ASYNC) ||
			 errno != ENOMEM;
	}
	errno = saved;
	return mapped;
}

/* Checks a request that has succeeded. For a send, at_completion is up to date. */
void rivet_check_request(struct checked_qp *checked, const struct request *request)
{
	bool unmapped;

	if (unlikely(request->removals != checked->check->removals) &&
	    !check_regions(checked, request))
		return;
	if (!(checked->check->flags & RIVET_WATCH_SOURCES))
		return;

	unmapped = has_source(request) ? request->at_completion == DIGEST_UNREADABLE :
					 !is_mapped(request);
	if (unlikely(unmapped)) {
		/* A region keeps its pages, so a program may send from one that it has unmapped. */
		if (may_report(checked, UNMAPPED))
			report(checked, request, "buffer-unmapped", is_unsure(checked, request) ||
			       (has_source(request) && request->at_post == DIGEST_UNREADABLE), 0,
			       "the buffer of a %s of %u bytes was unmapped before its completion was polled",
			       operation(request), request->length);
	} else if (unlikely(has_source(request) && request->at_completion != request->at_post)) {
		if (may_report(checked, SOURCE_CHANGED))
			report(checked, request, "source-changed", is_unsure(checked, request), 0,
			       "the source of a %s of %u bytes changed before its completion was polled",
			       operation(request), request->length);
	}
}

/*
 * Checks a send queue whose life is over. Unsignalled requests do no harm if the peer has answered
 * them, or if they are few and have no buffers to reuse.
 */
void rivet_check_signalling(struct checked_qp *checked)
{
	struct checked_queue *queue = checked->sends;
	uint32_t depth = checked->qp->cap.max_send_wr;
	const struct request *last = request_at(queue, queue->next - 1);
	bool has_buffers = false;

	if (checked->has_signalled || !checked->unsignalled || queue->first == queue->next)
		return;

	for (uint32_t n = queue->first; n != queue->next; n++)
		has_buffers |= request_at(queue, n)->count;
	report(checked, last, "never-signalled",
	       may_have_heard(checked, last) || (!has_buffers && checked->unsignalled < depth / 2),
	       0,
	       "none of the QP's %u requests was signalled, and its send queue is full after %u",
	       checked->unsignalled, depth);
	checked->unsignalled = 0;
}

/*
 * Compares a new max_rd_atomic with the peer's limit. That is done at the next post or at the
 * QP's end, because the peer may be set up after this QP.
 */
void rivet_check_read_depth(struct checked_qp *checked)
{
	struct rivet_note note = {
		.kind = RIVET_NOTE_FINDING,
		.qpn = checked->qpn,
		.site = checked->read_depth_site,
	};
	int limit = checked->read_depth ? facts_of(checked).peer_read_depth : -1;
	char text[MAX_TEXT];

	if (limit >= 0 && checked->read_depth > (uint32_t)limit) {
		snprintf(text, sizeof(text),
			 "max_rd_atomic is %u, and the peer's max_dest_rd_atomic is %d",
			 checked->read_depth, limit);
		rivet_note_text(checked->check->context, &note, "read-depth", "ibv_modify_qp",
				text);
	}
	checked->read_depth = 0;
}
