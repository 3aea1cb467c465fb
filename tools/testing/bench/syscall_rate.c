// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Prints how many million system calls a second one process makes, if they do nothing. */
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"

#define SECONDS	2
#define BATCH	1000

int main(void)
{
	double start = now(), elapsed;
	unsigned long calls = 0;

	do {
		for (int i = 0; i < BATCH; i++)
			syscall(SYS_getppid);
		calls += BATCH;
		elapsed = now() - start;
	} while (elapsed < SECONDS);

	printf("%.4f\n", calls / elapsed / 1e6);
	return 0;
}
