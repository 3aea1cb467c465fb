// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet run: runs a command, and reports the mistakes that it makes with RDMA. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "run/report.h"
#include "text.h"
#include "units.h"

/* As for timeout(1), a bare number is seconds. Returns 0 without the option. */
static uint64_t parse_timeout(const char *text)
{
	char *with_unit;
	uint64_t ns;

	if (!text)
		return 0;
	with_unit = textf("%s%s", text, *text && !text[strspn(text, "0123456789.")] ? "s" : "");
	ns = parse_quantity("--timeout", with_unit, &long_time_quantity);
	free(with_unit);
	return ns;
}

static uint32_t watch_flags(const struct args *args, const struct report *report)
{
	bool sources = is_enabled(report, "source-changed") ||
		       is_enabled(report, "buffer-unmapped");

	return RIVET_WATCH_PROGRAMS | (setting_of(args, "pcap") ? RIVET_WATCH_PACKETS : 0) |
	       (setting_of(args, "trace") ? RIVET_WATCH_TIMELINE : 0) |
	       (setting_of(args, "verbose") ? RIVET_WATCH_CALLS : 0) |
	       (is_enabled(report, "poison") ? RIVET_WATCH_POISON : 0) |
	       (sources ? RIVET_WATCH_SOURCES : 0);
}

/* The kernel removes these rules when the watch is closed, however this process ends. */
static void add_rules(const struct args *args)
{
	struct json_object *device, *devices = dump_devices(NULL);

	if (!json_object_array_length(devices))
		fail("--fault needs a rivet device. 'rivet up' makes one.");
	for (const struct setting *s = args->settings; s->name; s++)
		if (!strcmp(s->name, "fault"))
			for_each_row(device, devices)
				add_watched_rule(text_at(device, "device"), s->value);
	json_object_put(devices);
}

static void report_losses(struct report *report, const struct rivet_watch_losses *losses)
{
	struct rivet_record record = { .time = clock_now() };
	char *message = textf("The kernel dropped %" PRIu64 " findings, because %s",
			      (uint64_t)losses->findings,
			      "they came too fast or memory was short.");

	if (losses->findings)
		report_add(report, &(struct finding){ .check = "records-lost", .record = &record,
			   .message = message });
	if (losses->marks)
		remark("%" PRIu64 " marks of the timeline were lost, because they came too fast.",
		       (uint64_t)losses->marks);
	free(message);
}

static void write_report(FILE *out, const struct args *args, const struct report *report,
			 const struct rivet_watch_losses *losses, int status)
{
	struct json_object *top = allocated(json_object_new_object());
	struct json_object *words = allocated(json_object_new_array());
	struct json_object *lost = allocated(json_object_new_object());

	for (char **word = args->program; *word; word++)
		json_object_array_add(words, text_value(*word, strlen(*word)));
	set_number(lost, "findings", losses->findings + report->left_out);
	set_number(lost, "packets", losses->packets);
	set_number(lost, "marks", losses->marks);

	json_object_object_add(top, "command", words);
	set_number(top, "status", status);
	set_number(top, "errors", report->errors);
	set_number(top, "warnings", report->warnings);
	json_object_object_add(top, "findings", json_object_get(report->findings));
	json_object_object_add(top, "lost", lost);
	write_json(out, args->pretty, top);
	json_object_put(top);
}

/* Ends the report and closes its files. Returns this process's exit status. */
static int finish(const struct args *args, struct reader *reader, int watch, FILE *json, int status)
{
	const struct rivet_watch_losses losses = watch_losses(watch);
	struct report *report = &reader->report;
	bool written = true;

	report_settle(report);
	report_needs(report);
	report_losses(report, &losses);
	if (reader->pcap)
		written &= pcapng_close(reader->pcap, losses.packets);
	if (reader->timeline)
		written &= timeline_close(reader->timeline);
	if (json || args->json)
		write_report(json ?: stderr, args, report, &losses, status);
	if (json)
		written &= close_output(json, setting_of(args, "json"));
	if (!report->quiet)
		report_print_summary(report);
	fflush(stderr);

	if (!status && (report->errors || (report->warnings && report->warnings_fail)))
		return EXIT_FOUND;
	return status ?: !written;
}

