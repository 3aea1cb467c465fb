/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A kernel consumer that tests an RDMA device through ib_core and rdma_cm alone.
 *
 * Loading the module runs one case. What the case has made stays until the
 * module or the device goes, so a case can leave traffic running.
 */
#ifndef RIVET_CONSUMER_H
#define RIVET_CONSUMER_H

#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#define PORT		1
#define DEPTH		64
#define MAX_INLINE	64
#define QKEY		0x1234567
#define BLANK		0xc3

/* Only a failing case waits this long. */
#define DEADLINE	(20 * HZ)

/* A list of cases ends with an empty one. */
struct test_case {
	const char *name;
	void (*run)(void);
};

#define TEST_CASE(function) { #function, function }

extern const struct test_case transfer_cases[];
extern const struct test_case context_cases[];
extern const struct test_case polling_cases[];
extern const struct test_case queue_cases[];
extern const struct test_case protection_cases[];
extern const struct test_case registration_cases[];

/* Constant once the case has started to make QPs. */
struct consumer {
	struct ib_device *device;
	struct sockaddr_storage address;
	union ib_gid gid;
	u8 gid_index;
	struct ib_pd *pd;
};

extern struct consumer consumer;

/*
 * main.c
 *
 * A failed expect() is logged and fails the case; any context may call it. A
 * failed require() also ends the case's thread. So nothing that the device or a
 * handler can reach may be on that thread's stack.
 */
__printf(3, 4)
bool check(bool ok, const char *where, const char *format, ...);
void end_case_unless(bool ok);
void *require_object_at(void *object, const char *where, const char *text);
void require_equal_at(s64 actual, s64 expected, const char *where, const char *text);

#define HERE			(KBUILD_BASENAME ".c:" __stringify(__LINE__))
#define expect(condition)	check(condition, HERE, "%s", #condition)
#define require(condition)	end_case_unless(check(condition, HERE, "%s", #condition))
#define require_object(call)	require_object_at(call, HERE, #call)
#define require_equal(actual, expected) \
	require_equal_at(actual, expected, HERE, #actual)

/* Objects are undone from the last to the first, and memory after all of them. */
void defer(void (*undo)(void *), void *object);
void defer_memory(void (*undo)(void *), void *memory);
void undo_now(void *object);
void *allocate(size_t size);

/* fixture.c */
enum cq_kind {
	CQ_SOFTIRQ = IB_POLL_SOFTIRQ,
	CQ_WORKQUEUE = IB_POLL_WORKQUEUE,
	CQ_DIRECT = IB_POLL_DIRECT,
	CQ_RAW,		/* from ib_create_cq(), with a handler that polls it */
};

struct buffer {
	u8 *data;
	struct ib_sge sge;
};

/* A work request's completion. */
struct request {
	struct ib_cqe cqe;
	struct ib_cq *cq;
	struct completion done;
	struct ib_wc wc;
	int order;	/* greater for one that completed later */
};

struct pair {
	struct ib_qp *a, *b;
};

void use_pd(unsigned int flags);
struct buffer *blank(u32 length);
struct buffer *filled(u32 length);
bool is_blank(const struct buffer *buffer);
bool same_data(const struct buffer *a, const struct buffer *b);

struct ib_cq *make_cq(enum cq_kind kind);
struct ib_cq *make_unarmed_cq(ib_comp_handler handler, void *context);
int poll_all(struct ib_cq *cq);

struct ib_qp_init_attr qp_init_attr(enum ib_qp_type type, struct ib_cq *cq);
struct ib_qp *make_qp(enum ib_qp_type type, struct ib_cq *cq, struct ib_srq *srq);
bool has_had_event(struct ib_qp *qp, enum ib_event_type type);
struct rdma_ah_attr path_to_self(void);
struct pair connect_by_hand(struct ib_qp *a, struct ib_qp *b);
struct pair make_pair(enum ib_qp_type type, enum cq_kind kind);

struct request *new_request(struct ib_cq *cq);
struct ib_send_wr send_wr(struct request *request, enum ib_wr_opcode opcode,
			  struct buffer *buffer);
struct ib_recv_wr recv_wr(struct request *request, struct buffer *buffer);
struct request *post_recv(struct ib_qp *qp, struct buffer *buffer);
struct request *post_send(struct ib_qp *qp, struct buffer *buffer);
struct request *post_rdma(struct ib_qp *qp, enum ib_wr_opcode opcode,
			  struct buffer *buffer, u64 addr, u32 rkey);

bool ends_in_time(struct completion *done, struct ib_cq *cq, struct ib_cq *other);
enum ib_wc_status outcome(struct request *request);
void require_delivery(struct pair pair, u32 length);

/* cm.c */
struct pair make_pair_by_cm(enum cq_kind kind);

#endif
