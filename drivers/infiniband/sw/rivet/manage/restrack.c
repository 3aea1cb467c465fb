// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The details that rivet adds to `rdma -dd resource` and `rdma statistic show mr`. Any user
 * can read them, so they must not include a key or an address.
 */
#include <rdma/rdma_cm.h>

#include "manage/device.h"
#include "objects/memory/region_cache.h"
#include "qp/report.h"
#include "verbs/mr.h"

/* A nest of attributes that is being written. Once @full is set, the put_*() calls do nothing. */
struct details {
	struct sk_buff *msg;
	struct nlattr *nest;
	bool full;
};

static struct details begin(struct sk_buff *msg, int type)
{
	struct nlattr *nest = nla_nest_start_noflag(msg, type);

	return (struct details){ .msg = msg, .nest = nest, .full = !nest };
}

static void put_number(struct details *d, const char *name, u32 value)
{
	d->full = d->full || rdma_nl_put_driver_u32(d->msg, name, value);
}

static void put_text(struct details *d, const char *name, const char *text)
{
	d->full = d->full || rdma_nl_put_driver_string(d->msg, name, text);
}

/* On -EMSGSIZE the RDMA core removes the whole entry, so the nest needs no cancelling. */
static int end(struct details *d)
{
	if (d->full)
		return -EMSGSIZE;
	nla_nest_end(d->msg, d->nest);
	return 0;
}

static void put_why(struct details *d, const struct rivet_why *why,
		    const char *reason, const char *place, const char *detail)
{
	const struct rivet_reason_info *info = &rivet_reasons[why->reason];

	if (!why->reason)
		return;

	put_text(d, reason, info->name);
	if (why->place)
		put_text(d, place, rivet_place_names[why->place]);
	if (info->has_detail)
		put_number(d, detail, rivet_why_detail(*why));
}

static int rivet_fill_qp(struct sk_buff *msg, struct ib_qp *ibqp)
{
	struct rivet_qp_report qp;
	struct details d;

	if (!rivet_qp_report(to_rivet_qp(ibqp), &qp, NULL))
		return 0;

	d = begin(msg, RDMA_NLDEV_ATTR_DRIVER);
	put_text(&d, "transport", qp.transport);
	put_text(&d, "mode", qp.polling ? "poll" : "doorbell");
	put_number(&d, "sq_fill", qp.sq_fill);
	put_number(&d, "sq_depth", qp.sq_depth);
	if (qp.has_rq) {
		put_number(&d, "rq_fill", qp.rq_fill);
		put_number(&d, "rq_depth", qp.rq_depth);
	}
	put_number(&d, "sq_psn", qp.sq_psn);
	put_number(&d, "rq_psn", qp.rq_psn);
	put_text(&d, "waiting_for", qp.waiting_for ?: "nothing");
	put_why(&d, &qp.refusal.why, "refusal", "refusal_in", "refusal_detail");
	put_why(&d, &qp.failure.why, "error", "error_in", "error_detail");
	return end(&d);
}

static int rivet_fill_cq(struct sk_buff *msg, struct ib_cq *ibcq)
{
	struct rivet_cq_report cq;
	struct details d;

	if (!rivet_cq_report(to_rivet_cq(ibcq), &cq))
		return 0;

	d = begin(msg, RDMA_NLDEV_ATTR_DRIVER);
	put_number(&d, "fill", cq.fill);
	put_number(&d, "depth", cq.depth);
	put_text(&d, "armed", cq.arm & RIVET_CQ_ARM_NEXT ? "next" :
			      cq.arm & RIVET_CQ_ARM_SOLICITED ? "solicited" : "no");
	if (cq.overrun)
		put_text(&d, "error", rivet_reasons[RIVET_CQ_OVERRUN].name);
	return end(&d);
}

static int rivet_fill_srq(struct sk_buff *msg, struct ib_srq *ibsrq)
{
	struct rivet_srq_report srq;
	struct details d;

	if (!rivet_srq_report(to_rivet_srq(ibsrq), &srq))
		return 0;

	d = begin(msg, RDMA_NLDEV_ATTR_DRIVER);
	put_number(&d, "fill", srq.fill);
	put_number(&d, "depth", srq.depth);
	put_number(&d, "limit", srq.limit);
	if (srq.failed)
		put_text(&d, "error", rivet_reasons[RIVET_RING_CORRUPT].name);
	return end(&d);
}

