// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Compares the most that a run's programs have needed with what the built-in adapters have. */
#include <inttypes.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"
#include "run/report.h"
#include "text.h"

/* What each limit counts. For a feature, that is its name. */
static const struct {
	bool is_feature;
	const char *words;
} meanings[LIMITS] = {
	[LIMIT_max_qp_wr] = { false, "requests in a queue" },
	[LIMIT_max_sge] = { false, "SGEs in a request" },
	[LIMIT_max_inline_data] = { false, "inline bytes" },
	[LIMIT_max_msg_sz] = { false, "bytes in a message" },
	[LIMIT_max_qp_rd_atom] = { false, "incoming reads at a time" },
	[LIMIT_max_qp_init_rd_atom] = { false, "outstanding reads" },
	[LIMIT_max_cqe] = { false, "completions in a CQ" },
	[LIMIT_max_srq_wr] = { false, "receives in an SRQ" },
	[LIMIT_max_srq_sge] = { false, "SGEs in an SRQ's receive" },
	[LIMIT_max_dm_size] = { false, "bytes of device memory" },
	[LIMIT_max_mw] = { true, "memory windows" },
	[LIMIT_max_srq] = { true, "SRQs" },
	[LIMIT_max_mcast_grp] = { true, "multicast groups" },
	[LIMIT_atomic_cap] = { true, "atomics" },
	[LIMIT_atomic_write] = { true, "atomic writes" },
	[LIMIT_flush] = { true, "flushes" },
	[LIMIT_uc] = { true, "UC QPs" },
	[LIMIT_xrc] = { true, "XRC domains" },
	[LIMIT_srq_resize] = { true, "resizable SRQs" },
	[LIMIT_mw_type2] = { true, "memory windows of type 2" },
	[LIMIT_odp] = { true, "on-demand regions" },
	[LIMIT_odp_implicit] = { true, "implicit on-demand regions" },
};

struct need {
	uint64_t value;
	uint32_t site;
	struct rivet_record record;
};

static struct need needs[LIMITS];

/*
 * A program that takes exactly rivet's limit has asked the device, and would ask another too.
 * No verb tells the limit of inline data, though.
 */
static bool is_all_there_is(enum limit limit, uint64_t value)
{
	return !meanings[limit].is_feature && limit != LIMIT_max_inline_data &&
	       value == limit_ranges[limit].own;
}

void note_need(const struct rivet_record *record, const char *name, uint64_t value, uint32_t site)
{
	enum limit limit = find_limit(name, strlen(name));

	if (limit < LIMITS && meanings[limit].words && value > needs[limit].value &&
	    !is_all_there_is(limit, value))
		needs[limit] = (struct need){ value, site, *record };
}

/* Returns a list of the adapters that have too little, for the caller to free, or NULL. */
static char *list_shortfalls(enum limit limit)
{
	struct model model, next;
	char *list = NULL;

	/* The first model is rivet's own, and the last one is made of the others. */
	for (size_t i = 1; builtin_model(i, &model) && builtin_model(i + 1, &next); i++) {
		const struct fact *fact = &model.facts[limit];

		if (!fact->source || fact->value >= needs[limit].value)
			continue;
		if (fact->value)
			list_add(&list, "%s has %" PRIu64, model.name, fact->value);
		else
			list_add(&list, "%s has none", model.name);
	}
	return list;
}

void report_needs(struct report *report)
{
	for (enum limit limit = 0; limit < LIMITS; limit++) {
		const struct need *need = &needs[limit];
		char *message, *shortfalls = list_shortfalls(limit);

		if (!shortfalls)
			continue;
		message = meanings[limit].is_feature ?
			  textf("It needs %s; %s.", meanings[limit].words, shortfalls) :
			  textf("It needs %" PRIu64 " %s; %s.", need->value, meanings[limit].words,
				shortfalls);
		report_add(report, &(struct finding){ .check = "portability",
			   .record = &need->record, .message = message, .site = need->site });
		free(message);
		free(shortfalls);
	}
}
