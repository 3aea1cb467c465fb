// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Takes the records of `rivet run`'s watch, and decides which check each finding belongs to. */
#include <ctype.h>
#include <inttypes.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "run/report.h"
#include "text.h"
#include "words.h"

/* So that memory stays bounded. Findings at further places have no stack. */
#define MAX_STACKS	16384
#define MAX_PROCESSES	65536

/* A request that has waited less than this may only have been caught by its program's end. */
#define SURE_STALL_NS	NS_PER_SECOND

#define UNSURE		"The program may be right, if it knew more than rivet can see."
#define PROBE		"The program seems to be probing for what it can have."
#define WENT_ON		"The same call succeeded later."

static void add(struct reader *reader, const struct finding *finding)
{
	if (reader->timeline && finding->qpn)
		timeline_add_finding(reader->timeline, finding->record, finding->qpn,
				     finding->check);
	report_add(&reader->report, finding);
}

static const char *errno_name(uint32_t err)
{
	return err ? strerrorname_np(err) ?: "an unknown errno" : NULL;
}

/* A refusal is excused by the same call in the same process, and a post only on the same QP. */
static char *excuse_of(const struct rivet_record *record, const struct rivet_note *note)
{
	return textf("%u %s %u", record->pid, note->call,
		     strcmp(note->call, "ibv_modify_qp") ? note->qpn : 0);
}

static void take_finding(struct reader *reader, const struct rivet_record *record,
			 const struct rivet_note *note, const char *text)
{
	char *excuse = note->flags & RIVET_NOTE_MAY_BE_PROBE ? excuse_of(record, note) : NULL;
	char *message = note->err ? textf("It failed with %s: %s.", errno_name(note->err), text) :
				    textf("%s.", text);
	const struct finding finding = {
		.check = note->name,
		.unsure = note->flags & (RIVET_NOTE_UNSURE | RIVET_NOTE_PROBE),
		.record = record,
		.call = note->call,
		.errno_name = errno_name(note->err),
		.message = message,
		.addition = note->flags & RIVET_NOTE_PROBE ? PROBE :
			    note->flags & RIVET_NOTE_UNSURE ? UNSURE : NULL,
		.qpn = note->qpn,
		.has_wr_id = note->flags & RIVET_NOTE_WR_ID,
		.wr_id = note->value,
		.site = note->site,
		.other_site = note->other_site,
		.excuse = excuse,
	};

	if (strncmp(message, "max_", strlen("max_")))
		*message = toupper((unsigned char)*message);
	add(reader, &finding);
	free(message);
	free(excuse);
}

static void print_call(const struct rivet_record *record, const struct rivet_note *note,
		       const char *arguments)
{
	struct json_object *row = allocated(json_object_new_object());
	char *line;

	set_time(row, "time", record->time);
	line = textf("[pid %u] %s %s(%s) = %s", record->pid, time_of_day(text_at(row, "time")),
		     note->call, arguments, errno_name(note->err) ?: note->name);
	print_text(stderr, line);
	fputc('\n', stderr);
	free(line);
	json_object_put(row);
}

static void keep_stack(struct report *report, uint32_t site, const char *text)
{
	struct json_object *stack;

	if (json_object_object_length(report->stacks) >= MAX_STACKS)
		return;
	stack = allocated(json_object_new_string(text));
	index_add(report->stacks, "", site, stack);
	json_object_put(stack);
}

/* Any watched program can write any note, so none of its texts is trusted to end. */
static void take_note(struct reader *reader, const struct rivet_record *record,
		      const struct rivet_note *sent, size_t size)
{
	char *excuse, *text = allocated(strndup(sent->text, size - sizeof(*sent)));
	struct rivet_note note;

	memcpy(&note, sent, sizeof(note));
	note.name[sizeof(note.name) - 1] = '\0';
	note.call[sizeof(note.call) - 1] = '\0';

	if (note.kind == RIVET_NOTE_STACK) {
		keep_stack(&reader->report, note.site, text);
	} else if (note.kind == RIVET_NOTE_FINDING) {
		take_finding(reader, record, &note, text);
	} else if (note.kind == RIVET_NOTE_RECOVERY) {
		excuse = excuse_of(record, &note);
		report_excuse(&reader->report, excuse, WENT_ON);
		free(excuse);
	} else if (note.kind == RIVET_NOTE_NEED) {
		note_need(record, note.name, note.value, note.site);
	} else if (note.kind == RIVET_NOTE_CALL) {
		print_call(record, &note, text);
	} else if (note.kind == RIVET_NOTE_SPANS && reader->timeline) {
		timeline_add_spans(reader->timeline, record, sent, size - sizeof(note));
	}
	free(text);
}

static bool is_injected(struct json_object *incident)
{
	return !strncmp(text_at(incident, "reason") ?: "", "injected", strlen("injected"));
}

static void classify_failure(struct finding *finding, struct json_object *failure)
{
	if (is_injected(failure))
		finding->check = "injected-fault";
	else if (text_is(failure, "reason", "unknown_region"))
		finding->check = number_at(failure, "detail") ? "deregistered-key" : "wrong-key";
	else if (text_is(failure, "reason", "cq_overrun"))
		finding->check = "cq-overrun";
	else
		finding->check = "failed-completion";

	if (finding->has_wr_id && number_at(failure, "incoming"))
		finding->call = "ibv_post_recv";
}

