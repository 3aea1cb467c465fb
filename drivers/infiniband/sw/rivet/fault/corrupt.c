// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Changes a byte of a message, where no check sees it. The source stays as it is. */
#include "fault/fault.h"
#include "objects/memory/resolve.h"

/* One span is cut in three. */
struct rivet_corrupted {
	struct rivet_span spans[RIVET_MAX_SGE + 2];
	u8 byte;
};

static DEFINE_PER_CPU(struct rivet_corrupted, corrupted);

static struct rivet_span *add_part(struct rivet_span *to, struct rivet_span span, u32 from, u32 end)
{
	if (from == end)
		return to;

	span.start += from;
	span.length = end - from;
	*to = span;
	return to + 1;
}

/*
 * Returns the list of spans to transmit for the @length bytes at @offset of a message.
 * A new list is valid until this section calls again.
 */
const struct rivet_span *rivet_fault_corrupt_payload(const struct rivet_span *spans, u32 offset,
						     u32 length, struct rivet_corruption corruption)
{
	struct rivet_corrupted *own = this_cpu_ptr(&corrupted);
	const struct rivet_span *span = spans;
	struct rivet_span *to = own->spans;
	u32 at = corruption.at - offset, done;

	if (!corruption.mask || at >= length)
		return spans;

	for (done = 0; done < length; done += span++->length) {
		if (at - done >= span->length) {
			*to++ = *span;
			continue;
		}
		own->byte = *(u8 *)rivet_span_addr(span, at - done) ^ corruption.mask;
		to = add_part(to, *span, 0, at - done);
		*to = rivet_linear_span(&own->byte, sizeof(own->byte));
		to->cached = span->cached;
		to++->own = span->own;
		to = add_part(to, *span, at - done + 1, span->length);
	}
	return own->spans;
}

/* Changes the result of a read or an atomic, once all its @length bytes have landed in @sge. */
void rivet_fault_corrupt_result(struct rivet_accessor *who, const struct rivet_pd *pd,
				const struct rvt_wqe_sge *sge, u32 length,
				struct rivet_corruption corruption)
{
	struct rivet_span span;

	/* The rules may have seen a longer request, if the program has overwritten the entry. */
	if (!corruption.mask || corruption.at >= length)
		return;

	if (!rivet_sgl_resolve(who, pd, sge, IB_ACCESS_LOCAL_WRITE, corruption.at, 1, &span).reason)
		*(u8 *)rivet_span_addr(&span, 0) ^= corruption.mask;
}
