// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet top: dumps the QPs' counters at intervals, and shows rates by process and by QP. */
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "netlink.h"
#include "text.h"

#define SHORTEST_INTERVAL	0.01
#define LONGEST_INTERVAL	86400

/* How many lines of the screen are kept for titles, blank lines and "(N more)" notes. */
#define FRAME_LINES 7

struct sample {
	struct json_object *qps;
	double time;
};

static const struct {
	const char *counter, *key;
} rates[] = {
	{ "counters.tx_requests", "tx_requests_per_s" },
	{ "counters.tx_bytes", "tx_bytes_per_s" },
	{ "counters.rx_requests", "rx_requests_per_s" },
	{ "counters.rx_bytes", "rx_bytes_per_s" },
	{ "counters.retries", "retries_per_s" },
	{ "counters.lost", "lost_per_s" },
};

static char *rate_text(struct json_object *value)
{
	const char *prefix = "kMGTPE";
	double rate = json_object_get_double(value);

	if (rate < 1000)
		return textf(rate && rate < 10 ? "%.1f" : "%.0f", rate);
	while ((rate /= 1000) >= 1000 && prefix[1])
		prefix++;
	return textf("%.1f%c", rate, *prefix);
}

/* Only a cluster shows the first column. */
static const struct column process_columns[] = {
	{ "HOST", "host" }, { "PID", "pid", true }, { "OWNER", "owner" }, { "QPS", "qps", true },
	{ "TX/s", "tx_requests_per_s", true, rate_text },
	{ "TX_B/s", "tx_bytes_per_s", true, rate_text },
	{ "RX/s", "rx_requests_per_s", true, rate_text },
	{ "RX_B/s", "rx_bytes_per_s", true, rate_text },
	{ "RETRY/s", "retries_per_s", true, rate_text },
	{ "LOST/s", "lost_per_s", true, rate_text },
	{ "ERRORS", "errors", true }, {}
};

static const struct column qp_columns[] = {
	{ "DEVICE", "device" }, { "QP", "qp_num", true }, { "TYPE", "qp_type" },
	{ "STATE", "state" }, { "PID", "pid", true },
	{ "TX/s", "tx_requests_per_s", true, rate_text },
	{ "TX_B/s", "tx_bytes_per_s", true, rate_text },
	{ "RX/s", "rx_requests_per_s", true, rate_text },
	{ "RX_B/s", "rx_bytes_per_s", true, rate_text },
	{ "RETRY/s", "retries_per_s", true, rate_text },
	{ "ERRORS", "errors", true }, { "WAITS_FOR", "waiting_for" }, {}
};

static struct sample take_sample(connection_dump_t *dump, const char *device)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (struct sample){ dump(RIVET_CONN_OP_LIST, device), now.tv_sec + now.tv_nsec / 1e9 };
}

static double real_at(struct json_object *row, const char *key)
{
	return json_object_get_double(value_at(row, key));
}

static void add_real(struct json_object *row, const char *key, double amount)
{
	double sum = real_at(row, key) + amount;
	char *text = textf("%.2f", sum);

	json_object_object_add(row, key, allocated(json_object_new_double_s(sum, text)));
	free(text);
}

/* @before is NULL for a new QP. */
static void add_rates(struct json_object *row, struct json_object *qp,
		      struct json_object *before, double seconds)
{
	for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
		uint64_t now = number_at(qp, rates[i].counter);
		uint64_t then = number_at(before, rates[i].counter);

		/* If a counter has fallen, a new QP has reused the number, and started from 0. */
		add_real(row, rates[i].key, (now >= then ? now - then : now) / seconds);
	}
	set_number(row, "errors", number_at(row, "errors") + number_at(qp, "counters.errors"));
}

static struct json_object *process_of(struct json_object *processes,
				      struct json_object *index, struct json_object *qp)
{
	uint64_t pid = number_at(qp, "pid");
	char *key = textf("%s %s", text_at(qp, "host") ?: "", pid ? "" : text_at(qp, "owner"));
	struct json_object *row = index_find(index, key, pid);

	if (!row) {
		row = new_row(processes);
		index_add(index, key, pid, row);
		if (value_at(qp, "host"))
			copy_value(row, "host", qp, "host");
		copy_value(row, "pid", qp, "pid");
		copy_value(row, "owner", qp, "owner");
	}
	set_number(row, "qps", number_at(row, "qps") + 1);
	free(key);
	return row;
}

