// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Builds a model from the saved output of `ibv_devinfo -v`.
 *
 * Such files are often pasted from terminals, mails and logs, with prompts or quoting
 * around each line. The parser therefore looks anywhere in a line for a known word
 * followed by a colon, and skips everything else.
 */
#include <ctype.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"
#include "text.h"

#define MOST_BYTES	(1 << 20)
#define WORD_LETTERS	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* Bits of device_cap_flags_ex, which older headers lack. */
#define CAP_FLUSH_GLOBAL	(1ULL << 38)
#define CAP_ATOMIC_WRITE	(1ULL << 40)

/* What the file says of one adapter, from its "hca_id:" line to the next. */
struct adapter {
	const char *name;		/* NULL if the file lacks the "hca_id:" line */
	const char *guid;
	uint64_t vendor_id;
	bool iwarp;
	bool in_tag_matching;		/* the next max_sge is tag matching's, not the QPs' */
	struct fact facts[LIMITS];
};

struct reader {
	const char *path;
	unsigned int line;
	struct adapter current;
	struct adapter chosen;		/* the adapter whose limits the file lists */
	const char *first_name;
	bool several_names;
};

static char *read_all(const char *path, bool is_stdin, size_t *size)
{
	FILE *file = is_stdin ? stdin : fopen(path, "re");
	char *text;

	if (!file && errno == ENOENT)
		fail("'%s' is neither a model nor a file. 'rivet models' lists the models.", path);
	text = read_at_most(file, path, MOST_BYTES, size);
	if (!text)
		fail("%s is larger than 1 MiB. Save only the output of 'ibv_devinfo -v -d DEVICE'.",
		     path);
	return text;
}

static bool has_limits(const struct adapter *adapter)
{
	return adapter->facts[LIMIT_max_qp_wr].source;
}

static bool differ(const char *a, const char *b)
{
	return a && b && strcmp(a, b);
}

static __noreturn void fail_several(const struct reader *reader)
{
	const char *a = reader->chosen.name, *b = reader->current.name;

	fail("%s describes several adapters%s. Save one with 'ibv_devinfo -v -d %s'.", reader->path,
	     differ(a, b) ? textf(", such as %s and %s", a, b) : "", a ?: b ?: "DEVICE");
}

/*
 * Merges the adapter that has just been read into reader->chosen. A pasted terminal log
 * may list one adapter several times, and others without their limits (without -v). Only
 * two listings with limits that disagree are an error.
 */
static void end_adapter(struct reader *reader)
{
	struct adapter *chosen = &reader->chosen, *current = &reader->current;

	if (has_limits(current) && !has_limits(chosen)) {
		*chosen = *current;
	} else if (has_limits(current)) {
		if (differ(chosen->name, current->name) || differ(chosen->guid, current->guid))
			fail_several(reader);
		for (enum limit limit = 0; limit < LIMITS; limit++) {
			if (!chosen->facts[limit].source)
				chosen->facts[limit] = current->facts[limit];
			else if (current->facts[limit].source &&
				 chosen->facts[limit].value != current->facts[limit].value)
				fail_several(reader);
		}
	}
	*current = (struct adapter){};
}

/* Ends @value after its first word, in place, and returns it. */
static char *first_word(char *value)
{
	char *end = value;

	while (isgraph((unsigned char)*end))
		end++;
	*end = '\0';
	return value;
}

static uint64_t number_in(const struct reader *reader, const char *key, char *value)
{
	const char *word = first_word(value), *digits = word + (*word == '-');
	uint64_t number;
	char *end;

	errno = 0;
	number = strtoull(digits, &end, strncasecmp(digits, "0x", 2) ? 10 : 16);
	if (!isdigit((unsigned char)*digits) || errno || (*end && strcasecmp(end, "Bytes")))
		fail("%s, line %u: %s must be a number as ibv_devinfo prints it, not '%.40s'.",
		     reader->path, reader->line, key, word);
	/* ibv_devinfo prints a count of 2^31 or more as a negative int. */
	return digits == word ? number : (uint32_t)-number;
}

static void learn(struct adapter *adapter, enum limit limit, uint64_t value)
{
	adapter->facts[limit] = (struct fact){ value, "the file", true };
}

static void learn_if_unknown(struct adapter *adapter, enum limit limit, uint64_t value)
{
	if (!adapter->facts[limit].source)
		learn(adapter, limit, value);
}

