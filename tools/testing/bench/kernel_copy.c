// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Prints the MiB/s of one kernel copy between two processes, which is the
 * ceiling for an adapter that copies once.
 */
#include <err.h>
#include <signal.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "clock.h"

#define MIB	(1024 * 1024)
#define SECONDS	2

static alignas(4096) char buffer[MIB];

static void copy_to(pid_t pid)
{
	struct iovec iov = { .iov_base = buffer, .iov_len = MIB };

	if (process_vm_writev(pid, &iov, 1, &iov, 1, 0) != MIB)
		err(1, "process_vm_writev");
}

int main(void)
{
	unsigned long copies = 0;
	double start, elapsed;
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		return pause();
	}

	/* Give both sides pages of their own before the clock starts. */
	memset(buffer, 1, MIB);
	copy_to(pid);

	start = now();
	do {
		copy_to(pid);
		copies++;
		elapsed = now() - start;
	} while (elapsed < SECONDS);

	printf("%.1f\n", copies / elapsed);
	return 0;
}
