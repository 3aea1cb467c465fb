// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet why: explains in words each QP that has failed, is stalled, or is losing messages. */
#include <inttypes.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>

#include "netlink.h"
#include "text.h"
#include "words.h"

/* How long a UC or UD QP is reported after it last lost a message. */
#define RECENT_LOSS_NS (60 * 1000000000ULL)

static const char *finding_of(struct json_object *qp)
{
	if (value_at(qp, "failure"))
		return "failed";
	if (value_at(qp, "waiting_for"))
		return "stalled";
	if (value_at(qp, "refusal") && number_at(qp, "refusal.age_ns") < RECENT_LOSS_NS)
		return "losing";
	return NULL;
}

static void explain_failure(FILE *out, struct json_object *failure)
{
	if (value_at(failure, "operation")) {
		write_request(out, failure);
		fputs(" failed", out);
	} else {
		fputs("It stopped", out);
	}
	if (value_at(failure, "status"))
		fprintf(out, " with %s", text_at(failure, "status"));
	fputs(": ", out);
	write_reason(out, failure);
	fputc('.', out);
}

static void explain_stall(FILE *out, struct json_object *qp)
{
	struct json_object *refusal = value_at(qp, "refusal");

	if (!refusal) {
		fputs("Its sends wait in the SQD state, until its owner moves it to RTS.", out);
		return;
	}

	write_request(out, refusal);
	fputs(" waits: ", out);
	write_reason(out, refusal);
	if (text_is(qp, "waiting_for", "fault"))
		fputs(". 'rivet fault list' shows the rule.", out);
	else if (!number_at(qp, "endless"))
		fputs(". It fails when its retries run out.", out);
	else if (text_is(qp, "waiting_for", "page"))
		fputs(". It goes on when the page is there.", out);
	else if (text_is(qp, "waiting_for", "receive"))
		fputs(". With an rnr_retry of 7 it tries for ever.", out);
	else
		fputs(". With a timeout of 0 it waits for ever.", out);
}

static void explain_loss(FILE *out, struct json_object *qp)
{
	write_request(out, value_at(qp, "refusal"));
	fputs(" was dropped without a word: ", out);
	write_reason(out, value_at(qp, "refusal"));
	if (number_at(qp, "refusal.incoming"))
		fputc('.', out);
	else
		fprintf(out, ". Losses so far: %" PRIu64 ".", number_at(qp, "counters.lost"));
}

static void add_finding(struct json_object *findings, struct json_object *qp, bool exists)
{
	const char *finding = finding_of(qp);
	size_t size;
	char *text;
	FILE *out;

	if (!finding)
		return;

	out = allocated(open_memstream(&text, &size));
	if (value_at(qp, "failure"))
		explain_failure(out, value_at(qp, "failure"));
	else if (value_at(qp, "waiting_for"))
		explain_stall(out, qp);
	else
		explain_loss(out, qp);
	fclose(out);

	set_text(qp, "finding", finding);
	json_object_object_add(qp, "current", json_object_new_boolean(exists));
	set_text(qp, "explanation", allocated(text));
	json_object_array_add(findings, json_object_get(qp));
	free(text);
}

static void print_owner(struct json_object *qp)
{
	print_text(stdout, text_at(qp, "owner") ?: "");
	if (value_at(qp, "pid"))
		printf(", pid %" PRIu64, number_at(qp, "pid"));
	else
		fputs(", in the kernel", stdout);
}

static void print_headline(struct json_object *qp)
{
	const char *incident = value_at(qp, "failure") ? "failure" : "refusal";
	char *age = duration_text(number_at(value_at(qp, incident), "age_ns"));

	print_text(stdout, text_at(qp, "device"));
	printf(" %s QP %" PRIu64 " (", text_at(qp, "qp_type"), number_at(qp, "qp_num"));
	print_owner(qp);
	if (text_is(qp, "finding", "failed"))
		printf(") failed %s ago%s\n", age,
		       number_at(qp, "current") ? "" : ", and has since been destroyed or reset");
	else if (text_is(qp, "finding", "losing"))
		printf(") lost a message %s ago\n", age);
	else if (value_at(qp, incident))
		printf(") has been stalled for %s\n", age);
	else
		puts(") is stalled");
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
	if (!address && !value_at(qp, "dst_lid"))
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

static int run(const struct args *args)
{
	/*
	 * The failure log is dumped before the QPs. In the other order, a QP that failed between
	 * the two dumps would be reported as destroyed or reset since.
	 */
	struct json_object *log = dump_connections(RIVET_CONN_OP_FAILURES, args->device);
	struct json_object *qps = dump_connections(RIVET_CONN_OP_LIST, args->device);
	struct json_object *by_serial = index_rows(qps, "device", "failure.serial");
	struct json_object *by_address = index_by_address(qps);
	struct json_object *findings = allocated(json_object_new_array()), *qp;

	/* Past failures go first, so that the current findings end up next to the prompt. */
	for_each_row(qp, log)
		if (!index_find(by_serial, text_at(qp, "device"), number_at(qp, "failure.serial")))
			add_finding(findings, qp, false);
	for_each_row(qp, qps)
		add_finding(findings, qp, true);

	if (args->json)
		print_json(args, findings);
	else if (!json_object_array_length(findings))
		puts(json_object_array_length(qps) ? "Nothing to report: every QP is healthy." :
		     "Nothing to report: no QP of a rivet device is visible from here.");
	else
		for_each_row(qp, findings)
			print_finding(qp, by_address);

	json_object_put(findings);
	json_object_put(by_address);
	json_object_put(by_serial);
	json_object_put(qps);
	json_object_put(log);
	return 0;
}

const struct command why_command = {
	.name = "why",
	.summary = "each stalled or failed QP, in words",
	.help = "[DEV] [--json]\n\n"
		"Explains each QP that is stalled or in error, and each UC or UD QP that\n"
		"lost a message in the last minute. Before those come a device's last 64\n"
		"failures, even of programs that have exited.\n\n"
		"Examples:\n"
		"  rivet why\n"
		"  rivet why rivet0 --json\n",
	.options = "",
	.most_words = 1,
	.run = run,
};
