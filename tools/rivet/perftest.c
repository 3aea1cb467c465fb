// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Runs a server and a client of perftest on one device, and reads the client's result. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "netns.h"
#include "perftest.h"
#include "ports.h"
#include "text.h"
#include "worker.h"

/* perftest's default. It is always free, because the namespace is private. */
#define TCP_PORT		18515
#define LISTEN_WAIT		0.02
/* ib_send_lat reports a median only if it runs for a count, and not for a time. */
#define ROUND_TRIPS_A_SECOND	5000
#define MAX_OUTPUT		16384
#define MAX_COMPLAINT		300

const struct measure measures[MEASURES] = {
	{ "lat", "ib_send_lat, 2 B", "us", "ib_send_lat", "2", NULL, 4, true },
	{ "rate", "ib_write_bw, 64 B", "million/s", "ib_write_bw", "64", NULL, 4 },
	{ "lists", "ib_write_bw, 64 B in lists of 32", "million/s", "ib_write_bw", "64",
	  "--post_list=32", 4 },
	/*
	 * perftest fills its queue before it polls. On a slow machine the default of 128 MiB
	 * would take longer than the whole sample.
	 */
	{ "bw", "ib_write_bw, 1 MiB", "MiB/s", "ib_write_bw", "1048576", "--tx-depth=8", 3 },
};

struct end {
	const char *role;
	pid_t pid;			/* 0 unless it is running */
	int status;			/* from waitpid() */
	int output, errors;		/* files in memory, which unlike pipes never fill up */
};

/* An exit must kill these before the device and its module can go. */
static struct end server, client;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

/* Searches PATH here, because execvp() would give a file that it cannot run to a shell. */
static char *find_program(const char *program)
{
	char *folders = textf("%s", getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin");
	char *rest = folders, *folder;
	struct stat about;

	while ((folder = strsep(&rest, ":"))) {
		char *path = textf("%s/%s", *folder ? folder : ".", program);

		if (!stat(path, &about) && S_ISREG(about.st_mode) && !access(path, X_OK)) {
			free(folders);
			return path;
		}
		free(path);
	}
	fail("%s is not in PATH. Install the package perftest.", program);
}

void require_perftest(const struct measure *measure)
{
	free(find_program(measure->program));
}

static void stop(struct end *end)
{
	if (!end->pid)
		return;
	kill(-end->pid, SIGKILL);
	waitpid(end->pid, NULL, 0);
	end->pid = 0;
}

static void stop_both(void)
{
	stop(&client);
	stop(&server);
}

static void prepare(struct end *end, const char *role)
{
	*end = (struct end){
		.role = role,
		.output = memfd_create("output", MFD_CLOEXEC),
		.errors = memfd_create("errors", MFD_CLOEXEC),
	};
	if (end->output < 0 || end->errors < 0)
		fail("cannot make a file for perftest's output: %m");
}

static void start(struct end *end, const struct measure *measure, const struct testbed *bed,
		  const struct timing *timing)
{
	char *path = find_program(measure->program), *gid = textf("%d", bed->gid_index);
	char *length = textf("%u", timing->seconds * (measure->latency ? ROUND_TRIPS_A_SECOND : 1));
	/* -F accepts a CPU whose frequency varies, and "-f 0" leaves no margin unmeasured. */
	const char *argv[16] = {
		path, "-d", bed->device, "-x", gid, "-F", "-s", measure->size,
		measure->latency ? "-n" : "-D", length,
	};
	const char **next = argv;

	while (*next)
		next++;
	if (!measure->latency) {
		*next++ = "-f";
		*next++ = "0";
	}
	if (measure->option)
		*next++ = measure->option;
	if (end == &client)
		*next = "127.0.0.1";

	end->pid = worker_spawn((char *const *)argv, end->output, end->errors);
	free(length);
	free(gid);
	free(path);
}

static bool runs(struct end *end)
{
	if (end->pid && waitpid(end->pid, &end->status, WNOHANG))
		end->pid = 0;
	return end->pid;
}

/* Waits until both have ended, or one has failed. Returns false if @deadline comes first. */
static bool wait_for_both(double deadline)
{
	for (;;) {
		bool serving = runs(&server), asking = runs(&client);
		double left = deadline - now();

		if (server.status || client.status || (!serving && !asking))
			return true;
		if (left <= 0)
			return false;
		/* One long sleep, since each wake-up would take a CPU from the benchmark. */
		worker_pause(left);
	}
}

static char *read_text(int file, size_t most)
{
	char *text = allocated(calloc(1, most + 1));

	if (pread(file, text, most, 0) < 0)
		fail("cannot read perftest's output: %m");
	return text;
}

/* Returns @what, followed on the same line by the start of @end's standard error. */
static char *complaint(const struct measure *measure, const struct end *end, const char *what)
{
	char *said = read_text(end->errors, MAX_COMPLAINT), *rest, *word;
	char *text = textf("the %s of %s %s", end->role, measure->program, what);
	const char *gap = ": ";

	for (rest = said; (word = strsep(&rest, " \t\n"));) {
		char *before = text;

		if (!*word)
			continue;
		text = textf("%s%s%s", before, gap, word);
		free(before);
		gap = " ";
	}
	free(said);
	return text;
}

static char *explain_status(const struct measure *measure, const struct end *end)
{
	char *what, *text;

	if (WIFSIGNALED(end->status))
		what = textf("died of signal %d", WTERMSIG(end->status));
	else
		what = textf("exited with status %d", WEXITSTATUS(end->status));
	text = complaint(measure, end, what);
	free(what);
	return text;
}

/* The line of results is the one that starts with the size. Returns false for any other. */
static bool parse_line(char *line, const struct measure *measure, double *figure)
{
	char *rest, *end, *word = strtok_r(line, " \t", &rest);

	if (!word || strcmp(word, measure->size))
		return false;
	for (int i = 0; word && i < measure->field; i++)
		word = strtok_r(NULL, " \t", &rest);
	if (!word)
		return false;
	*figure = strtod(word, &end);
	return !*end;
}

static struct sample read_result(const struct measure *measure)
{
	char *output = read_text(client.output, MAX_OUTPUT), *rest = output, *line;
	struct sample sample = {};
	double figure;

	while ((line = strsep(&rest, "\n")) && !parse_line(line, measure, &figure))
		;
	/* If perftest fails to calibrate its clock, it prints 0 or infinity and still succeeds. */
	if (!line)
		sample.error = complaint(measure, &client, "printed no result");
	else if (isfinite(figure) && figure > 0)
		sample.figure = figure;
	free(output);
	return sample;
}

struct sample take_sample(const struct measure *measure, const struct testbed *bed,
			  const struct timing *timing)
{
	double deadline = now() + timing->timeout;
	struct sample sample = {};
	static bool registered;

	if (!registered)
		registered = !atexit(stop_both);
	netns_enter(bed->netns);
	prepare(&server, "server");
	prepare(&client, "client");

	start(&server, measure, bed, timing);
	do {
		worker_pause(LISTEN_WAIT);
	} while (runs(&server) && !tcp_port_listens(TCP_PORT) && now() < deadline);
	if (runs(&server))
		start(&client, measure, bed, timing);

	if (!wait_for_both(deadline))
		sample.error = textf("%s did not end within %u s, and was killed", measure->program,
				     timing->timeout);
	else if (server.status || client.status)
		sample.error = explain_status(measure, client.status ? &client : &server);
	else
		sample = read_result(measure);

	stop_both();
	close(server.output);
	close(server.errors);
	close(client.output);
	close(client.errors);
	return sample;
}
