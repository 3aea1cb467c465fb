// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Prints the microseconds that one process takes to make a system call and hand
 * a word to another that spins on it. No adapter with a doorbell can be faster.
 */
#include <err.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"

#define BATCHES	201
#define TRIPS	500	/* in a batch, so that reading the clock costs nothing */

struct mailbox {
	alignas(128) atomic_uint word;
};

static void hand_over(struct mailbox *to, unsigned int word)
{
	syscall(SYS_getppid);
	atomic_store_explicit(&to->word, word, memory_order_release);
}

static void await(struct mailbox *own, unsigned int word)
{
	while (atomic_load_explicit(&own->word, memory_order_acquire) != word)
		continue;
}

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

int main(void)
{
	struct mailbox *boxes = mmap(NULL, 2 * sizeof(*boxes), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	double seconds[BATCHES];
	unsigned int word = 0;
	pid_t pid;

	if (boxes == MAP_FAILED)
		err(1, "mmap");
	pid = fork();
	if (pid < 0)
		err(1, "fork");
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		while (word < BATCHES * TRIPS) {
			await(&boxes[1], ++word);
			hand_over(&boxes[0], word);
		}
		return 0;
	}

	for (int batch = 0; batch < BATCHES; batch++) {
		double start = now();

		for (int trip = 0; trip < TRIPS; trip++) {
			hand_over(&boxes[1], ++word);
			await(&boxes[0], word);
		}
		seconds[batch] = now() - start;
	}

	qsort(seconds, BATCHES, sizeof(*seconds), compare);
	printf("%.4f\n", seconds[BATCHES / 2] / TRIPS / 2 * 1e6);
	return 0;
}
