// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Puts the wrappers in place for a context, and runs the checks that wait for its end. */
#include <unistd.h>

#include "check/requests.h"

/* The watched contexts that are open. */
static pthread_mutex_t checks_lock = PTHREAD_MUTEX_INITIALIZER;
static struct rivet_check *checks;

/* Returns 0 or ENOMEM. rivet_check_cleanup() may be called in either case. */
int rivet_check_init(struct rivet_context *context)
{
	static const struct verbs_context_ops *const always[] = {
		&rivet_checked_domains, &rivet_checked_regions, &rivet_checked_addresses,
		&rivet_checked_cqs, &rivet_checked_srqs, &rivet_checked_qps, &rivet_checked_modify,
		&rivet_checked_device, &rivet_checked_absent,
	};
	struct rivet_check *check;

	for (size_t i = 0; i < ARRAY_SIZE(always); i++)
		verbs_set_ops(&context->verbs, always[i]);
	if (!context->limits.watch_flags)
		return 0;

	check = calloc(1, sizeof(*check));
	if (!check)
		return ENOMEM;
	pthread_mutex_init(&check->lock, NULL);
	check->context = &context->verbs.context;
	check->pid = getpid();
	check->flags = context->limits.watch_flags;
	context->check = check;
	verbs_set_ops(&context->verbs, &rivet_checked_posts);
	verbs_set_ops(&context->verbs, &rivet_checked_polls);

	pthread_mutex_lock(&checks_lock);
	check->next = checks;
	checks = check;
	pthread_mutex_unlock(&checks_lock);

	if (check->flags & RIVET_WATCH_CALLS)
		rivet_note_text(check->context, &(struct rivet_note){ .kind = RIVET_NOTE_CALL },
				"context", "ibv_open_device", check->context->device->name);
	return 0;
}

void rivet_check_cleanup(struct rivet_context *context)
{
	struct rivet_check **link, *check = context->check;

	if (!check)
		return;

	pthread_mutex_lock(&checks_lock);
	for (link = &checks; *link != check;)
		link = &(*link)->next;
	*link = check->next;
	pthread_mutex_unlock(&checks_lock);

	if (check->flags & RIVET_WATCH_CALLS)
		rivet_note_text(check->context, &(struct rivet_note){ .kind = RIVET_NOTE_CALL },
				"0", "ibv_close_device", check->context->device->name);
	rivet_end_qps(check);
	rivet_forget_qps(check);
	rivet_forget_objects(check);
	pthread_mutex_destroy(&check->lock);
	free(check->scratch);
	free(check);
}

/*
 * Most programs exit without destroying their QPs. A forked child leaves them to its parent, and
 * may have inherited a lock from a thread that it does not have.
 */
static __attribute__((destructor)) void check_at_exit(void)
{
	if (pthread_mutex_trylock(&checks_lock))
		return;
	for (struct rivet_check *check = checks; check; check = check->next)
		if (check->pid == getpid())
			rivet_end_qps(check);
	pthread_mutex_unlock(&checks_lock);
}
