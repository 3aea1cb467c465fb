// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The checks of `rivet run`. Scripts rely on their names, and Documentation/checks.md has each. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "run/report.h"
#include "text.h"

#define ERROR	false
#define WARNING	true

const struct check checks[] = {
	{ "bad-argument", ERROR, NULL,
	  "A verb's arguments must have values that its manual page allows." },
	{ "over-limit", ERROR, NULL,
	  "Sizes and counts must be within the limits of the device and of the queue." },
	{ "bad-transition", ERROR, NULL,
	  "A QP goes from RESET through INIT and RTR to RTS, and leaves ERR only for RESET." },
	{ "missing-attribute", ERROR, NULL,
	  "Each transition of a QP needs certain attributes, which ibv_modify_qp(3) lists." },
	{ "unexpected-attribute", ERROR, NULL,
	  "A transition of a QP takes only the attributes that it needs or allows." },
	{ "bad-address", ERROR, NULL,
	  "A path needs the port, and on RoCE a GRH from one of its GIDs to one within reach." },
	{ "access-flags", ERROR, NULL,
	  "A region's access flags must suit each other and its memory." },
	{ "bad-memory", ERROR, NULL,
	  "A region's memory must be mapped, and writable if the device may write to it." },
	{ "memlock", ERROR, NULL,
	  "All regions of a process together must fit within its memory-lock limit." },
	{ "in-use", ERROR, "Its first user was created at",
	  "An object can be destroyed only after all objects that use it." },
	{ "wrong-state", ERROR, NULL,
	  "A QP takes receives from INIT on, and sends from RTS on." },
	{ "bad-request", ERROR, NULL,
	  "A request must have an opcode, flags and fields that its QP takes." },
	{ "queue-full", ERROR, NULL,
	  "A request keeps its slot until its completion, or a later one, is polled." },
	{ "deadlock", ERROR, NULL,
	  "A thread must end a poll or a batch before it uses the same CQ or QP in another way." },
	{ "refused", ERROR, NULL,
	  "A verb can fail for want of memory, or because its device is gone." },
	{ "connect-rejected", ERROR, NULL,
	  "A connection needs a listener at its address and port, who accepts it." },
	{ "connect-unanswered", ERROR, NULL,
	  "A connection needs a way to its peer and back, and a listener who answers." },
	{ "failed-completion", ERROR, NULL,
	  "A request that fails stops its QP, and all later ones are flushed." },
	{ "wrong-key", ERROR, NULL,
	  "An lkey or an rkey must be that of a region on the device that checks it." },
	{ "deregistered-key", ERROR, NULL,
	  "A key is valid only until its region is deregistered." },
	{ "cq-overrun", ERROR, NULL,
	  "A CQ must have room for all completions that have not been polled yet." },
	{ "injected-fault", ERROR, NULL,
	  "A fault rule made this happen. With '--disable injected-fault' it fails no run." },
	{ "stalled", ERROR, NULL,
	  "A request completes only if its peer is ready, and for a send has posted a receive." },
	{ "timeout", ERROR, NULL, "The command must end within the time that --timeout gives it." },
	{ "source-changed", ERROR, NULL,
	  "A device may read a request's source at any time until the completion is polled." },
	{ "region-deregistered", ERROR, "The region was deregistered at",
	  "A request needs its regions until its completion is polled." },
	{ "buffer-unmapped", ERROR, NULL,
	  "A request needs its buffers until its completion is polled." },
	{ "never-signalled", ERROR, NULL,
	  "Only the completion of a signalled request frees the places of those before it." },
	{ "read-depth", ERROR, NULL,
	  "A QP's max_rd_atomic must not exceed its peer's max_dest_rd_atomic." },
	{ "records-lost", ERROR, NULL, "A run passes only if all of its findings were seen." },

	{ "unsupported", WARNING, NULL,
	  "A program must do without a feature that a device lacks." },
	{ "small-cq", WARNING, "The CQ was created at",
	  "A CQ should hold a completion for each request of the queues that feed it." },
	{ "lost-message", WARNING, NULL,
	  "UC and UD drop a message that cannot be received, and tell nobody." },
	{ "portability", WARNING, NULL,
	  "Adapters differ in their limits, which 'rivet models' lists." },
	{ "unwatched", WARNING, NULL,
	  "A run checks only programs with no more privileges than its own and a new provider." },

	/* This one reports nothing, but can be turned off like the others. */
	{ "poison", WARNING, NULL,
	  "Undefined fields of a completion are filled with the byte 0xdb." },
	{}
};

static_assert(ARRAY_SIZE(checks) <= MAX_CHECKS, "struct report has no room for all checks");

const struct check *find_check(const char *name)
{
	for (const struct check *check = checks; check->name; check++)
		if (!strcmp(check->name, name))
			return check;
	return NULL;
}

/* @names are separated by commas or spaces. */
void disable_checks(struct report *report, const char *names)
{
	char *list = textf("%s", names), *rest = list, *name;

	while ((name = strtok_r(rest, ", \t\r\n", &rest))) {
		const struct check *check = find_check(name);

		if (!check)
			fail_usage("there is no check '%s'. --list-checks names them all", name);
		report->disabled[check - checks] = true;
	}
	free(list);
}

bool is_enabled(const struct report *report, const char *name)
{
	return !report->disabled[find_check(name) - checks];
}
