// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Turns samples into medians and ratios, and prints the report of `rivet bench` as text. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "figures.h"
#include "text.h"

const char *const subject_names[SUBJECTS] = { "direct", "wire", "rxe" };

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

/* Returns 0 if there is no figure. */
static double median_of(const struct series *series)
{
	unsigned int count = series->count;
	double sorted[MAX_ROUNDS];

	if (series->error || !count)
		return 0;
	memcpy(sorted, series->samples, count * sizeof(*sorted));
	qsort(sorted, count, sizeof(*sorted), compare);
	return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

/* Gives null for 0. json-c's own format would print 4.54 as 4.5400000000000000355. */
static struct json_object *figure_value(double figure)
{
	char text[32];

	snprintf(text, sizeof(text), "%.7g", figure);
	return figure ? allocated(json_object_new_double_s(figure, text)) : NULL;
}

static struct json_object *new_cell(const struct measure *measure, const struct series *series,
				    double rxe)
{
	struct json_object *cell = allocated(json_object_new_object());
	struct json_object *samples = allocated(json_object_new_array());
	double median = median_of(series), ratio = 0;

	if (median && rxe)
		ratio = measure->latency ? rxe / median : median / rxe;
	for (unsigned int i = 0; median && i < series->count; i++)
		json_object_array_add(samples, figure_value(series->samples[i]));

	json_object_object_add(cell, "median", figure_value(median));
	json_object_object_add(cell, "times_rxe", figure_value(ratio));
	json_object_object_add(cell, "samples", samples);
	set_text(cell, "error", series->error);
	return cell;
}

/* Adds a row for @measure, which has a cell under the name of each subject. */
void add_figures(struct json_object *rows, const struct measure *measure,
		 const struct series series[SUBJECTS])
{
	struct json_object *row = new_row(rows);
	double rxe = median_of(&series[RXE]);

	set_text(row, "name", measure->name);
	set_text(row, "title", measure->title);
	set_text(row, "unit", measure->unit);
	for (int i = 0; i < SUBJECTS; i++)
		json_object_object_add(row, subject_names[i], series[i].count || series[i].error ?
				       new_cell(measure, &series[i], rxe) : NULL);
}

/* Rounds to three significant digits, or to a whole number, and never uses an exponent. */
static char *format_figure(struct json_object *value)
{
	double figure = json_object_get_double(value);
	int decimals = 0;

	for (double scaled = figure; scaled < 100 && decimals < 9; scaled *= 10)
		decimals++;
	return textf("%.*f", decimals, figure);
}

static char *format_cell(struct json_object *cell)
{
	struct json_object *median = value_at(cell, "median");

	return median ? format_figure(median) : textf("failed");
}

static void print_line(const char *label, char *text)
{
	printf("%-9s", label);
	print_text(stdout, text);
	putchar('\n');
	free(text);
}

static void print_setting(struct json_object *report)
{
	struct json_object *guest = value_at(report, "virtual_machine");
	const char *machine = json_object_get_boolean(guest) ? "virtual" : "bare metal";

	print_line("rivet:", textf("%s", text_at(report, "version")));
	print_line("Kernel:", textf("%s, %s", text_at(report, "kernel"),
				    text_at(report, "architecture")));
	print_line("CPU:", textf("%s", text_at(report, "cpu_model") ?: "unknown"));
	print_line("CPUs:", textf("%s online, %s allowed", text_at(report, "cpus"),
				  text_at(report, "cpus_allowed")));
	print_line("Machine:", textf("%s", guest ? machine : "not known to be virtual"));
	print_line("Rounds:", textf("%s of %s s", text_at(report, "rounds"),
				    text_at(report, "seconds")));
}

static void print_shortfalls(struct json_object *row, uint64_t rounds)
{
	for (int i = 0; i < SUBJECTS; i++) {
		struct json_object *cell = value_at(row, subject_names[i]);
		size_t count;

		if (!value_at(cell, "median"))
			continue;
		count = json_object_array_length(value_at(cell, "samples"));
		if (count < rounds)
			printf("%s, %s: only %zu of %" PRIu64 " rounds gave a figure.\n",
			       text_at(row, "name"), subject_names[i], count, rounds);
	}
}

void print_figures(struct json_object *report)
{
	static const struct column columns[] = {
		{ "MEASURE", "title" }, { "UNIT", "unit" },
		{ "DIRECT", "direct", true, format_cell },
		{ "WIRE", "wire", true, format_cell },
		{ "RXE", "rxe", true, format_cell },
		{ "DIRECT:RXE", "direct.times_rxe", true, format_figure },
		{ "WIRE:RXE", "wire.times_rxe", true, format_figure },
		{}
	};
	struct json_object *rows = value_at(report, "measures"), *row;

	print_setting(report);
	putchar('\n');
	print_table(rows, columns, SIZE_MAX);
	puts("\nFigures are medians. A ratio says how many times as fast as rxe rivet is.");
	for_each_row(row, rows)
		print_shortfalls(row, number_at(report, "rounds"));
	if (value_at(report, "rxe_left_out")) {
		fputs("rxe is left out: ", stdout);
		print_text(stdout, text_at(report, "rxe_left_out"));
		puts(".");
	}
}
