// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The names, ranges and values of a model's limits. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "model.h"
#include "text.h"

const struct limit_range limit_ranges[LIMITS] = {
#define RIVET_LIMIT(name, ...) { #name, __VA_ARGS__ }
#include <rdma/rivet-limits.h>
#undef RIVET_LIMIT
};

static bool spells(const char *text, size_t length, const char *name)
{
	return strlen(name) == length && !memcmp(text, name, length);
}

/* Returns the limit that has @name, or LIMITS if there is none. */
enum limit find_limit(const char *name, size_t length)
{
	enum limit limit = 0;

	if (spells(name, length, "local_ca_ack_delay"))
		return LIMIT_ack_delay;
	while (limit < LIMITS && !spells(name, length, limit_ranges[limit].name))
		limit++;
	return limit;
}

bool is_errno_limit(enum limit limit)
{
	return strstr(limit_ranges[limit].name, "_errno");
}

/*
 * Parses a value for @limit. Where rivet's own value is also the highest that it
 * supports, a real adapter may well have more. A larger value is then accepted, and
 * model_value() caps it.
 */
uint64_t parse_limit(enum limit limit, const char *text)
{
	const struct limit_range *range = &limit_ranges[limit];
	uint64_t value;

	if (is_errno_limit(limit) && !isdigit((unsigned char)*text)) {
		for (value = 1; value <= range->most; value++)
			if (!strcasecmp(text, strerrorname_np(value) ?: "0"))
				return value;
		fail_usage("%s must be like EINVAL or 22, not '%s'", range->name, text);
	}

	return parse_between(range->name, text, range->least,
			     range->own < range->most ? range->most : UINT64_MAX);
}

/* Returns a limit's value as JSON: an errno by its name, and anything else as a number. */
struct json_object *limit_value(enum limit limit, uint64_t value)
{
	const char *name = value && is_errno_limit(limit) ? strerrorname_np(value) : NULL;

	return allocated(name ? json_object_new_string(name) : json_object_new_uint64(value));
}

bool is_capped(const struct model *model, enum limit limit)
{
	return model->facts[limit].value > limit_ranges[limit].most;
}

/*
 * Returns the value that a device gets: the model's, capped at what rivet supports, or
 * rivet's own if the model has none.
 */
uint64_t model_value(const struct model *model, enum limit limit)
{
	if (!model->facts[limit].source)
		return limit_ranges[limit].own;
	return is_capped(model, limit) ? limit_ranges[limit].most : model->facts[limit].value;
}
