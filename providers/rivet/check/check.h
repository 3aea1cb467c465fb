/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The files in this folder wrap the verbs. A wrapper first lets the verb do its work, and never
 * changes the result.
 *
 * If a control verb has been refused, its wrapper works out why, and tells the kernel for `rivet
 * why`. Everything else happens only while `rivet run` watches the program, and goes to that tool
 * as notes; see rivet-watch.h. Posts and polls are wrapped only then, and take a lock.
 */
#ifndef RIVET_CHECK_H
#define RIVET_CHECK_H

#include <inttypes.h>
#include <stdio.h>

#include "rivet.h"

/* Undefined fields of a completion are filled with this byte. */
#define POISON 0xdb

#define MAX_TEXT	400
#define MAX_NAMES	32
#define KEPT_REMOVALS	256

/* What has happened to the calls of one verb, to tell a probe from a mistake. */
struct verb_history {
	const char *name;
	bool doubted;		/* its last refusal is a probe if it now succeeds */
	bool probes;		/* the program has been seen probing with it */
	uint32_t good_site;	/* of its last success */
};

/* The most that the program has needed of one of a model's limits. */
struct need {
	const char *limit;
	uint64_t value;
};

struct removed_region {
	uint32_t lkey;
	uint32_t site;
};

/* The state of the checks for one context. @lock guards it, and all that it points to. */
struct rivet_check {
	pthread_mutex_t lock;
	struct ibv_context *context;
	struct rivet_check *next;	/* in the list of all; see context.c */
	pid_t pid;			/* that opened the context */
	uint32_t flags;			/* enum rivet_watch_flags */

	struct verb_history verbs[MAX_NAMES];
	struct need needs[MAX_NAMES];

	/* These are trees of tsearch(), each with the entry that was found last. */
	void *objects;			/* struct object, by address */
	void *regions;			/* struct object, by lkey */
	void *qps;			/* struct checked_qp, by number */
	struct object *last_region;
	struct checked_qp *last_qp;

	uint32_t removals;		/* how many regions have been deregistered */
	struct removed_region removed[KEPT_REMOVALS];
	char *scratch;			/* see digest.c */
};

/* A verb that has just returned. */
struct verb {
	struct ibv_context *context;
	struct rivet_check *check;	/* or NULL */
	const char *name;
	void *caller;
	int err;
	int saved_errno;
	bool is_post;			/* `rivet why` does not keep its refusal */
	uint32_t qpn;
	uint32_t site;			/* 0 until rivet_verb_site() */

	/* The explanation of a refusal. */
	const char *broken;		/* the name of the check */
	bool is_size;			/* it asked for more than a limit */
	uint16_t flags;			/* enum rivet_note_flags */
	uint64_t wr_id;
	uint32_t other_site;
	char text[MAX_TEXT];

	char result[32];
	char arguments[2 * MAX_TEXT];
};

/* One of the program's objects. */
struct object {
	const void *address;
	const char *kind;
	uint32_t number;
	uint32_t site;
	const void *uses[5];

	/* For a region. @host is the address of the byte at @iova, or 0 if it must not be read. */
	bool has_key;
	uint32_t lkey;
	uint64_t iova;
	uint64_t length;
	uintptr_t host;

	/* For a CQ: the depths of the queues that feed it. For a QP: its shares of those. */
	uint64_t load;
	uint32_t shares[2];
	const void *last_srq;
	bool warned;
};

static inline struct rivet_check *check_of(struct ibv_context *context)
{
	return to_context(context)->check;
}

/* notes.c */
void rivet_note(struct ibv_context *context, const struct rivet_note *head, const void *data,
		size_t size);
void rivet_note_text(struct ibv_context *context, const struct rivet_note *head, const char *name,
		     const char *call, const char *text);