/* Sorts the busiest rows first. Among equally busy rows, retries and errors come first. */
static int compare(const void *left, const void *right)
{
	static const char *const keys[][2] = {
		{ "tx_bytes_per_s", "rx_bytes_per_s" },
		{ "tx_requests_per_s", "rx_requests_per_s" },
		{ "retries_per_s", "errors" },
		{ "pid", "qp_num" },
	};
	struct json_object *a = *(struct json_object *const *)left;
	struct json_object *b = *(struct json_object *const *)right;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		double x = real_at(a, keys[i][0]) + real_at(a, keys[i][1]);
		double y = real_at(b, keys[i][0]) + real_at(b, keys[i][1]);

		if (x != y)
			return x < y ? 1 : -1;
	}
	return 0;
}

static struct json_object *make_frame(struct sample last, struct sample now)
{
	static const char *const kept[] = {
		"device", "qp_num", "qp_type", "state", "pid", "owner", "waiting_for",
	};
	struct json_object *earlier = index_rows(last.qps, "device", "qp_num");
	struct json_object *by_owner = allocated(json_object_new_object());
	struct json_object *processes = allocated(json_object_new_array());
	struct json_object *qps = allocated(json_object_new_array());
	struct json_object *frame = allocated(json_object_new_object());
	struct json_object *qp, *before, *row;

	for_each_row(qp, now.qps) {
		before = index_find(earlier, text_at(qp, "device"), number_at(qp, "qp_num"));
		row = new_row(qps);
		if (value_at(qp, "host"))
			copy_value(row, "host", qp, "host");
		for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
			copy_value(row, kept[i], qp, kept[i]);
		add_rates(row, qp, before, now.time - last.time);
		add_rates(process_of(processes, by_owner, qp), qp, before, now.time - last.time);
	}
	json_object_array_sort(processes, compare);
	json_object_array_sort(qps, compare);

	json_object_object_add(frame, "interval_s", json_object_new_double(now.time - last.time));
	json_object_object_add(frame, "processes", processes);
	json_object_object_add(frame, "qps", qps);
	json_object_put(by_owner);
	json_object_put(earlier);
	return frame;
}

/* On a terminal a frame replaces the last one, and is cut to fit. */
static void print_frame(struct json_object *frame, bool by_host)
{
	size_t processes = json_object_array_length(value_at(frame, "processes"));
	size_t room = SIZE_MAX;
	struct winsize screen;

	if (!ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) && screen.ws_row > FRAME_LINES) {
		fputs("\033[H\033[J", stdout);
		room = screen.ws_row - FRAME_LINES;
	}
	if (processes > room / 2)
		processes = room / 2;

	print_table(value_at(frame, "processes"), process_columns + !by_host, processes);
	putchar('\n');
	print_table(value_at(frame, "qps"), qp_columns, room - processes);
	putchar('\n');
}

static struct timespec parse_interval(const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	if (*end || !(seconds >= SHORTEST_INTERVAL && seconds <= LONGEST_INTERVAL))
		fail_usage("--interval must be from %g to %d seconds, not '%s'",
			   SHORTEST_INTERVAL, LONGEST_INTERVAL, text);
	return (struct timespec){ seconds, (seconds - (time_t)seconds) * 1e9 };
}

int show_rates(const struct args *args, connection_dump_t *dump, bool by_host)
{
	struct timespec interval = parse_interval(setting_of(args, "interval") ?: "1");
	uint64_t count = parse_number("--count", setting_of(args, "count") ?: "0", UINT32_MAX);
	struct sample last = take_sample(dump, args->device), now;
	struct json_object *frame;

	for (uint64_t shown = 0; (!count || shown < count) && !fflush(stdout); shown++) {
		nanosleep(&interval, NULL);
		now = take_sample(dump, args->device);
		frame = make_frame(last, now);
		if (args->json)
			print_json(args, frame);
		else
			print_frame(frame, by_host);
		json_object_put(frame);
		json_object_put(last.qps);
		last = now;
	}
	json_object_put(last.qps);
	return 0;
}

static int run(const struct args *args)
{
	return show_rates(args, dump_connections, false);
}

const struct command top_command = {
	.name = "top",
	.summary = "live rates and errors, by process and QP",
	.help = "[DEV] [--interval SECONDS] [--count N] [--json]\n\n"
		"Shows requests and payload bytes a second, the busiest first. TX is what\n"
		"a QP asked for, and RX what its peers asked of it. Errors are totals.\n\n"
		"  --interval SECONDS   between frames (1)\n"
		"  --count N            stop after N frames; 0 runs until Ctrl-C (0)\n\n"
		"Examples:\n"
		"  rivet top\n"
		"  rivet top rivet0 --interval 5 --count 1 --json\n",
	.options = "interval= count= ",
	.most_words = 1,
	.run = run,
};
