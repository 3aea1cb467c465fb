/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Models: the limits and features of an adapter, which a device can take in place of its own. */
#ifndef RIVET_MODEL_H
#define RIVET_MODEL_H

#include <errno.h>

#include "netlink.h"

enum limit {
#define RIVET_LIMIT(name, ...) LIMIT_##name
#include <rdma/rivet-limits.h>
#undef RIVET_LIMIT
	, LIMITS
};

struct limit_range {
	const char *name;
	uint64_t own, least, most;
};

/* One limit of a model, as the real adapter has it. It may exceed what rivet supports. */
struct fact {
	uint64_t value;
	const char *source;		/* NULL if the value is unknown; rivet's own then applies */
	bool is_users;			/* the value comes from a file or from --limit */
};

struct model {
	const char *name;
	const char *description;
	bool changed;			/* --limit has changed a value */
	struct fact facts[LIMITS];
};

/* limits.c */
extern const struct limit_range limit_ranges[LIMITS];
enum limit find_limit(const char *name, size_t length);
bool is_errno_limit(enum limit limit);
uint64_t parse_limit(enum limit limit, const char *text);
struct json_object *limit_value(enum limit limit, uint64_t value);
uint64_t model_value(const struct model *model, enum limit limit);
bool is_capped(const struct model *model, enum limit limit);

/* adapters.c */
bool builtin_model(size_t index, struct model *model);
const struct model *vendors_model(uint64_t vendor_id);

/* devinfo.c */
void read_devinfo(const char *path, struct model *model);

/* like.c */
bool wants_model(const struct args *args);
void choose_model(const struct args *args, const char *word, struct model *model);
void put_model(struct nlmsghdr *request, uint16_t type, const struct model *model);
void set_model(const char *device, const struct model *model);
void change_limits(const struct args *args, const char *device);

/* add.c */
void put_host(struct nlmsghdr *request, uint16_t type, uint64_t cluster, unsigned int host);
bool add_roce_device(const char *name, const char *netdev, const struct model *model,
		     uint64_t cluster, unsigned int host, struct refusal *refusal);

/* users.c */
char *describe_users(const char *device);

#endif
