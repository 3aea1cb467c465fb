/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Talking to the kernel, and turning its attributes into rows. */
#ifndef RIVET_NETLINK_H
#define RIVET_NETLINK_H

#include <libmnl/libmnl.h>

#include "rows.h"

#define NETLINK_BUFFER	32768
#define MAX_DEVICE_NAME	63

/* The outcome of a netlink request. If the kernel accepted the request, @error is 0. */
struct refusal {
	int error;
	uint64_t cookie;
	char reason[256];		/* the extended ack, or else the errno in words */
};

/* A number and its name. An array of these ends with a NULL text. */
struct name {
	unsigned int number;
	const char *text;
};

enum field_kind {
	FIELD_NUMBER,			/* an unsigned integer of 8, 32 or 64 bits */
	FIELD_HEX,			/* a hex string, since JSON readers round 64-bit numbers */
	FIELD_NAMED,			/* a number, shown by its name in the field's @names */
	FIELD_ERRNO,
	FIELD_TEXT,
	FIELD_FLAG,
	FIELD_GID,
	FIELD_SOCKADDR,
	FIELD_NEST,			/* a nest, described by the field's @fields */
	FIELD_COUNTERS,
	FIELD_SERVICES,
	FIELD_LIST,			/* a list of nests, each described by the field's @fields */
};

/* Maps a netlink attribute to a key of a JSON row. An array of these ends with a NULL key. */
struct field {
	uint16_t type;
	const char *key;
	enum field_kind kind;
	const struct name *names;
	const struct field *fields;
};

extern const struct name qp_type_names[], qp_state_names[], port_state_names[], status_names[];

/* netlink.c */
struct nlmsghdr *netlink_request(uint16_t type, uint16_t flags);
bool netlink_exchange(int bus, struct nlmsghdr *request, mnl_cb_t take, void *data,
		      struct refusal *refusal);
const struct nlattr *find_in_message(const struct nlmsghdr *message, size_t header,
				     uint16_t type);
const struct nlattr *find_in_nest(const struct nlattr *nest, uint16_t type);

/* fields.c */
const char *name_of(const struct name *names, unsigned int number);
const struct name *find_name(const struct name *names, const char *text);
uint64_t attr_number(const struct nlattr *attr);
struct json_object *field_value(const struct field *field, const struct nlattr *attr);
void read_fields(struct json_object *row, const struct field *fields,
		 const struct nlattr *nest);
struct json_object *gid_value(const void *gid);
void set_hex(struct json_object *row, const char *key, uint64_t number);

/* family.c */
struct nlmsghdr *family_request(uint8_t cmd, uint32_t client, uint32_t op, const char *device);
bool family_is_built_with(uint32_t client);
struct json_object *family_dump(uint32_t client, uint32_t op, const char *device,
				const struct field *fields);
uint64_t family_change(struct nlmsghdr *request, const char *device, const struct name *advice);
__noreturn void family_fail(const struct refusal *refusal, const char *device,
			    const struct name *advice);
void read_finding(struct json_object *row, const struct nlattr *nest);
struct json_object *dump_ports(const char *device);
struct json_object *dump_connections(uint32_t op, const char *device);

/* nldev.c */
struct nlmsghdr *nldev_request(uint16_t cmd, uint16_t flags);
struct json_object *nldev_devices(void);
struct json_object *nldev_object_counts(void);
void nldev_find_netdev(struct json_object *device);
bool nldev_may_be_rxe(struct json_object *device);
bool nldev_is_exclusive(void);
void name_process(struct json_object *row);
bool nldev_add_link(const char *name, const char *type, const char *netdev,
		    struct refusal *refusal);
bool nldev_remove_link(struct json_object *device, struct refusal *refusal);
void nldev_delete_link(struct json_object *device);
void nldev_delete_named(const char *name);

/* settings.c */
struct json_object *dump_devices(const char *device);
void set_direct_mode(const char *device, uint32_t mode);

/* fabric.c */
extern const struct name link_names[];
struct json_object *dump_adapters(const char *device);

/* top.c and why.c. @dump has the signature of dump_connections(). */
typedef struct json_object *connection_dump_t(uint32_t op, const char *device);
int show_rates(const struct args *args, connection_dump_t *dump, bool by_host);
int show_findings(const struct args *args, connection_dump_t *dump);

/* fault.c */
void add_watched_rule(const char *device, const char *rule);

/* event.c */
void raise_event(const char *device, uint32_t event, const char *qpn);

#endif
