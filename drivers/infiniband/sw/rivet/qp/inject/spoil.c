// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Changes a byte of a message, where no check sees it. The source stays as it is. */
#include "qp/requester/request.h"

/* One span is cut in three. */
struct rivet_spoilt {
	struct rivet_span spans[RIVET_MAX_SGE + 2];
	u8 byte;
};

static DEFINE_PER_CPU(struct rivet_spoilt, spoilt);

static struct rivet_span *add_part(struct rivet_span *to, struct rivet_span span, u32 from, u32 end)
{
	if (from == end)
		return to;

	span.start += from;
	span.length = end - from;
	*to = span;
	return to + 1;
}

/* For a segment at @offset of its message. The new list holds until the section's next one. */
void rivet_spoil_source(struct rivet_segment *seg, u32 offset, struct rivet_spoil spoil)
{
	struct rivet_spoilt *own = this_cpu_ptr(&spoilt);
	const struct rivet_span *span = seg->data;
	struct rivet_span *to = own->spans;
	u32 at = spoil.at - offset, done;

	if (!spoil.mask || at >= seg->length)
		return;

	for (done = 0; done < seg->length; done += span++->length) {
		if (at - done >= span->length) {
			*to++ = *span;
			continue;
		}
		own->byte = *(u8 *)rivet_span_addr(span, at - done) ^ spoil.mask;
		to = add_part(to, *span, 0, at - done);
		*to = rivet_linear_span(&own->byte, sizeof(own->byte));
		to->cached = span->cached;
		to++->own = span->own;
		to = add_part(to, *span, at - done + 1, span->length);
	}
	seg->data = own->spans;
}

/* For the read or atomic in the private copy, once all its data has landed. */
void rivet_spoil_result(struct rivet_qp *qp, struct rivet_spoil spoil)
{
	struct rivet_requester *req = &qp->req;
	struct rivet_span span;

	/* The rules may have seen another entry than the engine, if it was overwritten. */
	if (!spoil.mask || spoil.at >= req->length)
		return;

	if (!rivet_sgl_resolve(req->accessor, qp->pd, req->wqe->sg_list, IB_ACCESS_LOCAL_WRITE,
			       spoil.at, 1, &span).reason)
		*(u8 *)rivet_span_addr(&span, 0) ^= spoil.mask;
}
