// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Carries out corrupt rules: changes one byte of a message so that no check, not even the
 * ICRC, notices. The sender's buffer is not modified.
 */
#include "fault/fault.h"
#include "objects/memory/resolve.h"

/*
 * A copy of a segment's spans, in which one is split in three: the bytes before the
 * corrupted one, @byte, and the bytes after it. Each CPU has one, and uses it only in a
 * section.
 */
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
 * Returns the spans to transmit for the @length bytes at @offset of a message. That is
 * @spans itself unless the byte to corrupt is among them. Otherwise it is this CPU's copy,
 * which is valid until the next call or the end of the section.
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

/* Changes the result of a read or an atomic, once all its @length bytes are in @sge. */
void rivet_fault_corrupt_result(struct rivet_accessor *who, const struct rivet_pd *pd,
				const struct rvt_wqe_sge *sge, u32 length,
				struct rivet_corruption corruption)
{
	struct rivet_span span;

	/*
	 * The offset can be out of range if the program has shortened the request in the
	 * ring since the rule saw it.
	 */
	if (!corruption.mask || corruption.at >= length)
		return;

	if (!rivet_sgl_resolve(who, pd, sge, IB_ACCESS_LOCAL_WRITE, corruption.at, 1, &span).reason)
		*(u8 *)rivet_span_addr(&span, 0) ^= corruption.mask;
}