static void read_limit(struct reader *reader, enum limit limit, uint64_t value)
{
	struct adapter *adapter = &reader->current;
	const struct fact *known = &adapter->facts[limit];

	/* Some drivers leave a field at 0 although they do have a limit. */
	if (value < limit_ranges[limit].least)
		return;
	/*
	 * Each port lists a max_msg_sz, and the lowest counts. If any other field comes again
	 * with a different value, the file must describe a second adapter.
	 */
	if (known->source && limit == LIMIT_max_msg_sz && known->value < value)
		return;
	if (known->source && limit != LIMIT_max_msg_sz && known->value != value)
		fail_several(reader);
	learn(adapter, limit, value);
}

/*
 * Reads the features from the numeric value of device_cap_flags. The names below it are
 * not used, because each release of ibv_devinfo names a different subset of the bits.
 */
static void read_flags(struct adapter *adapter, uint64_t flags)
{
	learn(adapter, LIMIT_xrc, !!(flags & IBV_DEVICE_XRC));
	learn(adapter, LIMIT_srq_resize, !!(flags & IBV_DEVICE_SRQ_RESIZE));
	learn(adapter, LIMIT_mw_type2,
	      !!(flags & (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)));
}

static uint64_t atomic_cap_in(const struct reader *reader, char *value)
{
	if (!strncmp(value, "ATOMIC_NONE", strlen("ATOMIC_NONE")))
		return IBV_ATOMIC_NONE;
	if (!strncmp(value, "ATOMIC_HCA", strlen("ATOMIC_HCA")))
		return IBV_ATOMIC_HCA;
	if (!strncmp(value, "ATOMIC_GLOB", strlen("ATOMIC_GLOB")))
		return IBV_ATOMIC_GLOB;
	return number_in(reader, "atomic_cap", value);
}

static void start_adapter(struct reader *reader, const char *name)
{
	end_adapter(reader);
	reader->current.name = name;
	reader->several_names |= differ(reader->first_name, name);
	reader->first_name = reader->first_name ?: name;
}

/*
 * Called when the listing reaches the adapter's ports. ibv_devinfo prints some features
 * only if the adapter has them, and before the ports. Any that has not appeared by now is
 * absent, and not just cut off from the file.
 */
static void start_ports(struct adapter *adapter)
{
	static const enum limit named_if_there[] = {
		LIMIT_odp, LIMIT_odp_implicit, LIMIT_max_dm_size, LIMIT_flush, LIMIT_atomic_write,
	};

	for (size_t i = 0; i < ARRAY_SIZE(named_if_there); i++)
		learn_if_unknown(adapter, named_if_there[i], 0);
}

/* Returns false if @key is not a field that the parser uses. */
static bool read_field(struct reader *reader, const char *key, char *value)
{
	struct adapter *adapter = &reader->current;
	enum limit limit = find_limit(key, strlen(key));
	uint64_t flags;

	if (!strcmp(key, "hca_id")) {
		start_adapter(reader, first_word(value));
	} else if (!strcmp(key, "node_guid")) {
		adapter->guid = first_word(value);
	} else if (!strcmp(key, "transport")) {
		adapter->iwarp = !strcasecmp(first_word(value), "iWARP");
	} else if (!strcmp(key, "vendor_id")) {
		/* People often blank out IDs before they share a file, so a bad one is no error. */
		adapter->vendor_id = strtoull(value, NULL, 0);
	} else if (!strcmp(key, "device_cap_flags")) {
		read_flags(adapter, number_in(reader, key, value));
	} else if (!strcmp(key, "device_cap_flags_ex")) {
		flags = number_in(reader, key, value);
		learn(adapter, LIMIT_flush, !!(flags & CAP_FLUSH_GLOBAL));
		learn(adapter, LIMIT_atomic_write, !!(flags & CAP_ATOMIC_WRITE));
	} else if (!strcmp(key, "general_odp_caps")) {
		learn_if_unknown(adapter, LIMIT_odp, 0);
		learn_if_unknown(adapter, LIMIT_odp_implicit, 0);
	} else if (!strcmp(key, "max_rndv_hdr_size") || !strcmp(key, "max_num_tags")) {
		adapter->in_tag_matching = true;
	} else if (limit == LIMIT_atomic_cap) {
		read_limit(reader, limit, atomic_cap_in(reader, value));
	} else if (limit == LIMIT_max_sge && adapter->in_tag_matching) {
		adapter->in_tag_matching = false;
	} else if (limit == LIMIT_ack_delay || (limit < LIMITS && !strncmp(key, "max_", 4))) {
		read_limit(reader, limit, number_in(reader, key, value));
		if (limit == LIMIT_max_msg_sz)
			start_ports(adapter);
	} else {
		return false;
	}
	return true;
}

