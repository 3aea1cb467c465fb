// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Keeps the findings of a run, folds their repeats, and prints them. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "run/report.h"
#include "text.h"

/* So that memory stays bounded. Further findings are only counted. */
#define MAX_FINDINGS 1000

void report_init(struct report *report)
{
	report->findings = allocated(json_object_new_array());
	report->by_key = allocated(json_object_new_object());
	report->held = allocated(json_object_new_object());
	report->stacks = allocated(json_object_new_object());
	report->connected = allocated(json_object_new_object());
}

/* Prints one line of a report. Any part of it may come from the program. */
static __printf(1, 2) void print_line(const char *format, ...)
{
	va_list values;
	char *line;

	va_start(values, format);
	line = vtextf(format, values);
	va_end(values);
	print_text(stderr, line);
	fputc('\n', stderr);
	free(line);
}

static void print_stack(struct json_object *frames)
{
	struct json_object *frame;

	for_each_row(frame, frames) {
		const char *function = text_at(frame, "function") ?: "??";

		if (value_at(frame, "file"))
			print_line("        #%zu %s at %s:%" PRIu64, frame_at, function,
				   text_at(frame, "file"), number_at(frame, "line"));
		else
			print_line("        #%zu %s in %s+%s", frame_at, function,
				   text_at(frame, "module") ?: "??", text_at(frame, "offset"));
	}
}

static void print_finding(struct json_object *row)
{
	char *facts = NULL;

	list_add(&facts, "%s", time_of_day(text_at(row, "time")));
	if (value_at(row, "pid"))
		list_add(&facts, "%s (pid %" PRIu64 ")", text_at(row, "process"),
			 number_at(row, "pid"));
	if (value_at(row, "device"))
		list_add(&facts, "%s", text_at(row, "device"));
	if (value_at(row, "qp_num"))
		list_add(&facts, "QP %" PRIu64, number_at(row, "qp_num"));
	if (value_at(row, "wr_id"))
		list_add(&facts, "wr_id %s", text_at(row, "wr_id"));

	print_line("rivet: %s: %s%s%s", text_at(row, "severity"), text_at(row, "check"),
		   value_at(row, "call") ? " in " : "", text_at(row, "call") ?: "");
	print_line("    %s", facts);
	print_line("    %s", text_at(row, "message"));
	print_line("    Rule: %s", text_at(row, "rule"));
	print_stack(value_at(row, "stack"));
	if (value_at(row, "other_place")) {
		print_line("    %s:", text_at(row, "other_place"));
		print_stack(value_at(row, "other_stack"));
	}
	fflush(stderr);
	free(facts);
}

static void count(struct report *report, bool is_error)
{
	if (is_error)
		report->errors++;
	else
		report->warnings++;
}

/* The finding's severity is now certain. */
static void publish(struct report *report, struct json_object *row)
{
	count(report, text_is(row, "severity", "error"));
	json_object_array_add(report->findings, json_object_get(row));
	if (!report->quiet)
		print_finding(row);
}

static struct json_object *stack_of(struct report *report, uint32_t site, pid_t pid)
{
	return frames_of(json_object_get_string(index_find(report->stacks, "", site)), pid);
}

static void set_known(struct json_object *row, const char *key, uint64_t number)
{
	if (number)
		set_number(row, key, number);
	else
		json_object_object_add(row, key, NULL);
}

static struct json_object *new_finding(struct report *report, const struct check *check,
				       const struct finding *finding)
{
	const char *other_place = finding->other_place ?: check->other_place;
	struct json_object *row = allocated(json_object_new_object());
	const struct rivet_record *record = finding->record;
	struct json_object *other = stack_of(report, finding->other_site, record->pid);

	set_text(row, "check", check->name);
	set_text(row, "severity", check->is_warning || finding->unsure ? "warning" : "error");
	set_time(row, "time", record->time);
	set_text(row, "process", record->pid ? record->process : NULL);
	set_known(row, "pid", record->pid);
	set_text(row, "call", finding->call && *finding->call ? finding->call : NULL);
	set_text(row, "errno", finding->errno_name);
	set_text(row, "device", *record->device ? record->device : NULL);
	set_known(row, "qp_num", finding->qpn);
	set_text(row, "wr_id", NULL);
	if (finding->has_wr_id)
		set_textf(row, "wr_id", "0x%" PRIx64, finding->wr_id);
	set_textf(row, "message", "%s%s%s", finding->message, finding->addition ? " " : "",
		  finding->addition ?: "");
	set_text(row, "rule", check->rule);
	set_number(row, "count", 0);
	json_object_object_add(row, "stack", stack_of(report, finding->site, record->pid));
	set_text(row, "other_place", json_object_array_length(other) ? other_place : NULL);
	json_object_object_add(row, "other_stack", other);
	return row;
}

