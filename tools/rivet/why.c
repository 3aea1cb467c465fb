// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet why: explains in words what has gone wrong lately, and what is wrong now. */
#include <inttypes.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>

#include "clock.h"
#include "netlink.h"
#include "text.h"
#include "words.h"

/* How long a UC or UD QP is reported after it last lost a message. */
#define RECENT_LOSS_NS (60 * 1000000000ULL)

/* What --pid and --since select. A field that is 0 selects all. */
struct filter {
	uint64_t pid;
	uint64_t since;
};

static const char *finding_of(struct json_object *qp)
{
	if (value_at(qp, "finding"))
		return text_at(qp, "finding");
	if (value_at(qp, "failure"))
		return "failed";
	if (value_at(qp, "waiting_for"))
		return "stalled";
	if (value_at(qp, "refusal") && number_at(qp, "refusal.age_ns") < RECENT_LOSS_NS)
		return "losing";
	return NULL;
}

/* The record that says when it happened. For a stall that goes on, that is when it began. */
static struct json_object *event_of(struct json_object *row)
{
	if (value_at(row, "time_ns"))
		return row;
	return value_at(row, "failure") ?: value_at(row, "refusal");
}

/* When it happened. For a wait that has no recorded beginning, that is now. */
static uint64_t time_of(struct json_object *row)
{
	return number_at(event_of(row), "time_ns") ?: clock_now();
}

static void add_finding(struct json_object *findings, struct json_object *qp, bool exists,
			const struct filter *filter)
{
	uint64_t time = time_of(qp);
	const char *finding = finding_of(qp);
	char *text;

	if (!finding || (filter->pid && number_at(qp, "pid") != filter->pid) ||
	    (time < filter->since && !(exists && value_at(qp, "waiting_for"))))
		return;

	set_text(qp, "finding", finding);
	set_flag(qp, "current", exists);
	set_time(qp, "time", time);
	text = explain_finding(qp);
	set_text(qp, "explanation", text);
	json_object_array_add(findings, json_object_get(qp));
	free(text);
}

static int oldest_first(const void *a, const void *b)
{
	struct json_object *x = *(struct json_object *const *)a;
	struct json_object *y = *(struct json_object *const *)b;

	return (time_of(x) > time_of(y)) - (time_of(x) < time_of(y));
}

static void print_owner(struct json_object *qp)
{
	print_text(stdout, text_at(qp, "owner") ?: "");
	if (value_at(qp, "pid"))
		printf(", pid %" PRIu64, number_at(qp, "pid"));
	else
		fputs(", in the kernel", stdout);
}

static void print_subject(struct json_object *qp)
{
	print_text(stdout, text_at(qp, "device"));
	if (value_at(qp, "qp_type"))
		printf(" %s", text_at(qp, "qp_type"));
	if (value_at(qp, "qp_num"))
		printf(" QP %" PRIu64, number_at(qp, "qp_num"));
	fputs(" (", stdout);
	print_owner(qp);
	fputs(") ", stdout);
}

static void print_headline(struct json_object *qp)
{
	static const char *const events[][2] = {
		{ "failed", "failed" }, { "losing", "lost a message" },
		{ "refused", "had a verb refused" }, { "injected", "was hit by a fault rule" },
		{ "unconnected", "tried to connect" }, { "stalled", "was still stalled" },
	};
	const char *clock = time_of_day(text_at(qp, "time")), *event = "had trouble";
	bool current = number_at(qp, "current"), stalled = text_is(qp, "finding", "stalled");
	char *age = duration_text(number_at(event_of(qp), "age_ns"));

	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		if (text_is(qp, "finding", events[i][0]))
			event = events[i][1];

	print_subject(qp);
	if (!stalled || !current)
		printf("%s at %.8s, %s ago", event, clock, age);
	else if (value_at(qp, "refusal"))
		printf("has been stalled for %s, since %.8s", age, clock);
	else
		fputs("is stalled", stdout);

	if (stalled && !current)
		fputs(", when it was stopped or its program ended", stdout);
	else if (text_is(qp, "finding", "failed") && !current)
		fputs(", and has since been destroyed or reset", stdout);
	else if (number_at(qp, "times") > 1 && !text_is(qp, "finding", "unconnected"))
		printf(", and %" PRIu64 " times in all", number_at(qp, "times"));
	putchar('\n');
	free(age);
}

