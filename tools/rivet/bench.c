// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet bench: measures rivet's two paths and rxe with perftest, in interleaved rounds. */
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "figures.h"
#include "machine.h"
#include "netlink.h"
#include "netns.h"
#include "text.h"
#include "version.h"
#include "worker.h"

#define MAX_SECONDS	60
#define MAX_TIMEOUT	3600
/* How often a sample is taken before it is left out, if perftest cannot tell the time. */
#define ATTEMPTS	3

struct bench {
	bool chosen[MEASURES];
	unsigned int rounds;
	struct timing timing;
	const struct testbeds *beds;
	int subjects;			/* SUBJECTS, or one fewer without rxe */
	struct series series[MEASURES][SUBJECTS];
};

static unsigned int number_option(const struct args *args, const char *option,
				  unsigned int otherwise, unsigned int most)
{
	const char *text = setting_of(args, option + strlen("--"));

	return text ? parse_between(option, text, 1, most) : otherwise;
}

static void choose_measures(struct bench *bench, const char *list)
{
	char *names = textf("%s", list), *rest = names, *name;

	while ((name = strsep(&rest, ","))) {
		int i = 0;

		while (i < MEASURES && strcmp(measures[i].name, name))
			i++;
		if (i == MEASURES)
			fail_usage("--only takes lat, rate, lists and bw, not '%s'", name);
		bench->chosen[i] = true;
	}
	free(names);
}

static void read_options(struct bench *bench, const struct args *args)
{
	struct timing *timing = &bench->timing;

	for (const struct setting *it = args->settings; it->name; it++)
		if (!strcmp(it->name, "only"))
			choose_measures(bench, it->value);
	for (int i = 0; i < MEASURES; i++)
		bench->chosen[i] |= !setting_of(args, "only");

	bench->rounds = number_option(args, "--rounds", 3, MAX_ROUNDS);
	timing->seconds = number_option(args, "--seconds", 2, MAX_SECONDS);
	timing->timeout = number_option(args, "--timeout", 40 + 10 * timing->seconds, MAX_TIMEOUT);
	if (timing->timeout <= timing->seconds)
		fail_usage("--timeout must be more than the %u s of a sample", timing->seconds);
}

static void fail_series(struct bench *bench, int measure, enum subject subject, char *error)
{
	bench->series[measure][subject].error = error;
	remark("%s, %s: %s", measures[measure].name, subject_names[subject], error);
}

static void add_sample(struct bench *bench, int measure, enum subject subject)
{
	const struct testbed *bed = subject == RXE ? &bench->beds->rxe : &bench->beds->rivet;
	struct series *series = &bench->series[measure][subject];
	struct sample sample = {};

	/* Further rounds could not give it a figure, and each might hang for the whole timeout. */
	if (series->error)
		return;
	if (subject != RXE) {
		netns_enter(bed->netns);
		set_direct_mode(bed->device, subject == WIRE ? RIVET_DIRECT_OFF : RIVET_DIRECT_ON);
	}
	for (int i = 0; i < ATTEMPTS && !sample.figure && !sample.error; i++)
		sample = take_sample(&measures[measure], bed, &bench->timing);
	if (sample.error)
		fail_series(bench, measure, subject, sample.error);
	else if (sample.figure)
		series->samples[series->count++] = sample.figure;
}

/* The subjects take turns, so that a change in the machine's load or clock affects them all. */
static void run_round(struct bench *bench, unsigned int round)
{
	if (isatty(STDERR_FILENO))
		remark("round %u of %u", round + 1, bench->rounds);
	for (int measure = 0; measure < MEASURES; measure++)
		for (int i = 0; bench->chosen[measure] && i < bench->subjects; i++)
			add_sample(bench, measure, (round + i) % bench->subjects);
}

/* Adds the row of @measure to @rows. Returns false if one of its figures is missing. */
static bool conclude(struct bench *bench, int measure, struct json_object *rows)
{
	static const char no_time[] = "perftest printed only 0 or infinity. Is the machine busy?";
	struct series *series = bench->series[measure];
	bool complete = true;

	for (int i = 0; i < bench->subjects; i++)
		if (!series[i].count && !series[i].error)
			fail_series(bench, measure, i, textf("%s", no_time));
	add_figures(rows, &measures[measure], series);
	for (int i = 0; i < bench->subjects; i++) {
		complete &= !series[i].error;
		free(series[i].error);
	}
	return complete;
}

static struct json_object *new_report(const struct bench *bench)
{
	struct json_object *report = allocated(json_object_new_object());

	set_text(report, "version", RIVET_VERSION);
	describe_machine(report);
	set_number(report, "rounds", bench->rounds);
	set_number(report, "seconds", bench->timing.seconds);
	return report;
}

static int run(const struct args *args)
{
	struct json_object *report, *rows;
	struct bench bench = {};
	bool good;

	read_options(&bench, args);
	if (geteuid())
		fail("only root can make the devices to measure. Run the command with sudo.");
	for (int i = 0; i < MEASURES; i++)
		if (bench.chosen[i])
			require_perftest(&measures[i]);
	/* The report does not name the mode, so it must be the default one. */
	unsetenv("RIVET_POLL");

	become_worker();
	report = new_report(&bench);
	if (number_at(report, "cpus_allowed") < 2)
		remark("perftest's two ends have to share one CPU, so 'lat' may time out");
	bench.beds = make_testbeds(!setting_of(args, "no-rxe"));
	bench.subjects = bench.beds->why_no_rxe ? RXE : SUBJECTS;
	for (unsigned int round = 0; round < bench.rounds; round++)
		run_round(&bench, round);
	good = remove_testbeds();

	rows = allocated(json_object_new_array());
	for (int i = 0; i < MEASURES; i++)
		if (bench.chosen[i])
			good &= conclude(&bench, i, rows);
	set_text(report, "rxe_left_out", bench.beds->why_no_rxe);
	json_object_object_add(report, "measures", rows);
	if (args->json)
		print_json(args, report);
	else
		print_figures(report);
	json_object_put(report);
	return !good;
}

const struct command bench_command = {
	.name = "bench",
	.summary = "measure rivet beside Soft-RoCE (rxe), with perftest",
	.help = "[--only LIST] [--rounds N] [--seconds N] [--timeout N]\n"
		"                   [--no-rxe] [--json]\n\n"
		"Measures rivet's direct path, rivet on the wire, and rxe where that can be\n"
		"loaded. It makes devices of its own, touches no others, and afterwards removes\n"
		"them and the modules that it loaded. Needs root and the package perftest.\n"
		"It exits with 1 if a measure fails.\n\n"
		"  --only LIST   some of lat, rate, lists and bw, with commas between them\n"
		"  --rounds N    how many samples each median is taken from; 3 by default\n"
		"  --seconds N   the length of a sample; 2 by default\n"
		"  --timeout N   the seconds after which perftest is killed; 60 by default,\n"
		"                and more for longer samples\n"
		"  --no-rxe      leave rxe out, and do not load it\n\n"
		"Examples:\n"
		"  rivet bench\n"
		"  rivet bench --only lat,bw --rounds 9 --json\n",
	.options = "only= rounds= seconds= timeout= no-rxe ",
	.run = run,
};
