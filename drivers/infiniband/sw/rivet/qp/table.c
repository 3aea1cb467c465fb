// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A port's QPs, by their numbers. */
#include "qp/qp.h"

/* The lowest numbers are special, and the highest one means multicast. */
#define RIVET_QPN_RANGE XA_LIMIT(16, RIVET_QPN_MASK - 1)

struct rivet_qp * __percpu *rivet_qp_cache __read_mostly;

/*
 * Gives the QP a number, and lets sections find it. Numbers are allocated cyclically, so that
 * late packets for a destroyed QP do not reach a new one.
 */
int rivet_qp_publish(struct rivet_qp *qp, enum ib_qp_type type)
{
	struct rivet_port *port = qp->port;
	int err;

	if (type == IB_QPT_SMI || type == IB_QPT_GSI) {
		qp->ibqp.qp_num = type == IB_QPT_SMI ? RIVET_SMI_QPN : RIVET_GSI_QPN;
		return xa_insert(&port->qps, qp->ibqp.qp_num, qp, GFP_KERNEL);
	}

	/* Only reserve the entry: no section may find the QP before its accessors have the QPN. */
	err = xa_alloc_cyclic(&port->qps, &qp->ibqp.qp_num, NULL, RIVET_QPN_RANGE,
			      &port->next_qpn, GFP_KERNEL);
	if (err < 0)
		return err;
	qp->req.accessor->qpn = qp->ibqp.qp_num;
	qp->resp.accessor->qpn = qp->ibqp.qp_num;
	/* The entry is reserved, so this allocates nothing. */
	xa_store(&port->qps, qp->ibqp.qp_num, qp, GFP_KERNEL);
	return 0;
}

static void clear_cache_entry(int cpu, u32 group)
{
	per_cpu_ptr(rivet_qp_cache, cpu)[group - RIVET_GROUP_QPS] = NULL;
}

/* On return, every section that found the QP by its number has ended, and no other can find it. */
void rivet_qp_unpublish(struct rivet_qp *qp)
{
	xa_erase(&qp->port->qps, qp->ibqp.qp_num);
	rivet_wait_users(RIVET_GROUP_QPS + rivet_qp_group(qp->port, qp->ibqp.qp_num),
			 clear_cache_entry);
}

struct rivet_qp *rivet_qp_find_slow(struct rivet_port *port, u32 qpn)
{
	u32 place = rivet_qp_group(port, qpn);
	struct rivet_qp *qp;

	rivet_section_use(RIVET_GROUP_QPS + place);
	qp = xa_load(&port->qps, qpn);
	if (qp)
		raw_cpu_write(rivet_qp_cache[place], qp);
	return qp;
}

/* Like rivet_qp_find(), but finds the first QP at or above *@qpn, and stores its number there. */
struct rivet_qp *rivet_qp_find_from(struct rivet_port *port, unsigned long *qpn)
{
	struct rivet_qp *qp = NULL;

	while (!qp && xa_find(&port->qps, qpn, RIVET_QPN_MASK, XA_PRESENT))
		qp = rivet_qp_find(port, *qpn);
	return qp;
}

/* Calls @visit for each QP except QP 0, each time in a new section. May sleep. */
void rivet_qps_visit(struct rivet_port *port, void (*visit)(struct rivet_qp *qp, const void *arg),
		     const void *arg)
{
	unsigned long qpn = RIVET_SMI_QPN;
	struct rivet_qp *qp;

	do {
		qpn++;
		rivet_section_enter();
		qp = rivet_qp_find_from(port, &qpn);
		if (qp)
			visit(qp, arg);
		rivet_section_exit();
		cond_resched();
	} while (qp);
}

int rivet_qp_cache_init(void)
{
	rivet_qp_cache = __alloc_percpu(RIVET_QP_GROUPS * sizeof(*rivet_qp_cache), SMP_CACHE_BYTES);
	return rivet_qp_cache ? 0 : -ENOMEM;
}

void rivet_qp_cache_exit(void)
{
	free_percpu(rivet_qp_cache);
}
