/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The parsed command line, the description of a command, and how commands report errors. */
#ifndef RIVET_COMMAND_H
#define RIVET_COMMAND_H

#include <stdbool.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#define __printf(text, first) __attribute__((format(printf, text, first)))
#define __noreturn __attribute__((noreturn))

struct setting {
	const char *name;
	const char *value;		/* "" for an option that takes none */
};

struct args {
	const char *device;		/* NULL if none was named */
	const char *operand;		/* the word after the device */
	const char *value;		/* the word after the operand */
	char **words;			/* all of those and any further ones; ends with NULL */
	bool json;
	bool pretty;
	char **program;			/* the command line to run, if the command takes one */
	struct setting *settings;	/* the options in order; ends with a NULL name */
};

struct command {
	const char *name;
	const char *summary;
	const char *help;		/* what follows "Usage: rivet NAME " */
	/* The names of the options, each followed by a space. "name=" takes a value. */
	const char *options;
	int least_words, most_words;
	int (*run)(const struct args *args);
	bool takes_program;		/* its first word starts a command line */
	const char *needs;		/* what its first word is, unless that is a device */
};

extern const struct command cm_command, doctor_command, stats_command, top_command,
	why_command, show_command, set_command, ioc_add_command, ioc_update_command,
	ioc_del_command, ioc_list_command, ioc_query_command, up_command, down_command,
	fault_list_command, fault_add_command, fault_del_command, fault_clear_command,
	event_command, fabric_add_command, fabric_del_command, fabric_list_command,
	fabric_link_command, models_command, bench_command, run_command, capture_command,
	cluster_up_command, cluster_down_command, cluster_exec_command, cluster_hostfile_command,
	cluster_partition_command, cluster_heal_command, cluster_link_command,
	cluster_list_command, cluster_top_command, cluster_why_command, cdi_command;

/* The exit status of `rivet run` and `rivet why --exit-code` if they have found something. */
#define EXIT_FOUND 66

/*
 * These print a message and exit: fail() with the status 1, fail_usage() with 2. Control
 * characters in the message are escaped, so it may quote untrusted text.
 */
__noreturn __printf(1, 2) void fail(const char *format, ...);
__noreturn __printf(1, 2) void fail_usage(const char *format, ...);
/* Prints an escaped message to standard error as fail() does, but does not exit. */
__printf(1, 2) void remark(const char *format, ...);

/* As a shell has them. */
#define EXIT_CANNOT_RUN	126
#define EXIT_NOT_FOUND	127

/* Runs @program in place of this process, or else exits with the status that a shell would. */
__noreturn void become_program(char **program);

void parse_words(const struct command *command, char **words, struct args *args);
void free_words(struct args *args);
const char *setting_of(const struct args *args, const char *name);
#define MAX_QPN 0xffffff

uint64_t parse_between(const char *what, const char *text, uint64_t least, uint64_t most);
uint64_t parse_number(const char *what, const char *text, uint64_t most);

#endif