/*
 * Findings are repeats if they break one rule in one way at one place, whatever their numbers are.
 * The place is the innermost call, because a post that is made very often has no other frames.
 */
static char *key_of(struct report *report, const struct finding *finding)
{
	const char *stack = json_object_get_string(index_find(report->stacks, "", finding->site));
	bool whole = !finding->has_wr_id || !stack;
	char *words = textf("%s", finding->message), *to = words, *key;

	for (const char *from = words; *from; from++)
		if (!isdigit((unsigned char)*from))
			*to++ = *from;
	*to = '\0';
	key = textf("%s %d %s %s %u %u %.*s %s", finding->check, finding->unsure,
		    finding->call ?: "", finding->excuse ?: "", whole ? finding->site : 0,
		    stack ? 0 : finding->other_site, whole ? 0 : (int)strcspn(stack, "\n"),
		    stack ?: "", words);
	free(words);
	return key;
}

static void hold(struct report *report, const char *excuse, const char *key,
		 struct json_object *row)
{
	struct json_object *rows = json_object_object_get(report->held, excuse);

	if (!rows) {
		rows = allocated(json_object_new_object());
		json_object_object_add(report->held, excuse, rows);
	}
	json_object_object_add(rows, key, json_object_get(row));
}

/* A provider of a later release may have checks that this tool does not know. */
void report_add(struct report *report, const struct finding *finding)
{
	const struct check *check = find_check(finding->check) ?: find_check("refused");
	struct json_object *row;
	char *key;

	if (report->disabled[check - checks])
		return;

	key = key_of(report, finding);
	row = json_object_object_get(report->by_key, key);
	if (!row && json_object_object_length(report->by_key) >= MAX_FINDINGS) {
		/* It cannot be held for its excuse, and a run must not pass on a doubt. */
		count(report, !check->is_warning && !finding->unsure);
		report->left_out++;
	} else if (!row) {
		row = new_finding(report, check, finding);
		json_object_object_add(report->by_key, key, row);
		if (finding->excuse)
			hold(report, finding->excuse, key, row);
		else
			publish(report, row);
	}
	if (row)
		set_number(row, "count", number_at(row, "count") + 1);
	free(key);
}

/*
 * Makes warnings of the findings that were held back for @excuse. @addition says why. A later one
 * of the same kind needs its own excuse, and is folded into this one only when it has that.
 */
void report_excuse(struct report *report, const char *excuse, const char *addition)
{
	struct json_object *rows = json_object_object_get(report->held, excuse);

	if (!rows)
		return;

	json_object_object_foreach(rows, key, row) {
		char *place = textf("%s %s %s", text_at(row, "check"), addition,
				    json_object_to_json_string(value_at(row, "stack")));
		struct json_object *earlier = json_object_object_get(report->by_key, place);

		if (earlier) {
			set_number(earlier, "count",
				   number_at(earlier, "count") + number_at(row, "count"));
		} else {
			set_text(row, "severity", "warning");
			set_textf(row, "message", "%s %s", text_at(row, "message"), addition);
			json_object_object_add(report->by_key, place, json_object_get(row));
			publish(report, row);
		}
		json_object_object_del(report->by_key, key);
		free(place);
	}
	json_object_object_del(report->held, excuse);
}

/* At the end of the run, the findings that nothing has excused are errors. */
void report_settle(struct report *report)
{
	json_object_object_foreach(report->held, excuse, rows) {
		json_object_object_foreach(rows, key, row) {
			publish(report, row);
			(void)key;
		}
		(void)excuse;
	}
}

void report_print_summary(const struct report *report)
{
	struct json_object *row;

	for_each_row(row, report->findings)
		if (number_at(row, "count") > 1)
			print_line("rivet: %s: %s of %s was found %" PRIu64 " times",
				   text_at(row, "severity"), text_at(row, "check"),
				   time_of_day(text_at(row, "time")), number_at(row, "count"));
	if (report->left_out)
		print_line("rivet: %" PRIu64 " findings beyond the first %d are only counted",
			   report->left_out, MAX_FINDINGS);
	print_line("rivet: %" PRIu64 " error%s, %" PRIu64 " warning%s", report->errors,
		   report->errors == 1 ? "" : "s", report->warnings,
		   report->warnings == 1 ? "" : "s");
}
