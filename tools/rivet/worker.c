// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Splits the tool into the process that the user started, which only waits, and a worker.
 *
 * Whatever ends the first process, even SIGKILL, reaches the worker as SIGTERM. The worker
 * keeps that signal blocked except in worker_pause(), where it calls exit(). So the
 * worker's atexit() handlers always run, and never find a step half done.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "command.h"
#include "worker.h"

#define EXIT_NOT_RUN 127

/* SIGCHLD, and the signals that ask the command to stop. */
static sigset_t awaited;

static void block_signals(void)
{
	static const int stops[] = { SIGHUP, SIGINT, SIGQUIT };
	struct sigaction action;
	sigset_t blocked;

	/* If SIGCHLD was inherited as ignored, the children's statuses would be lost. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&awaited);
	sigaddset(&awaited, SIGCHLD);
	sigaddset(&awaited, SIGTERM);
	/* A signal that is ignored, as SIGHUP is under nohup, must not stop the command. */
	for (size_t i = 0; i < ARRAY_SIZE(stops); i++)
		if (!sigaction(stops[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(&awaited, stops[i]);

	blocked = awaited;
	sigaddset(&blocked, SIGPIPE);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
}

static void unblock_signals(void)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Like fork(), but the child gets the signal @farewell when its parent dies. */
static pid_t fork_bound(int farewell)
{
	pid_t parent = getpid(), child = fork();

	if (child < 0)
		fail("cannot start a process: %m");
	if (!child && (prctl(PR_SET_PDEATHSIG, farewell) || getppid() != parent))
		_exit(EXIT_FAILURE);
	return child;
}

static __noreturn void wait_for_worker(pid_t worker)
{
	int status = 0, stop = 0;

	while (!waitpid(worker, &status, WNOHANG)) {
		int number = sigwaitinfo(&awaited, NULL);

		if (number > 0 && number != SIGCHLD) {
			stop = number;
			kill(worker, SIGTERM);
		}
	}
	if (WIFSIGNALED(status))
		fail("the worker process could not clean up: %s", strsignal(WTERMSIG(status)));
	/* A shell abandons a loop or a script only if its command has died of the signal. */
	if (stop) {
		unblock_signals();
		raise(stop);
	}
	exit(WEXITSTATUS(status));
}

/* Returns only in the worker. The calling process exits with the worker's status. */
void become_worker(void)
{
	pid_t worker;

	block_signals();
	worker = fork_bound(SIGTERM);
	if (worker)
		wait_for_worker(worker);
	/* Leave the process group, which `timeout -s KILL` and `kill -9 %1` kill as a whole. */
	setsid();
}

/* Sleeps for @seconds, or until a child ends. Exits if the command has been told to stop. */
void worker_pause(double seconds)
{
	struct timespec span = { seconds, (seconds - (time_t)seconds) * 1e9 };
	int number = sigtimedwait(&awaited, NULL, &span);

	if (number > 0 && number != SIGCHLD)
		fail("interrupted");
}

/* Starts the program at the path @argv[0] in a new process group. It dies with the worker. */
pid_t worker_spawn(char *const argv[], int output, int errors)
{
	pid_t child = fork_bound(SIGKILL);

	/* Both processes set the group, so that it exists whichever of them runs first. */
	setpgid(child, child);
	if (child)
		return child;

	dup2(output, STDOUT_FILENO);
	dup2(errors, STDERR_FILENO);
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	unblock_signals();
	execv(argv[0], argv);
	dprintf(STDERR_FILENO, "cannot run %s: %m\n", argv[0]);
	_exit(EXIT_NOT_RUN);
}
