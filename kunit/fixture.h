/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Test fixtures: verbs objects that belong to no device. Each is freed when its test ends. */
#ifndef RIVET_KUNIT_FIXTURE_H
#define RIVET_KUNIT_FIXTURE_H

#include <kunit/test.h>

#include "qp/qp.h"

#define RIVET_TEST_REMOTE \
	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)
#define RIVET_TEST_ACCESS	(IB_ACCESS_LOCAL_WRITE | RIVET_TEST_REMOTE)

#define RIVET_TEST_PEER_QPN	0x4321
#define RIVET_TEST_QKEY		0x1234567
#define RIVET_TEST_PSN		0x100
#define RIVET_TEST_RNR_TIMER	12

/* A QP in RTR with a path MTU of 256, whose peer has the same address. */
struct rivet_test_qp {
	struct rivet_qp qp;
	struct rivet_port *port;
	struct rivet_gid gid;
	struct rivet_pd *pd;
	struct rivet_cq *cq;
	unsigned long events;	/* a bit for each enum ib_event_type seen */
};

extern const struct rivet_shm_source rivet_test_kernel;

void *rivet_test_alloc(struct kunit *test, size_t size);
void rivet_test_defer(struct kunit *test, kunit_action_t *action, void *data);

struct rivet_port *rivet_test_port(struct kunit *test);
struct rivet_pd *rivet_test_pd(struct kunit *test);
struct rivet_region *rivet_test_mr(struct kunit *test, struct rivet_pd *pd, u64 iova,
				   u32 length, u32 page_offset, u32 access);
struct rivet_cq *rivet_test_cq(struct kunit *test, u32 cqe);
struct rivet_test_qp *rivet_test_qp(struct kunit *test, enum ib_qp_type type);

#endif