static void print_finding(struct json_object *qp, struct json_object *by_address)
{
	const char *address = text_at(qp, "dst_addr");
	struct json_object *peer;

	print_headline(qp);
	fputs("    ", stdout);
	print_text(stdout, text_at(qp, "explanation"));
	putchar('\n');
	if ((!address && !value_at(qp, "dst_lid")) || text_is(qp, "finding", "unconnected"))
		return;

	printf("    Its peer is QP %" PRIu64 " at ", number_at(qp, "peer_qp_num"));
	if (value_at(qp, "dst_lid"))
		printf("LID %" PRIu64, number_at(qp, "dst_lid"));
	else
		fputs(address, stdout);
	peer = index_find(by_address, address, number_at(qp, "peer_qp_num"));
	if (number_at(qp, "current") && value_at(peer, "owner")) {
		fputs(" (", stdout);
		print_owner(peer);
		putchar(')');
	}
	puts(".");
}

/*
 * Indexes the QPs by source address and QP number, to find a QP's peer. Network
 * namespaces can reuse an address, so two QPs may have the same key. Such a key maps to
 * the array itself, which has no "owner", so that print_finding() names no owner rather
 * than a wrong one.
 */
static struct json_object *index_by_address(struct json_object *qps)
{
	struct json_object *index = allocated(json_object_new_object()), *qp;

	for_each_row(qp, qps) {
		const char *address = text_at(qp, "src_addr");
		uint64_t qpn = number_at(qp, "qp_num");

		index_add(index, address, qpn, index_find(index, address, qpn) ? qps : qp);
	}
	return index;
}

static void print_nothing(const struct filter *filter, struct json_object *qps)
{
	if (filter->pid || filter->since)
		puts("Nothing to report for that process or that time.");
	else if (!json_object_array_length(qps))
		puts("Nothing to report: no QP of a rivet device is visible from here.");
	else
		printf("Nothing to report: no QP has failed or is stalled. %s\n",
		       "Only 'rivet run' sees refused posts.");
}

int show_findings(const struct args *args, connection_dump_t *dump)
{
	const char *pid = setting_of(args, "pid"), *since = setting_of(args, "since");
	const struct filter filter = {
		.pid = pid ? parse_between("--pid", pid, 1, INT32_MAX) : 0,
		.since = since ? parse_past_time("--since", since) : 0,
	};
	/*
	 * The logs are dumped before the QPs. In the other order, a QP that failed between the
	 * dumps would be reported as destroyed or reset since.
	 */
	struct json_object *log = dump(RIVET_CONN_OP_FAILURES, args->device);
	struct json_object *journal = dump(RIVET_CONN_OP_JOURNAL, args->device);
	struct json_object *qps = dump(RIVET_CONN_OP_LIST, args->device);
	struct json_object *by_serial = index_rows(qps, "device", "failure.serial");
	struct json_object *by_address = index_by_address(qps);
	struct json_object *findings = allocated(json_object_new_array()), *qp;
	bool found;

	/* The past goes first, so that the current findings end up next to the prompt. */
	for_each_row(qp, log)
		if (!index_find(by_serial, text_at(qp, "device"), number_at(qp, "failure.serial")))
			add_finding(findings, qp, false, &filter);
	for_each_row(qp, journal)
		add_finding(findings, qp, false, &filter);
	json_object_array_sort(findings, oldest_first);
	for_each_row(qp, qps)
		add_finding(findings, qp, true, &filter);

	found = json_object_array_length(findings);
	if (args->json)
		print_json(args, findings);
	else if (!found)
		print_nothing(&filter, qps);
	else
		for_each_row(qp, findings)
			print_finding(qp, by_address);

	json_object_put(findings);
	json_object_put(by_address);
	json_object_put(by_serial);
	json_object_put(qps);
	json_object_put(journal);
	json_object_put(log);
	return found && setting_of(args, "exit-code") ? EXIT_FOUND : 0;
}

static int run(const struct args *args)
{
	return show_findings(args, dump_connections);
}

const struct command why_command = {
	.name = "why",
	.summary = "what has failed, is stalled or was refused, in words",
	.help = "[DEV] [--pid PID] [--since WHEN] [--exit-code] [--json]\n\n"
		"Explains each QP that is stalled or in error, and each UC or UD QP that\n"
		"lost a message in the last minute. Before those comes the recent past, even\n"
		"of programs that have exited: failures, refused verbs, failed connections,\n"
		"stalls, and hits of fail and corrupt rules. A device keeps 64 of each.\n\n"
		"  --pid PID     only those of this process\n"
		"  --since WHEN  only those from then on: 10min, 14:30, 2030-01-31 14:30:00\n"
		"  --exit-code   exit with 66 if there is anything to report\n\n"
		"Examples:\n"
		"  rivet why\n"
		"  rivet why rivet0 --since 5min --json\n",
	.options = "pid= since= exit-code ",
	.most_words = 1,
	.run = run,
};
