/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Protection domains, memory regions, their keys and their bounds. */
#ifndef RIVET_MR_H
#define RIVET_MR_H

#include <linux/rhashtable-types.h>
#include <rdma/ib_verbs.h>
#include <rdma/rivet-abi.h>

#include "base/why.h"
#include "objects/copy.h"

/* Constant. */
struct rivet_pd {
	struct ib_pd ibpd;
	struct rhashtable *keys;	/* the device's */
	u32 id;
};

enum rivet_mr_kind {
	RIVET_MR_PINNED,	/* @pages holds the memory */
	RIVET_MR_DMA,		/* an address is a kernel address */
};

/* The bytes come in the order of the access flags that they need. */
enum rivet_mr_counter {
	RIVET_MR_LOCAL_READ,
	RIVET_MR_LOCAL_WRITE,
	RIVET_MR_REMOTE_WRITE,
	RIVET_MR_REMOTE_READ,
	RIVET_MR_REMOTE_ATOMIC,
	RIVET_MR_REFUSED,
	RIVET_MR_COUNTERS,
};

struct rivet_mr_counters {
	local64_t value[RIVET_MR_COUNTERS];
};

/* Found by key in sections; constant while it can be. */
struct rivet_mr {
	struct rhash_head node;
	u32 index;		/* the key without its low byte */
	u32 key;
	const struct rivet_pd *pd;
	enum rivet_mr_kind kind;
	u32 access;		/* enum ib_access_flags */
	u64 iova;
	u64 length;
	void **pages;
	u32 page_offset;	/* of @iova in the first page */
	struct rivet_mr_counters __percpu *counters;
	struct ib_umem *umem;
	struct ib_mr ibmr;
};

static inline struct rivet_pd *to_rivet_pd(struct ib_pd *ibpd)
{
	return container_of(ibpd, struct rivet_pd, ibpd);
}

static inline struct rivet_mr *to_rivet_mr(struct ib_mr *ibmr)
{
	return container_of(ibmr, struct rivet_mr, ibmr);
}

int rivet_keys_init(struct rhashtable *keys);
int rivet_mr_publish(struct rivet_mr *mr);
void rivet_mr_revoke(struct rivet_mr *mr);
u64 rivet_mr_count(const struct rivet_mr *mr, enum rivet_mr_counter counter);

struct rivet_why rivet_mr_resolve(const struct rivet_pd *pd,
				  const struct rvt_wqe_sge *sge, u32 access,
				  u32 offset, u32 length, struct rivet_span *span);

/**
 * rivet_sgl_resolve() - rivet_mr_resolve() for a scatter list
 * @pd: the domain that the regions must be in
 * @sge: a private list of at least @offset + @length bytes
 * @access: the rights needed
 * @offset: where the part starts in the list
 * @length: its length
 * @spans: receives the part; has room for as many entries as the list
 *
 * Only the entries that the part touches are checked.
 *
 * Return: the reason for refusing, or RIVET_NO_REASON.
 */
static __always_inline struct rivet_why
rivet_sgl_resolve(const struct rivet_pd *pd, const struct rvt_wqe_sge *sge,
		  u32 access, u32 offset, u32 length, struct rivet_span *spans)
{
	struct rivet_why why;
	u32 part;

	for (; length; sge++) {
		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		part = min(length, sge->length - offset);
		why = rivet_mr_resolve(pd, sge, access, offset, part, spans++);
		if (why.reason)
			return why;
		offset = 0;
		length -= part;
	}
	return rivet_why(RIVET_NO_REASON, 0);
}

/**
 * rivet_sgl_fetch() - copy a scatter list out of a ring
 * @to: private memory
 * @from: the list in the ring
 * @count: entries, already checked against the size of both
 *
 * Return: the total length of the copy.
 */
static inline u64 rivet_sgl_fetch(struct rvt_wqe_sge *to,
				  const struct rvt_wqe_sge *from, u32 count)
{
	u64 length = 0;

	for (; count--; to++, from++) {
		to->addr = READ_ONCE(from->addr);
		to->length = READ_ONCE(from->length);
		to->lkey = READ_ONCE(from->lkey);
		length += to->length;
	}
	return length;
}

#endif
