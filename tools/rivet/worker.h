/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Running a command in a process that gets to clean up, even if the command is killed. */
#ifndef RIVET_WORKER_H
#define RIVET_WORKER_H

#include <sys/types.h>

void become_worker(void);
void worker_pause(double seconds);
pid_t worker_spawn(char *const argv[], int output, int errors);

#endif