static int rivet_fill_mr(struct sk_buff *msg, struct ib_mr *ibmr)
{
	static const char *const kinds[RIVET_REGION_KINDS] = {
		[RIVET_REGION_PINNED]	 = "pinned",
		[RIVET_REGION_DEVICE]	 = "device_memory",
		[RIVET_REGION_DMABUF]	 = "dmabuf",
		[RIVET_REGION_DMA]	 = "dma",
		[RIVET_REGION_NULL]	 = "null",
		[RIVET_REGION_ON_DEMAND] = "on_demand",
		[RIVET_REGION_FAST]	 = "fast",
	};
	const struct rivet_region *region = &to_rivet_mr(ibmr)->region;
	struct details d = begin(msg, RDMA_NLDEV_ATTR_DRIVER);
	u32 rights = READ_ONCE(region->access);
	const char access[] = {
		rights & IB_ACCESS_LOCAL_WRITE ? 'l' : '-',
		rights & IB_ACCESS_REMOTE_READ ? 'r' : '-',
		rights & IB_ACCESS_REMOTE_WRITE ? 'w' : '-',
		rights & IB_ACCESS_REMOTE_ATOMIC ? 'a' : '-',
		0,
	};

	put_text(&d, "kind", kinds[READ_ONCE(region->kind)]);
	put_text(&d, "access", access);
	return end(&d);
}

static void put_count(struct details *d, const char *name, u64 value)
{
	d->full = d->full || rdma_nl_stat_hwcounter_entry(d->msg, name, value);
}

/*
 * Adds an on-demand region's counters, under the names that mlx5 uses. The section keeps a
 * concurrent re-registration from freeing region->odp.
 */
static void put_page_counts(struct details *d, const struct rivet_region *region)
{
	static const char *const names[RIVET_ODP_COUNTERS] = {
		[RIVET_ODP_PAGE_FAULTS]	  = "page_faults",
		[RIVET_ODP_INVALIDATIONS] = "page_invalidations",
		[RIVET_ODP_PREFETCHES]	  = "page_prefetch",
	};
	const struct rivet_odp *odp;
	int i;

	rivet_section_enter();
	odp = READ_ONCE(region->odp);
	for (i = 0; odp && i < RIVET_ODP_COUNTERS; i++)
		put_count(d, names[i], atomic64_read(&odp->counts[i]));
	rivet_section_exit();
}

static int rivet_fill_mr_counters(struct sk_buff *msg, struct ib_mr *ibmr)
{
	static const char *const names[RIVET_REGION_COUNTERS] = {
		[RIVET_REGION_LOCAL_READ]    = "local_read_bytes",
		[RIVET_REGION_LOCAL_WRITE]   = "local_write_bytes",
		[RIVET_REGION_REMOTE_WRITE]  = "remote_write_bytes",
		[RIVET_REGION_REMOTE_READ]   = "remote_read_bytes",
		[RIVET_REGION_REMOTE_ATOMIC] = "remote_atomic_bytes",
		[RIVET_REGION_REFUSED]	     = "refused_accesses",
	};
	const struct rivet_region *region = &to_rivet_mr(ibmr)->region;
	struct details d = begin(msg, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
	int i;

	rivet_region_sync(region);
	for (i = 0; i < RIVET_REGION_COUNTERS; i++)
		put_count(&d, names[i], atomic64_read(&region->counts[i]));
	put_page_counts(&d, region);
	return end(&d);
}

/* Adds the fields of the former struct rdma_cm_id_stats that the RDMA core does not report. */
static int rivet_fill_cm_id(struct sk_buff *msg, struct rdma_cm_id *id)
{
	struct details d = begin(msg, RDMA_NLDEV_ATTR_DRIVER);

	put_number(&d, "bound_dev_if", id->route.addr.dev_addr.bound_dev_if);
	put_number(&d, "node_type", RDMA_NODE_IB_CA);
	put_number(&d, "qp_type", id->qp_type);
	return end(&d);
}

const struct ib_device_ops rivet_restrack_ops = {
	.fill_res_cm_id_entry = rivet_fill_cm_id,
	.fill_res_cq_entry = rivet_fill_cq,
	.fill_res_mr_entry = rivet_fill_mr,
	.fill_res_qp_entry = rivet_fill_qp,
	.fill_res_srq_entry = rivet_fill_srq,
	.fill_stat_mr_entry = rivet_fill_mr_counters,
};