/* Skips all non-ASCII bytes too, since browsers and mail programs make non-ASCII spaces. */
static char *skip_blanks(char *text)
{
	while (*text && (!isascii(*text) || isspace((unsigned char)*text)))
		text++;
	return text;
}

static void read_line_of(struct reader *reader, char *line)
{
	static const char memory[] = "maximum available device memory:";
	char *word = strstr(line, memory), *end, *next;
	bool is_key;

	if (word) {
		read_field(reader, "max_dm_size", skip_blanks(word + strlen(memory)));
		return;
	}

	for (word = line; *(word += strcspn(word, WORD_LETTERS)); word = next) {
		end = word + strspn(word, WORD_LETTERS);
		next = end + strspn(end, " \t");
		is_key = *next == ':';
		next += *next && (is_key || next == end);
		*end = '\0';

		if (is_key && read_field(reader, word, skip_blanks(next)))
			return;
		if (!strcmp(word, "ODP_SUPPORT"))
			learn(&reader->current, LIMIT_odp, 1);
		if (!strcmp(word, "ODP_SUPPORT_IMPLICIT"))
			learn(&reader->current, LIMIT_odp_implicit, 1);
	}
}

static void read_lines(struct reader *reader, char *text, size_t size)
{
	for (char *line = text, *end; line < text + size; line = end + 1) {
		bool ends_line;

		end = line + strcspn(line, "\r\n");
		/* A CRLF counts as one line, at its LF. */
		ends_line = *end == '\n' || (*end == '\r' && end[1] != '\n');
		*end = '\0';
		read_line_of(reader, line);
		reader->line += ends_line;
	}
	end_adapter(reader);
}

static __noreturn void fail_no_limits(const struct reader *reader)
{
	if (reader->several_names)
		fail("%s lists several adapters, without their limits. Save one with %s %s'.",
		     reader->path, "'ibv_devinfo -v -d", reader->first_name);
	if (reader->first_name)
		fail("%s has no limits. Save the output again, with -v: 'ibv_devinfo -v -d %s'.",
		     reader->path, reader->first_name);
	fail("%s is not the output of ibv_devinfo. Save 'ibv_devinfo -v -d DEVICE' as %s",
	     reader->path, "plain text, in ASCII or UTF-8.");
}

/* Fills in the limits that the file does not list, but that other fields imply. */
static void infer(struct adapter *adapter)
{
	const struct fact *facts = adapter->facts;

	if (adapter->iwarp) {
		learn(adapter, LIMIT_uc, 0);
		learn(adapter, LIMIT_ud, 0);
	}
	if (facts[LIMIT_max_sge].source)
		learn_if_unknown(adapter, LIMIT_max_sge_rd, facts[LIMIT_max_sge].value);
}

/*
 * Tells the user which limits the file does not give, and so come from @base. The SRQ
 * sizes are not mentioned for an adapter that has no SRQs.
 */
static void note_unknown(const char *path, const struct adapter *adapter, const struct model *base)
{
	const struct fact *srqs = &adapter->facts[LIMIT_max_srq];
	char *names = NULL;

	for (enum limit limit = 0; limit < LIMITS; limit++) {
		bool of_srq = limit == LIMIT_max_srq_wr || limit == LIMIT_max_srq_sge;

		if (!adapter->facts[limit].source && !is_errno_limit(limit) &&
		    !(of_srq && srqs->source && !srqs->value))
			list_add(&names, "%s=%ju", limit_ranges[limit].name,
				 (uintmax_t)model_value(base, limit));
	}
	if (names)
		remark("what %s does not show comes from the model %s: %s. --limit changes that.",
		       path, base->name, names);
	free(names);
}

/* Reads a model from the file @path, or from standard input for "-", and names it after it. */
void read_devinfo(const char *path, struct model *model)
{
	bool is_stdin = !strcmp(path, "-");
	struct reader reader = { .path = is_stdin ? "the standard input" : path, .line = 1 };
	const struct model *base;
	size_t size;
	char *text = read_all(reader.path, is_stdin, &size);

	read_lines(&reader, text, size);
	if (!has_limits(&reader.chosen))
		fail_no_limits(&reader);
	infer(&reader.chosen);

	base = vendors_model(reader.chosen.vendor_id);
	*model = (struct model){
		.name = is_stdin ? "stdin" : basename(path),
		.description = "saved output of ibv_devinfo",
	};
	for (enum limit limit = 0; limit < LIMITS; limit++)
		model->facts[limit] = reader.chosen.facts[limit].source ?
				      reader.chosen.facts[limit] : base->facts[limit];
	note_unknown(reader.path, &reader.chosen, base);
	free(text);
}
