// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What every wrapper does with a verb that has returned: explaining and reporting it. */
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>

#include "check/check.h"

/* See verb_returned(). */
bool rivet_verb_begin(struct verb *verb, struct ibv_context *context, const char *name, int err,
		      void *caller)
{
	*verb = (struct verb){
		.context = context,
		.check = check_of(context),
		.name = name,
		.caller = caller,
		.err = err,
		.saved_errno = errno,
		.result = "0",
	};
	return true;
}

uint32_t rivet_verb_site(struct verb *verb)
{
	if (!verb->site && verb->check)
		verb->site = rivet_site(verb->context, verb->caller);
	return verb->site;
}

/* Gives the arguments as `rivet run -v` prints them. They may have addresses and keys. */
void rivet_verb_arguments(struct verb *verb, const char *format, ...)
{
	va_list values;

	if (!verb->check || !(verb->check->flags & RIVET_WATCH_CALLS))
		return;
	va_start(values, format);
	vsnprintf(verb->arguments, sizeof(verb->arguments), format, values);
	va_end(values);
}

/*
 * Explains the refusal, unless it has an explanation already. Any user can read that of a control
 * verb, so it must have no address and no key. Returns true, for use in a chain of tests.
 */
bool rivet_refuse(struct verb *verb, const char *check, const char *format, ...)
{
	va_list values;

	if (verb->broken)
		return true;
	verb->broken = check;
	va_start(values, format);
	vsnprintf(verb->text, sizeof(verb->text), format, values);
	va_end(values);
	return true;
}

/* Explains the refusal if @value is above @most, and returns whether it is. */
bool rivet_refuse_over(struct verb *verb, const char *argument, uint64_t value, const char *limit,
		       uint64_t most)
{
	if (value <= most || verb->broken)
		return value > most;

	verb->is_size = true;
	verb->flags |= verb->is_post ? 0 : RIVET_NOTE_MAY_BE_PROBE;
	return rivet_refuse(verb, "over-limit", "%s is %" PRIu64 ", and %s is %" PRIu64, argument,
			    value, limit, most);
}

/* Explains the errnos with which a device refuses one more object of a kind that has a limit. */
bool rivet_refuse_count(struct verb *verb, const char *kind, const char *limit, uint64_t most)
{
	if (!most)
		return rivet_refuse(verb, "unsupported", "the device has no %s: its %s is 0", kind,
				    limit);
	if (verb->broken || (verb->err != ENOMEM && verb->err != EOVERFLOW))
		return verb->broken;

	verb->flags |= RIVET_NOTE_MAY_BE_PROBE;
	return rivet_refuse(verb, "over-limit",
			    "the device allows %" PRIu64 " %s (%s) for all programs together, %s",
			    most, kind, limit, "and has no room or no memory for another");
}

/* The attributes are all zero if the device is gone. */
struct ibv_device_attr_ex rivet_verb_device(const struct verb *verb)
{
	struct ibv_device_attr_ex attr = {};

	rivet_query_device(verb->context, NULL, &attr, sizeof(attr));
	return attr;
}

/* Says that a verb which has succeeded needs @value of a model's @limit. */
void rivet_verb_needs(struct verb *verb, const char *limit, uint64_t value)
{
	uint32_t site = rivet_verb_site(verb);

	pthread_mutex_lock(&verb->check->lock);
	rivet_need(verb->check, site, limit, value);
	pthread_mutex_unlock(&verb->check->lock);
}

static void explain_by_errno(struct verb *verb)
{
	if (verb->err == EIO) {
		verb->broken = NULL;
		verb->flags &= RIVET_NOTE_WR_ID;
		rivet_refuse(verb, "refused", "the device has been removed, or a ring overwritten");
	} else if (verb->err == EOPNOTSUPP) {
		rivet_refuse(verb, "unsupported", "the device lacks this feature");
	} else if (verb->err == EAGAIN) {
		rivet_refuse(verb, "over-limit",
			     "the program's rdma cgroup allows no more objects");
	} else {
		rivet_refuse(verb, "refused", "no argument is known to be wrong: %s",
			     strerror(verb->err));
	}
}

/* Keeps the refusal for `rivet why`. Returns the number of the rule that caused it, or 0. */
static uint32_t tell_kernel(const struct verb *verb)
{
	struct rivet_refusal refusal = { .err = verb->err, .qpn = verb->qpn };

	snprintf(refusal.call, sizeof(refusal.call), "%s", verb->name);
	snprintf(refusal.text, sizeof(refusal.text), "%.*s", (int)sizeof(refusal.text) - 1,
		 verb->text);
	ioctl(to_context(verb->context)->doorbell_fd, RIVET_IOCTL_REFUSAL, &refusal);
	return refusal.rule;
}

/*
 * A refusal is a probe if the verb then succeeds. A program that searches for a limit also ends
 * with refusals, so one for a size is a probe too if the same place has succeeded before, or if
 * the program has probed with this verb already. Returns whether this success proves a probe.
 */
static bool learn(struct verb *verb)
{
	struct verb_history *history = verb->check->verbs;
	bool recovers = false;

	pthread_mutex_lock(&verb->check->lock);
	while (history < verb->check->verbs + MAX_NAMES - 1 && history->name &&
	       history->name != verb->name)
		history++;
	history->name = verb->name;

	if (!verb->err) {
		recovers = history->doubted;
		history->probes |= recovers;
		history->doubted = false;
		history->good_site = verb->site;
	} else if (verb->is_size && (history->probes || history->good_site == verb->site)) {
		history->probes = true;
		verb->flags = (verb->flags & ~RIVET_NOTE_MAY_BE_PROBE) | RIVET_NOTE_PROBE;
	} else {
		history->doubted = true;
	}
	pthread_mutex_unlock(&verb->check->lock);
	return recovers;
}

static void tell_watch(struct verb *verb)
{
	struct rivet_note note = { .err = verb->err, .qpn = verb->qpn, .value = verb->wr_id };

	if (!verb->is_post && (verb->check->flags & RIVET_WATCH_CALLS)) {
		note.kind = RIVET_NOTE_CALL;
		rivet_note_text(verb->context, &note, verb->result, verb->name, verb->arguments);
	}

	/* Only verbs that create or change something have a site when they succeed. */
	note.site = verb->err ? rivet_verb_site(verb) : verb->site;
	if (!verb->is_post && (verb->err ? verb->flags & RIVET_NOTE_MAY_BE_PROBE : note.site) &&
	    learn(verb)) {
		note.kind = RIVET_NOTE_RECOVERY;
		note.qpn = 0;
		rivet_note_text(verb->context, &note, "", verb->name, "");
	}
	if (verb->err) {
		note.kind = RIVET_NOTE_FINDING;
		note.flags = verb->flags;
		note.other_site = verb->other_site;
		rivet_note_text(verb->context, &note, verb->broken, verb->name, verb->text);
	}
}

/* Reports the verb, and restores errno. The caller must not hold the lock of the checks. */
void rivet_verb_end(struct verb *verb)
{
	uint32_t rule = 0;

	if (verb->err) {
		explain_by_errno(verb);
		rule = verb->is_post ? rivet_post_rule : tell_kernel(verb);
		rivet_post_rule = 0;
	}
	if (rule) {
		verb->broken = NULL;
		verb->flags &= RIVET_NOTE_WR_ID;
		verb->other_site = 0;
		rivet_refuse(verb, "injected-fault", "the failure was injected by rule %u", rule);
	}
	if (verb->check)
		tell_watch(verb);
	errno = verb->saved_errno;
}