static int list_checks(const struct args *args)
{
	static const struct column columns[] = {
		{ "CHECK", "check" }, { "SEVERITY", "severity" }, { "RULE", "rule" }, {}
	};
	struct json_object *row, *rows = allocated(json_object_new_array());

	for (const struct check *check = checks; check->name; check++) {
		row = new_row(rows);
		set_text(row, "check", check->name);
		set_text(row, "severity", check->is_warning ? "warning" : "error");
		set_text(row, "rule", check->rule);
	}
	print_listing(args, rows, columns);
	return 0;
}

static int run_watched(const struct args *args)
{
	const char *pcap = setting_of(args, "pcap"), *trace = setting_of(args, "trace");
	uint64_t timeout = parse_timeout(setting_of(args, "timeout"));
	const char *json_path = setting_of(args, "json");
	struct reader reader = {};
	FILE *json;
	int watch;

	if (setting_of(args, "list-checks"))
		return list_checks(args);
	if (!args->program)
		fail_usage("'run' needs a command to run");

	/* A finding is written at once, so that the command's own output does not tear it apart. */
	setvbuf(stderr, NULL, _IOFBF, 0);
	report_init(&reader.report);
	reader.report.quiet = args->json && !json_path;
	reader.report.warnings_fail = setting_of(args, "fail-on-warnings");
	for (const struct setting *s = args->settings; s->name; s++)
		if (!strcmp(s->name, "disable"))
			disable_checks(&reader.report, s->value);

	watch = watch_open(NULL, watch_flags(args, &reader.report), args);
	if (setting_of(args, "fault"))
		add_rules(args);
	json = json_path ? create_output(json_path) : NULL;
	reader.pcap = pcap ? pcapng_create(pcap) : NULL;
	reader.timeline = trace ? timeline_create(trace) : NULL;
	return finish(args, &reader, watch, json,
		      run_child(args->program, watch, timeout, &reader));
}

const struct command run_command = {
	.name = "run",
	.summary = "run a program, and report its mistakes with RDMA",
	.help = "[OPTIONS] -- COMMAND [ARGUMENTS]\n\n"
		"Runs the command and its children, and reports on standard error each refused\n"
		"verb, failed connection, failed or stalled request, and bug that happens to\n"
		"work. Exits with the command's status if that is not 0, and else with 66 if it\n"
		"found an error. Needs no privilege, except for --fault.\n\n"
		"  --timeout T          say what is stalled, kill the command, exit with 124\n"
		"  --disable CHECKS     turn these checks off\n"
		"  --list-checks        name all checks, and run nothing\n"
		"  --fail-on-warnings   exit with 66 for a warning too\n"
		"  --json[=FILE]        write the report as JSON, in place of the text or to FILE\n"
		"  -v, --verbose        print each control verb with its arguments\n"
		"  --pcap FILE          write the command's packets, for Wireshark\n"
		"  --snaplen N          keep only N bytes of each packet's payload\n"
		"  --trace FILE         write a timeline of its requests, for Perfetto\n"
		"  --fault 'RULE'       add a rule of 'rivet fault add' for this command alone\n\n"
		"Examples:\n"
		"  rivet run -- ./my-tests\n"
		"  rivet run --timeout 5min --json=report.json -- make check\n"
		"  rivet run --fault 'drop --probability 1%' --pcap lossy.pcapng -- ./my-tests\n",
	.options =
		"timeout= disable= list-checks fail-on-warnings json= verbose pcap= snaplen= trace= fault= ",
	.takes_program = true,
	.run = run_watched,
};