/* A program's end cuts short what its peer had under way, and that is nobody's fault. */
static void classify_stall(struct finding *finding, struct json_object *row, bool timed_out)
{
	bool brief = value_at(row, "refusal") && number_at(row, "refusal.age_ns") < SURE_STALL_NS;

	finding->check = is_injected(value_at(row, "refusal")) ? "injected-fault" : "stalled";
	finding->unsure = brief && !timed_out && !text_is(row, "waiting_for", "receive");
	finding->addition = finding->unsure ? "It had waited only briefly when its QP stopped." :
			    timed_out ? "It was still waiting at the timeout." :
					"It was still waiting when its QP or its program ended.";
}

/*
 * A client may try until its server is there. And when two processes connect to each other at
 * once, one of them rejects the other's request and uses its own. Returns the finding's excuse.
 */
static char *classify_connect(struct report *report, struct finding *finding,
			      struct json_object *row)
{
	uint64_t reason = number_at(row, "reject_reason");
	uint32_t pid = finding->record->pid;

	finding->call = "rdma_connect";
	finding->check = value_at(row, "rule") ? "injected-fault" :
			 reason ? "connect-rejected" : "connect-unanswered";
	if (value_at(row, "rule"))
		return NULL;
	if (reason != REJECTED_BY_PROGRAM)
		return textf("%u %s %" PRIu64, pid, text_at(row, "dst_addr") ?: "",
			     number_at(row, "cm_port"));
	if (!index_find(report->connected, text_at(row, "dst_addr"), pid))
		return textf("%u %s", pid, text_at(row, "dst_addr") ?: "");

	finding->unsure = true;
	finding->addition = "The process has another connection to that address.";
	return NULL;
}

static void take_connection(struct report *report, uint32_t pid, struct json_object *row)
{
	const char *address = text_at(row, "dst_addr") ?: "";
	char *any = textf("%u %s", pid, address);
	char *same = textf("%s %" PRIu64, any, number_at(row, "cm_port"));

	if (json_object_object_length(report->connected) < MAX_PROCESSES)
		index_add(report->connected, address, pid, value_at(row, "finding"));
	report_excuse(report, any, "The process has another connection to that address.");
	report_excuse(report, same, "A later try succeeded.");
	free(same);
	free(any);
}

static void take_trouble(struct reader *reader, struct finding *finding, struct json_object *row)
{
	char *excuse = NULL, *message = explain_finding(row);

	if (text_is(row, "finding", "failed")) {
		classify_failure(finding, value_at(row, "failure"));
	} else if (text_is(row, "finding", "stalled")) {
		classify_stall(finding, row, reader->timed_out);
	} else if (text_is(row, "finding", "unconnected")) {
		excuse = classify_connect(&reader->report, finding, row);
	} else if (text_is(row, "finding", "losing")) {
		finding->check = "lost-message";
	} else {
		finding->check = "injected-fault";
		finding->call = value_at(row, "call") ? "ibv_open_device" : finding->call;
	}
	finding->message = message;
	finding->excuse = excuse;
	add(reader, finding);
	free(message);
	free(excuse);
}

static void take_kernel_finding(struct reader *reader, const struct rivet_record *record,
				const struct nlattr *nest)
{
	const struct nlattr *wr_id = find_in_nest(nest, RIVET_CONN_A_WR_ID);
	struct json_object *row = allocated(json_object_new_object());
	struct finding finding = {
		.record = record,
		.call = wr_id ? "ibv_post_send" : NULL,
		.qpn = attr_number(find_in_nest(nest, RIVET_CONN_A_QPN)),
		.has_wr_id = wr_id,
		.wr_id = attr_number(wr_id),
		.site = attr_number(find_in_nest(nest, RIVET_CONN_A_SITE)),
	};

	/* Without a request, the place to look at is where the QP was made. */
	if (!finding.site) {
		finding.other_site = attr_number(find_in_nest(nest, RIVET_CONN_A_QP_SITE));
		finding.other_place = "The QP was created at";
	}
	read_finding(row, nest);
	finding.errno_name = text_at(row, "errno");
	if (text_is(row, "finding", "connected"))
		take_connection(&reader->report, record->pid, row);
	else
		take_trouble(reader, &finding, row);
	json_object_put(row);
}

/* @state is a struct reader. */
void take_run_record(void *state, const struct rivet_record *record, const void *data, size_t size)
{
	struct reader *reader = state;

	if (record->type == RIVET_RECORD_NOTE)
		take_note(reader, record, data, size);
	else if (record->type == RIVET_RECORD_FINDING)
		take_kernel_finding(reader, record, data);
	else if (record->type == RIVET_RECORD_PACKET && reader->pcap)
		pcapng_add(reader->pcap, record, data, size);
	else if (record->type == RIVET_RECORD_MARK && reader->timeline)
		timeline_add_mark(reader->timeline, record, data);
	else if (record->type == RIVET_RECORD_UNWATCHED)
		add(reader, &(struct finding){ .check = "unwatched", .record = record,
		    .message = "It has gained a privilege, as by sudo, or has an old provider." });
}