void rivet_need(struct rivet_check *check, uint32_t site, const char *limit, uint64_t value);
__printf(2, 3) void rivet_append(char text[MAX_TEXT], const char *format, ...);
const char *rivet_flag_names(char text[MAX_TEXT], const char *const names[32], uint32_t flags);

/* sites.c */
uint32_t rivet_site(struct ibv_context *context, void *caller);
uint32_t rivet_post_site(struct ibv_context *context, void *caller);

/* verb.c */
bool rivet_verb_begin(struct verb *verb, struct ibv_context *context, const char *name, int err,
		      void *caller);
uint32_t rivet_verb_site(struct verb *verb);
__printf(2, 3) void rivet_verb_arguments(struct verb *verb, const char *format, ...);
__printf(3, 4) bool rivet_refuse(struct verb *verb, const char *check, const char *format, ...);
bool rivet_refuse_over(struct verb *verb, const char *argument, uint64_t value, const char *limit,
		       uint64_t most);
bool rivet_refuse_count(struct verb *verb, const char *kind, const char *limit, uint64_t most);
struct ibv_device_attr_ex rivet_verb_device(const struct verb *verb);
void rivet_verb_needs(struct verb *verb, const char *limit, uint64_t value);
void rivet_verb_end(struct verb *verb);

/*
 * Returns whether the wrapper has anything to do about a verb that returned @err. If so, it
 * must end with rivet_verb_end(). This must be inlined, for the sake of the return address.
 */
static __always_inline bool verb_returned(struct verb *verb, struct ibv_context *context,
					  const char *name, int err)
{
	return unlikely(err || check_of(context)) &&
	       rivet_verb_begin(verb, context, name, err, __builtin_return_address(0));
}

/* The same for a verb that returns @object, and sets errno if that is NULL. */
static __always_inline bool verb_created(struct verb *verb, struct ibv_context *context,
					 const char *name, const void *object)
{
	return verb_returned(verb, context, name, object ? 0 : errno);
}

/* objects.c */
void rivet_track(struct verb *verb, const struct object *object);
struct object *rivet_untrack_slow(struct rivet_check *check, const void *address);
void rivet_verb_destroyed(struct verb *verb, struct object *object);
struct object *rivet_find_object(struct rivet_check *check, const void *address);
const struct object *rivet_find_region(struct rivet_check *check, uint32_t lkey);
uint32_t rivet_removal_site(const struct rivet_check *check, uint32_t lkey);
bool rivet_refuse_in_use(struct verb *verb, const char *kind, const void *address,
			 const char *users);
void rivet_forget_objects(struct rivet_check *check);

/*
 * Takes an object out of the checks before a verb destroys it, because another thread may get
 * its address at once. The result, which may be NULL, goes to rivet_verb_destroyed().
 */
static inline struct object *rivet_untrack(struct ibv_context *context, const void *address)
{
	return unlikely(check_of(context)) ? rivet_untrack_slow(check_of(context), address) : NULL;
}

/* address.c */
const char *rivet_path_text(char text[MAX_TEXT], const struct ibv_ah_attr *attr);
bool rivet_explain_path(struct verb *verb, const struct ibv_ah_attr *attr);

/* modify.c */
extern const char *const rivet_state_names[IBV_QPS_ERR + 1];
const char *rivet_qp_type_name(enum ibv_qp_type type);

/* regions.c */
extern const char *const rivet_access_names[32];

/* posts.c and polls.c */
void rivet_check_batches(struct ibv_qp_ex *ex);
void rivet_check_polls(struct ibv_cq_ex *ex);

/* Each file has the wrappers of its own verbs. Those of posts and polls need a watch. */
extern const struct verbs_context_ops rivet_checked_domains, rivet_checked_regions,
	rivet_checked_addresses, rivet_checked_cqs, rivet_checked_srqs, rivet_checked_qps,
	rivet_checked_modify, rivet_checked_device, rivet_checked_posts, rivet_checked_polls,
	rivet_checked_absent;

#endif
