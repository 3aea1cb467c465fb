// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The tool's entry point: finds the command, parses its arguments, and prints errors. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "text.h"
#include "version.h"

#define EXIT_USAGE 2

static const struct command *const commands[] = {
	&up_command, &down_command, &models_command, &cdi_command,
	&run_command, &capture_command,
	&why_command, &top_command, &stats_command, &cm_command, &doctor_command, &bench_command,
	&show_command, &set_command, &ioc_list_command, &ioc_add_command, &ioc_update_command,
	&ioc_del_command, &ioc_query_command,
	&fault_list_command, &fault_add_command, &fault_del_command, &fault_clear_command,
	&event_command,
	&fabric_add_command, &fabric_del_command, &fabric_list_command, &fabric_link_command,
	&cluster_up_command, &cluster_down_command, &cluster_exec_command,
	&cluster_hostfile_command, &cluster_partition_command, &cluster_heal_command,
	&cluster_link_command, &cluster_list_command, &cluster_top_command, &cluster_why_command,
};

static const struct command *chosen;

static void complain(const char *format, va_list values)
{
	char *message = vtextf(format, values);

	fflush(stdout);
	fputs("rivet: ", stderr);
	print_text(stderr, message);
	fputc('\n', stderr);
	free(message);
}

void remark(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	complain(format, values);
	va_end(values);
}

void fail(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	complain(format, values);
	va_end(values);
	exit(EXIT_FAILURE);
}

void fail_usage(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	complain(format, values);
	va_end(values);
	fprintf(stderr, "Try 'rivet %s%s--help'.\n", chosen ? chosen->name : "",
		chosen ? " " : "");
	exit(EXIT_USAGE);
}

void become_program(char **program)
{
	int status;

	execvp(*program, program);
	status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	remark("cannot run '%s': %s", *program, strerror(errno));
	fflush(stderr);
	_exit(status);
}

/* Returns the value of the option @name, the last if it was repeated, or NULL if not given. */
const char *setting_of(const struct args *args, const char *name)
{
	const char *value = NULL;

	for (const struct setting *s = args->settings; s->name; s++)
		if (!strcmp(s->name, name))
			value = s->value;
	return value;
}

/* Parses a decimal number, or a hexadecimal one after 0x. Exits if it is out of range. */
uint64_t parse_between(const char *what, const char *text, uint64_t least, uint64_t most)
{
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	if (isdigit((unsigned char)*text) && !*end && !errno && value >= least && value <= most)
		return value;

	fail_usage("%s must be a number from %" PRIu64 " to %s, not '%s'", what, least,
		   most <= UINT16_MAX ? textf("%" PRIu64, most) : textf("%#" PRIx64, most), text);
}

uint64_t parse_number(const char *what, const char *text, uint64_t most)
{
	return parse_between(what, text, 0, most);
}

static void print_overview(FILE *out, const char *group)
{
	fputs("Usage: rivet [--json [--pretty]] COMMAND [ARGUMENTS]\n"
	      "       rivet --version\n\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strncmp(commands[i]->name, group, strlen(group)))
			fprintf(out, "  %-19s%s\n", commands[i]->name, commands[i]->summary);
	fputs("\n'rivet COMMAND --help' says more. Examples:\n"
	      "  rivet up                    # I need a device\n"
	      "  rivet run -- ./my-tests     # is my program right?\n"
	      "  rivet cluster up 4          # I need several hosts\n"
	      "  rivet why                   # my program hangs\n"
	      "  rivet top rivet0            # my program crawls\n"
	      "  rivet doctor                # my program finds no device\n"
	      "  rivet bench                 # how fast is it on this machine?\n"
	      "  rivet ioc list --json\n", out);
}

static bool is_option(const char *arg, const char *brief, const char *name)
{
	return !strcmp(arg, brief) || !strcmp(arg, name);
}

static bool is_help(const char *arg)
{
	return is_option(arg, "-h", "--help");
}

/* Handles --json and --pretty, which every command accepts. Returns false for anything else. */
static bool take_common(const char *arg, struct args *args)
{
	if (is_option(arg, "-j", "--json"))
		args->json = true;
	else if (is_option(arg, "-p", "--pretty"))
		args->pretty = true;
	else
		return false;
	return true;
}

static const struct command *find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(commands[i]->name, name))
			return commands[i];
	return NULL;
}

/* If @word names a group of commands, returns their prefix, such as "ioc ". Otherwise "". */
static const char *find_group(const char *word)
{
	static const char *const groups[] = { "ioc ", "fault ", "fabric ", "cluster " };
	size_t length = strlen(word);

	for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
		if (!strncmp(word, groups[i], length) && groups[i][length] == ' ')
			return groups[i];
	return "";
}

