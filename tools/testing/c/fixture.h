/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What every test program needs: checks, a device, and a connected pair. */
#ifndef FIXTURE_H
#define FIXTURE_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB		1024
#define MIB		(1024 * KIB)
#define PATH_MTU	1024
#define MAX_SGE		3
#define MAX_INLINE	128

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

struct test_case {
	const char *name;
	void (*run)(void);
};

#define CASE(function) { #function, function }

/* Each program defines this, and ends it with an empty entry. */
extern const struct test_case cases[];

extern const char *device_name;
extern uint64_t seed;		/* RIVET_TEST_SEED, or 1 */

/* Set by open_device(). */
extern struct ibv_context *context;
extern struct ibv_pd *pd;

_Noreturn void fail_at(const char *file, int line, const char *format, ...);
void keep_waiting(const char *file, int line, const char *what, double *since);

static inline void check_equal(const char *file, int line, const char *what,
			       long long got, long long wanted)
{
	if (got != wanted)
		fail_at(file, line, "%s is %lld, not %lld", what, got, wanted);
}

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) \
	((condition) ? (void)0 : FAIL("%s (errno: %m)", #condition))
#define CHECK_EQ(got, wanted) check_equal(__FILE__, __LINE__, #got, got, wanted)
#define CHECK_OK(call) check_equal(__FILE__, __LINE__, #call, call, 0)

/* Fails at a deadline that only a broken run meets. */
#define WAIT_UNTIL(condition)							\
	do {									\
		double since_ = 0;						\
										\
		while (!(condition))						\
			keep_waiting(__FILE__, __LINE__, #condition, &since_);	\
	} while (0)

double now(void);
double patience(void);
unsigned int scaled(unsigned int count);
bool another_round(unsigned int round, unsigned int count);
bool in_child(void);
uint64_t random_next(uint64_t *state);
unsigned int random_below(uint64_t *state, unsigned int limit);
pthread_t start_thread(void *(*body)(void *), void *arg);

struct ibv_device *find_device(void);
void open_device(bool polling);
void delete_device(void);
void expect_event(enum ibv_event_type type, const void *element);

struct ibv_mr *region_create(size_t length);
void region_destroy(struct ibv_mr *mr);
struct ibv_sge region_sge(const struct ibv_mr *mr, size_t offset, size_t length);

/* Two connected RC QPs, which share a CQ that has room for all their work. */
struct pair {
	/* The caller sets these. */
	unsigned int send_depth;
	unsigned int recv_depth;
	bool use_srq;
	uint8_t timeout;			/* the sender's, unless it is 0 */
	uint64_t send_ops;			/* for the ibv_wr_* calls */
	struct ibv_cq_init_attr_ex cq_attr;	/* but for its size and channel */

	struct ibv_comp_channel *channel;
	struct ibv_cq_ex *cq_ex;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *sender;
	struct ibv_qp *receiver;
};

void pair_create(struct pair *pair);
int pair_reconnect(const struct pair *pair, uint32_t psn);
void pair_destroy(struct pair *pair);
int pair_post_send(const struct pair *pair, struct ibv_send_wr *wr);
int pair_post_recv(const struct pair *pair, struct ibv_recv_wr *wr);
int pair_resize_srq(const struct pair *pair, unsigned int depth);
struct ibv_wc pair_wait(const struct pair *pair);

struct ibv_ah_attr path_to_self(void);
struct ibv_qp_attr connection_attr(const struct ibv_qp *peer, uint32_t psn);
int bring_up(struct ibv_qp *qp, struct ibv_qp_attr *attr);
void set_state(struct ibv_qp *qp, enum ibv_qp_state state);
enum ibv_qp_state state_of(struct ibv_qp *qp);

/* An unsignalled write into @mr. */
struct ibv_send_wr write_request(struct ibv_sge *from, const struct ibv_mr *mr,
				 size_t offset);

#endif
