// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Keeps track of a watched program's objects: who uses each, and which region has a key. */
#include <search.h>

#include "check/check.h"

#define NAMED_USERS 6

struct user_search {
	const void *address;
	const struct object *first;
	unsigned int count;
	char text[MAX_TEXT];
};

static int by_address(const void *a, const void *b)
{
	const struct object *x = a, *y = b;

	return (x->address > y->address) - (x->address < y->address);
}

static int by_lkey(const void *a, const void *b)
{
	const struct object *x = a, *y = b;

	return (x->lkey > y->lkey) - (x->lkey < y->lkey);
}

/* Takes @object over. An object that cannot be kept is only missing from explanations. */
static void insert(struct rivet_check *check, struct object *object)
{
	struct object **node;

	pthread_mutex_lock(&check->lock);
	node = tsearch(object, &check->objects, by_address);
	if (!node || *node != object) {
		free(object);
	} else if (object->has_key) {
		/* A region can be imported into the context that has it already. */
		node = tsearch(object, &check->regions, by_lkey);
		object->has_key = node && *node == object;
	}
	pthread_mutex_unlock(&check->lock);
}

/* Keeps a copy of @object, which @verb has created. */
void rivet_track(struct verb *verb, const struct object *object)
{
	struct object *copy = malloc(sizeof(*copy));

	snprintf(verb->result, sizeof(verb->result), "%s %u", object->kind, object->number);
	rivet_verb_site(verb);
	if (!copy)
		return;
	*copy = *object;
	copy->site = verb->site;
	insert(verb->check, copy);
}

/* The caller holds the lock. */
struct object *rivet_find_object(struct rivet_check *check, const void *address)
{
	const struct object key = { .address = address };
	struct object **node = tfind(&key, &check->objects, by_address);

	return node ? *node : NULL;
}

/* The caller holds the lock. */
const struct object *rivet_find_region(struct rivet_check *check, uint32_t lkey)
{
	struct object **node, key;

	if (likely(check->last_region && check->last_region->lkey == lkey))
		return check->last_region;
	key.lkey = lkey;
	node = tfind(&key, &check->regions, by_lkey);
	if (node)
		check->last_region = *node;
	return node ? *node : NULL;
}

/* See rivet_untrack(). */
struct object *rivet_untrack_slow(struct rivet_check *check, const void *address)
{
	struct object *object;

	pthread_mutex_lock(&check->lock);
	object = rivet_find_object(check, address);
	if (object)
		tdelete(object, &check->objects, by_address);
	if (object && object->has_key) {
		tdelete(object, &check->regions, by_lkey);
		check->last_region = NULL;
	}
	pthread_mutex_unlock(&check->lock);
	return object;
}

/* Ends a verb that was to destroy @object, which is from rivet_untrack(). */
void rivet_verb_destroyed(struct verb *verb, struct object *object)
{
	struct rivet_check *check = verb->check;

	if (object && !*verb->arguments)
		rivet_verb_arguments(verb, "%s %u", object->kind, object->number);
	if (object && verb->err) {
		insert(check, object);
	} else if (object) {
		if (object->has_key) {
			struct removed_region gone = { object->lkey, rivet_verb_site(verb) };

			pthread_mutex_lock(&check->lock);
			check->removed[check->removals++ % KEPT_REMOVALS] = gone;
			pthread_mutex_unlock(&check->lock);
		}
		free(object);
	}
	rivet_verb_end(verb);
}

/* Where the region of @lkey was deregistered, or 0 if that is not known. The lock is held. */
uint32_t rivet_removal_site(const struct rivet_check *check, uint32_t lkey)
{
	for (size_t i = 0; i < KEPT_REMOVALS; i++)
		if (check->removed[i].lkey == lkey)
			return check->removed[i].site;
	return 0;
}

static void add_if_user(const void *node, VISIT visit, void *data)
{
	const struct object *object = *(struct object *const *)node;
	struct user_search *search = data;
	size_t i = 0;

	while (i < ARRAY_SIZE(object->uses) && object->uses[i] != search->address)
		i++;
	if (i == ARRAY_SIZE(object->uses) || (visit != postorder && visit != leaf))
		return;

	search->first = search->first ?: object;
	if (search->count++ < NAMED_USERS)
		rivet_append(search->text, "%s%s %u", *search->text ? ", " : "", object->kind,
			     object->number);
}

/*
 * Explains EBUSY for the object at @address. Its users are named if they are tracked. Otherwise
 * @users says what they could be.
 */
bool rivet_refuse_in_use(struct verb *verb, const char *kind, const void *address,
			 const char *users)
{
	struct user_search search = { .address = address };

	if (verb->err != EBUSY)
		return false;

	if (verb->check) {
		pthread_mutex_lock(&verb->check->lock);
		twalk_r(verb->check->objects, add_if_user, &search);
		verb->other_site = search.first ? search.first->site : 0;
		pthread_mutex_unlock(&verb->check->lock);
	}
	if (search.count > NAMED_USERS)
		rivet_append(search.text, " and %u more", search.count - NAMED_USERS);
	return rivet_refuse(verb, "in-use", "the %s is still used by %s", kind,
			    search.count ? search.text : users);
}

static void keep(void *object)
{
}

void rivet_forget_objects(struct rivet_check *check)
{
	tdestroy(check->regions, keep);
	tdestroy(check->objects, free);
}
