// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A deliberate race in the provider's code, which ThreadSanitizer must report. */
#include "fixture.h"

static struct pair pair = { .send_depth = 1, .recv_depth = 1 };
static struct ibv_send_wr *shared_bad_wr;
static atomic_int posts;

static void *post_refused_request(void *unused)
{
	struct ibv_send_wr wr = { .num_sge = MAX_SGE + 1 };

	CHECK_EQ(ibv_post_send(pair.sender, &wr, &shared_bad_wr), ENOMEM);
	atomic_fetch_add_explicit(&posts, 1, memory_order_relaxed);
	return unused;
}

static void threads_share_bad_wr(void)
{
	pthread_t thread;

	open_device(false);
	pair_create(&pair);
	thread = start_thread(post_refused_request, NULL);
	/* Two writes at the same instant can slip past the sanitizer. */
	WAIT_UNTIL(atomic_load_explicit(&posts, memory_order_relaxed));
	post_refused_request(NULL);
	CHECK_OK(pthread_join(thread, NULL));
}

const struct test_case cases[] = {
	CASE(threads_share_bad_wr),
	{}
};
