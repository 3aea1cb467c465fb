/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* rivet's generic netlink family, and the netlink clients that are part of this module. */
#ifndef RIVET_CLIENTS_H
#define RIVET_CLIENTS_H

#include <linux/ctype.h>
#include <rdma/rivet_nl.h>

struct rivet_device_spec;
struct rivet_finding;
struct rivet_host_link;
struct rivet_model;
struct rivet_port;

/* Sets the message of the extended ack, which must be a literal, and evaluates to -EINVAL. */
#define rivet_nl_refuse(extack, attr, text) ({ NL_SET_ERR_MSG_ATTR(extack, attr, text); -EINVAL; })

/* Returns the value of a u32 or u64 attribute, or @otherwise if @attr is NULL. */
static inline u64 rivet_nl_number_or(const struct nlattr *attr, u64 otherwise)
{
	if (!attr)
		return otherwise;
	return nla_len(attr) == sizeof(u64) ? nla_get_u64(attr) : nla_get_u32(attr);
}

/* Adds the attribute unless @value is 0. Returns true if @skb has no room for it. */
static inline bool rivet_nl_put_nonzero(struct sk_buff *skb, int type, u32 value)
{
	return value && nla_put_u32(skb, type, value);
}

static inline bool rivet_nl_put_nonzero_u64(struct sk_buff *skb, int type, u64 value)
{
	return value && rivet_nl_put_u64(skb, type, value);
}

/*
 * Checks the name of a new device or fabric. Such names appear in sysfs and in node
 * descriptions, and the RDMA core treats a device name that contains '%' as a format.
 */
static inline int rivet_nl_check_name(const char *name, struct netlink_ext_ack *extack)
{
	const char *end = name;

	while (*end && isascii(*end) && (isalnum(*end) || strchr("_-.", *end)))
		end++;
	if (*name && *name != '.' && !*end)
		return 0;
	NL_SET_ERR_MSG(extack, "A name has letters, digits, '_', '-' and inner dots");
	return -EINVAL;
}

/* models.c */
extern const struct nla_policy rivet_nl_model_policy[RIVET_MODEL_A_LIMITS + 1];
int rivet_nl_read_model(const struct nlattr *nest, struct rivet_model *model,
			struct netlink_ext_ack *extack);
int rivet_nl_put_model(struct sk_buff *skb, int type, struct rivet_model *model);

/* hosts.c */
extern const struct nla_policy rivet_nl_host_policy[RIVET_HOST_A_NUMBER + 1];
int rivet_nl_read_host(const struct nlattr *nest, struct rivet_device_spec *spec,
		       struct netlink_ext_ack *extack);
int rivet_nl_read_link(const struct nlattr *nest, const struct rivet_port *port,
		       struct rivet_host_link *link, struct netlink_ext_ack *extack);
void rivet_nl_set_link(struct rivet_port *port, const struct rivet_host_link *new);
int rivet_nl_put_host(struct sk_buff *skb, int type, const struct rivet_port *port);

/* connections.c */
int rivet_nl_put_finding(struct sk_buff *skb, const struct net *net,
			 const struct rivet_finding *finding);

/* faults.c */
u32 rivet_nl_remove_rules(struct ib_device *ibdev, u32 id, u64 watch);

void rivet_nl_init(void);
int rivet_nl_register(void);
void rivet_nl_unregister(void);

int rivet_nl_add_connections(void);
int rivet_nl_add_counters(void);
int rivet_nl_add_devices(void);
int rivet_nl_add_faults(void);
int rivet_nl_add_units(void);
int rivet_nl_add_watches(void);

#endif
