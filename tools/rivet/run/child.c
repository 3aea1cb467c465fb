// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Runs the command of `rivet run`, and reads the watch until that command has ended. */
#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "run/report.h"
#include "text.h"

/* As a shell has it. */
#define EXIT_SIGNALLED	128

/* After a timeout the command gets SIGTERM, and so much later SIGKILL. */
#define GRACE_NS	(2 * NS_PER_SECOND)

/* Children that outlive the command may never fall silent, so the last reading ends here. */
#define MOST_LAST_READS	256

struct child {
	pid_t pid;
	int status;			/* -1 while it runs */
	int watch;
	struct reader *reader;
};

static pid_t start(char **program, const sigset_t *mask)
{
	pid_t pid;

	/* The kernel watches descendants, and orphans stay descendants only of a subreaper. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	signal(SIGCHLD, SIG_DFL);
	fflush(NULL);
	pid = fork();
	if (pid < 0)
		fail("cannot make a process: %s", strerror(errno));
	if (pid)
		return pid;

	sigprocmask(SIG_SETMASK, mask, NULL);
	become_program(program);
}

/* Returns whether any child is left. */
static bool reap(struct child *child)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		if (pid == child->pid)
			child->status = WIFEXITED(status) ? WEXITSTATUS(status) :
							    EXIT_SIGNALLED + WTERMSIG(status);
	return !pid;
}

/* Reports what is stalled now. Once a process is killed, its peers would only miss their peer. */
static void survey(struct child *child)
{
	ioctl(child->watch, RIVET_IOCTL_SURVEY);
	for (int i = 0; i < MOST_LAST_READS; i++)
		if (watch_read(child->watch, take_run_record, child->reader) <= 0)
			break;
}

/* A terminal has sent its signal to the command too. */
static void take_signals(struct child *child, int signals)
{
	struct signalfd_siginfo info;

	while (read(signals, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGCHLD)
			continue;
		survey(child);
		if (info.ssi_code != SI_KERNEL || info.ssi_signo == SIGHUP)
			kill(child->pid, info.ssi_signo);
	}
	reap(child);
}

/* A child's pid cannot be reused before it is reaped, so no other process is hit. */
static void kill_children(void)
{
	DIR *proc = opendir("/proc");
	struct dirent *entry;
	siginfo_t info;
	pid_t pid;

	while (proc && (entry = readdir(proc))) {
		pid = atoi(entry->d_name);
		if (pid > 0 && !waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT))
			kill(pid, SIGKILL);
	}
	if (proc)
		closedir(proc);
}

/* Each round kills one generation, whose children then become this process's own. */
static void kill_descendants(struct child *child)
{
	for (int round = 0; round < 500 && reap(child); round++) {
		kill_children();
		watch_read(child->watch, take_run_record, child->reader);
		usleep(10000);
	}
}

static void set_timer(int timer, uint64_t ns)
{
	const struct itimerspec value = { .it_value = { ns / NS_PER_SECOND, ns % NS_PER_SECOND } };

	if (timerfd_settime(timer, 0, &value, NULL))
		fail("cannot set a timer: %s", strerror(errno));
}

static void time_out(struct child *child, uint64_t timeout_ns)
{
	struct rivet_record record = { .time = clock_now() };
	char *limit = duration_text(timeout_ns);
	char *message = textf("The command was still running after %s, and was killed.", limit);

	child->reader->timed_out = true;
	survey(child);
	report_add(&child->reader->report,
		   &(struct finding){ .check = "timeout", .record = &record, .message = message });
	kill(child->pid, SIGTERM);
	free(message);
	free(limit);
}

/* Returns the command's exit status as a shell would, or EXIT_TIMEOUT. 0 is no timeout. */
int run_child(char **program, int watch, uint64_t timeout_ns, struct reader *reader)
{
	struct child child = { .status = -1, .watch = watch, .reader = reader };
	int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	sigset_t mask;
	struct pollfd fds[] = { { watch, POLLIN }, { catch_signals(&mask), POLLIN },
				{ timer, POLLIN } };

	set_timer(timer, timeout_ns);
	child.pid = start(program, &mask);
	while (child.status < 0) {
		fflush(stderr);
		if (poll(fds, ARRAY_SIZE(fds), -1) < 0 && errno != EINTR)
			fail("cannot wait for the command: %s", strerror(errno));
		if (fds[0].revents)
			watch_read(watch, take_run_record, reader);
		if (fds[1].revents)
			take_signals(&child, fds[1].fd);
		if (fds[2].revents && child.status < 0) {
			if (reader->timed_out)
				break;
			time_out(&child, timeout_ns);
			set_timer(timer, GRACE_NS);
		}
	}

	if (reader->timed_out)
		kill_descendants(&child);
	survey(&child);
	return reader->timed_out ? EXIT_TIMEOUT : child.status;
}
