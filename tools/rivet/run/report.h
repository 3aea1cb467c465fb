/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The report of `rivet run`: its checks, its findings, and their places in the program. */
#ifndef RIVET_REPORT_H
#define RIVET_REPORT_H

#include "run/watch.h"

#define MAX_CHECKS 64

struct check {
	const char *name;
	bool is_warning;		/* its findings are never errors */
	const char *other_place;	/* the heading of a finding's second stack */
	const char *rule;
};

/* A finding as it comes in. Texts are borrowed, and what is not known is 0 or NULL. */
struct finding {
	const char *check;
	bool unsure;			/* it is only a warning */
	const struct rivet_record *record;
	const char *call;
	const char *errno_name;
	const char *message;
	const char *addition;		/* a sentence to follow @message */
	uint32_t qpn;
	bool has_wr_id;
	uint64_t wr_id;
	uint32_t site;
	uint32_t other_site;
	const char *other_place;	/* in place of the check's */

	/* If it is set, the finding is held back, since report_excuse() may yet name it. */
	const char *excuse;
};

struct report {
	bool quiet;			/* print no text */
	bool warnings_fail;
	bool disabled[MAX_CHECKS];

	struct json_object *findings;	/* in the order in which they were settled */
	struct json_object *by_key;	/* those and the held ones, to fold repeats */
	struct json_object *held;	/* findings, by their excuse and then their key */
	struct json_object *stacks;	/* their text, by site */
	struct json_object *connected;	/* the pids that have made a connection */
	uint64_t errors, warnings;	/* without repeats */
	uint64_t left_out;
};

/* checks.c */
extern const struct check checks[];
const struct check *find_check(const char *name);
void disable_checks(struct report *report, const char *names);
bool is_enabled(const struct report *report, const char *name);

/* findings.c */
void report_init(struct report *report);
void report_add(struct report *report, const struct finding *finding);
void report_excuse(struct report *report, const char *excuse, const char *addition);
void report_settle(struct report *report);
void report_print_summary(const struct report *report);

/* records.c */
struct reader {
	struct report report;
	struct pcapng *pcap;		/* or NULL */
	struct timeline *timeline;	/* or NULL */
	bool timed_out;
};

take_record_fn take_run_record;

/* child.c */
#define EXIT_TIMEOUT 124
int run_child(char **program, int watch, uint64_t timeout_ns, struct reader *reader);

/* portability.c */
void note_need(const struct rivet_record *record, const char *name, uint64_t value, uint32_t site);
void report_needs(struct report *report);

/* places.c */
struct json_object *frames_of(const char *stack, pid_t pid);

#endif
