// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "bystander.h"
#include "ledger.h"

#define MESSAGES 64

static struct {
	atomic_uint messages;
	atomic_bool stop;
} *shared;

static pid_t child;

static void keep_talking(void)
{
	struct pair pair = { .send_depth = 3, .recv_depth = 3 };
	struct pollfd events = { .events = POLLIN };
	struct ledger ledger;
	unsigned int id;

	CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	open_device(false);
	pair_create(&pair);
	while (!shared->stop) {
		ledger_create(&ledger, MESSAGES);
		for (id = 0; id < MESSAGES; id++) {
			ledger_exchange(&ledger, &pair, id);
			shared->messages++;
		}
		ledger_close(&ledger, MESSAGES);
		/* Leaves CPUs for the threads that it stands by. */
		usleep(2000);
	}

	events.fd = context->async_fd;
	CHECK_EQ(poll(&events, 1, 0), 0);
	pair_destroy(&pair);
}

static void wait_for_a_message(void)
{
	unsigned int before = shared->messages;

	WAIT_UNTIL(shared->messages != before);
}

void bystander_start(void)
{
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(shared != MAP_FAILED);
	child = fork();
	CHECK(child >= 0);
	if (!child) {
		keep_talking();
		_exit(0);
	}
	wait_for_a_message();
}

void bystander_stop(void)
{
	int status;

	wait_for_a_message();
	shared->stop = true;
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}
