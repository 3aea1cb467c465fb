// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Puts a finding of the kernel into sentences, for `rivet why` and `rivet run`. */
#include <inttypes.h>
#include <stdlib.h>

#include "netlink.h"
#include "text.h"
#include "words.h"

/* The reasons of a REJ message that a user can do something about. */
static const struct name reject_reasons[] = {
	{ 1, "the peer has no QP for it" },
	{ 3, "the peer has no resources for it" },
	{ 4, "the peer gave up waiting" },
	{ 8, "nobody listens on that port" },
	{ 9, "the listener has another type of QP" },
	{ 10, "the peer still has a connection to a QP of this number" },
	{ 12, "the peer does not have that address" },
	{ 26, "the peer does not take its path MTU" },
	{ REJECTED_BY_PROGRAM, "the peer's program refused it, or ended before it accepted" },
	{}
};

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
	if (number_at(qp, "refusal.incoming") || !value_at(qp, "counters"))
		fputc('.', out);
	else
		fprintf(out, ". Losses so far: %" PRIu64 ".", number_at(qp, "counters.lost"));
}

static void explain_refusal(FILE *out, struct json_object *row)
{
	fprintf(out, "%s failed with %s: %s.", text_at(row, "call") ?: "A verb",
		text_at(row, "errno"), text_at(row, "cause") ?: "its provider gave no cause");
}

static void explain_hit(FILE *out, struct json_object *row)
{
	if (value_at(row, "call")) {
		fprintf(out, "Its %s failed with %s", text_at(row, "call"), text_at(row, "errno"));
	} else {
		write_request(out, value_at(row, "refusal"));
		fputs(" had a byte changed", out);
	}
	fprintf(out, ", which was injected by rule %" PRIu64 ".", number_at(row, "rule"));
}

static void explain_connect(FILE *out, struct json_object *row)
{
	uint64_t reason = number_at(row, "reject_reason"), tries = number_at(row, "times");
	const struct name *words = reject_reasons;
	char *waited = duration_text(number_at(row, "waited_ns"));

	fputs("Its connection to ", out);
	if (value_at(row, "dst_lid"))
		fprintf(out, "LID %" PRIu64, number_at(row, "dst_lid"));
	else
		fputs(text_at(row, "dst_addr") ?: "an unknown address", out);
	if (value_at(row, "cm_port"))
		fprintf(out, " port %" PRIu64, number_at(row, "cm_port"));

	while (words->text && words->number != reason)
		words++;
	if (!reason)
		fprintf(out, " got no answer to %" PRIu64 " request%s in %s", tries,
			tries == 1 ? "" : "s", waited);
	else
		fprintf(out, " was rejected with reason %" PRIu64, reason);

	if (value_at(row, "rule"))
		fprintf(out, ", which was injected by rule %" PRIu64, number_at(row, "rule"));
	else if (!reason)
		fprintf(out, ": a link is cut, %s, or the listener does not accept",
			value_at(row, "dst_lid") ? "a switch has no route" :
						   "a firewall drops UDP port 4791");
	else if (words->text)
		fprintf(out, ": %s", words->text);
	fputc('.', out);
	free(waited);
}

/* Returns the sentences for a row that has the key "finding". The caller frees them. */
char *explain_finding(struct json_object *row)
{
	size_t size;
	char *text;
	FILE *out = allocated(open_memstream(&text, &size));

	if (text_is(row, "finding", "failed"))
		explain_failure(out, value_at(row, "failure"));
	else if (text_is(row, "finding", "stalled"))
		explain_stall(out, row);
	else if (text_is(row, "finding", "losing"))
		explain_loss(out, row);
	else if (text_is(row, "finding", "refused"))
		explain_refusal(out, row);
	else if (text_is(row, "finding", "injected"))
		explain_hit(out, row);
	else if (text_is(row, "finding", "unconnected"))
		explain_connect(out, row);
	fclose(out);
	return allocated(text);
}