/* Sets the chosen command, and returns the arguments that follow its name. */
static char **choose(char **argv, struct args *args)
{
	const char *group = "";
	char *name;

	for (; *argv; argv++) {
		if (take_common(*argv, args))
			continue;
		if (is_help(*argv) || !strcmp(*argv, "help")) {
			print_overview(stdout, group);
			exit(EXIT_SUCCESS);
		}
		if (is_option(*argv, "-V", "--version")) {
			puts("rivet " RIVET_VERSION);
			exit(EXIT_SUCCESS);
		}
		if (!*group && *find_group(*argv)) {
			group = find_group(*argv);
			continue;
		}
		name = textf("%s%s", group, *argv);
		chosen = find(name);
		if (!chosen)
			fail_usage("there is no command '%s'", name);
		free(name);
		return argv + 1;
	}
	print_overview(stderr, group);
	exit(EXIT_USAGE);
}

/* Takes --name, --name=value or --name value. Returns the last word that it used. */
static char **take_option(const struct command *command, char **argv, struct setting *setting)
{
	char *name = *argv + 2, *value = strchr(name, '=');
	const char *known = command->options;
	size_t length = strcspn(name, "=");

	while (*known && (strncmp(known, name, length) || !strchr("= ", known[length])))
		known = strchr(known, ' ') + 1;
	if (!*known || argv[0][1] != '-')
		fail_usage("'%s' has no option '%s'", command->name, *argv);

	name[length] = '\0';
	*setting = (struct setting){ name, "" };
	if (known[length] != '=') {
		if (value)
			fail_usage("--%s takes no value", name);
		return argv;
	}
	setting->value = value ? value + 1 : *++argv;
	if (!setting->value)
		fail_usage("--%s needs a value", name);
	return argv;
}

static bool names_json_file(const char *word)
{
	const char *dot = word ? strrchr(word, '.') : NULL;

	return dot && *word != '-' && !strcasecmp(dot, ".json");
}

/*
 * Takes the options that only a command with a program has: -v, and --json with a file. The word
 * after --json could be the program, so it is the file only if its name says so. Returns the last
 * word that it used, or NULL.
 */
static char **take_program_option(char **argv, struct setting *setting)
{
	if (!strcmp(*argv, "-v"))
		*setting = (struct setting){ "verbose", "" };
	else if (is_option(*argv, "-j", "--json") && names_json_file(argv[1]))
		*setting = (struct setting){ "json", *++argv };
	else
		return NULL;
	return argv;
}

/* Parses @argv, which ends with NULL, as the arguments of @command. Call free_words(). */
void parse_words(const struct command *command, char **argv, struct args *args)
{
	const char **places[] = { &args->device, &args->operand, &args->value };
	struct setting *setting;
	bool options = true;
	int words = 0;
	char **last;

	for (last = argv; *last;)
		last++;
	setting = allocated(calloc(last - argv + 1, sizeof(*setting)));
	args->settings = setting;
	args->words = allocated(calloc(last - argv + 1, sizeof(*args->words)));

	for (; *argv; argv++) {
		if (!options || argv[0][0] != '-' || !argv[0][1]) {
			if (command->takes_program) {
				args->program = argv;
				break;
			}
			if (++words > command->most_words)
				fail_usage("'%s' is one word too many", *argv);
			args->words[words - 1] = *argv;
			if (words <= (int)ARRAY_SIZE(places))
				*places[words - 1] = *argv;
		} else if (!strcmp(*argv, "--")) {
			options = false;
		} else if (is_help(*argv)) {
			printf("Usage: rivet %s %s", command->name, command->help);
			exit(EXIT_SUCCESS);
		} else {
			last = command->takes_program ? take_program_option(argv, setting) : NULL;
			if (last || !take_common(*argv, args)) {
				argv = last ?: take_option(command, argv, setting);
				setting++;
			}
		}
	}
	if (words < command->least_words)
		fail_usage("'%s' needs %s", command->name,
			   words ? "an address after the device" : command->needs ?: "a device");
}

void free_words(struct args *args)
{
	free(args->settings);
	free(args->words);
}

int main(int __attribute__((unused)) argc, char **argv)
{
	struct args args = {};
	int status;

	setlocale(LC_CTYPE, "");
	argv = choose(argv + 1, &args);
	parse_words(chosen, argv, &args);
	status = chosen->run(&args);
	free_words(&args);

	if (fflush(stdout) || ferror(stdout))
		fail("cannot write the output: %s", strerror(errno));
	return status;
}
