// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Netlink attributes as JSON values. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>

#include "netlink.h"
#include "text.h"

const struct name qp_type_names[] = {
	{ 0, "SMI" }, { 1, "GSI" }, { 2, "RC" }, { 3, "UC" }, { 4, "UD" },
	{ 9, "XRC_INI" }, { 10, "XRC_TGT" }, {}
};

const struct name qp_state_names[] = {
	{ 0, "RESET" }, { 1, "INIT" }, { 2, "RTR" }, { 3, "RTS" }, { 4, "SQD" },
	{ 5, "SQE" }, { 6, "ERR" }, {}
};

const struct name port_state_names[] = {
	{ 1, "DOWN" }, { 2, "INIT" }, { 3, "ARMED" }, { 4, "ACTIVE" }, {}
};

const struct name status_names[] = {
	{ 1, "IBV_WC_LOC_LEN_ERR" }, { 2, "IBV_WC_LOC_QP_OP_ERR" }, { 4, "IBV_WC_LOC_PROT_ERR" },
	{ 5, "IBV_WC_WR_FLUSH_ERR" }, { 6, "IBV_WC_MW_BIND_ERR" }, { 7, "IBV_WC_BAD_RESP_ERR" },
	{ 8, "IBV_WC_LOC_ACCESS_ERR" },
	{ 9, "IBV_WC_REM_INV_REQ_ERR" }, { 10, "IBV_WC_REM_ACCESS_ERR" },
	{ 11, "IBV_WC_REM_OP_ERR" }, { 12, "IBV_WC_RETRY_EXC_ERR" },
	{ 13, "IBV_WC_RNR_RETRY_EXC_ERR" }, { 19, "IBV_WC_FATAL_ERR" },
	{ 20, "IBV_WC_RESP_TIMEOUT_ERR" }, { 21, "IBV_WC_GENERAL_ERR" }, {}
};

/* Returns the entry of @names for @text, or NULL if there is none or @text is NULL. */
const struct name *find_name(const struct name *names, const char *text)
{
	for (; text && names->text; names++)
		if (!strcmp(names->text, text))
			return names;
	return NULL;
}

const char *name_of(const struct name *names, unsigned int number)
{
	for (; names->text; names++)
		if (names->number == number)
			return names->text;
	return "UNKNOWN";
}

uint64_t attr_number(const struct nlattr *attr)
{
	switch (attr ? mnl_attr_get_payload_len(attr) : 0) {
	case sizeof(uint8_t):
		return mnl_attr_get_u8(attr);
	case sizeof(uint32_t):
		return mnl_attr_get_u32(attr);
	case sizeof(uint64_t):
		return mnl_attr_get_u64(attr);
	default:
		return 0;
	}
}

static struct json_object *attr_text(const struct nlattr *attr)
{
	return text_value(mnl_attr_get_payload(attr), mnl_attr_get_payload_len(attr));
}

static struct json_object *taken_text(char *text)
{
	struct json_object *value = text_value(text, strlen(text));

	free(text);
	return value;
}

static struct json_object *hex_value(uint64_t number)
{
	return taken_text(textf("0x%016" PRIx64, number));
}

void set_hex(struct json_object *row, const char *key, uint64_t number)
{
	json_object_object_add(row, key, hex_value(number));
}

/* Formats a GID as an IP address: IPv4 if the GID is IPv4-mapped, and IPv6 otherwise. */
struct json_object *gid_value(const void *gid)
{
	char text[INET6_ADDRSTRLEN];
	struct in6_addr address;

	memcpy(&address, gid, sizeof(address));
	if (IN6_IS_ADDR_V4MAPPED(&address))
		inet_ntop(AF_INET, &address.s6_addr32[3], text, sizeof(text));
	else
		inet_ntop(AF_INET6, &address, text, sizeof(text));
	return text_value(text, sizeof(text));
}

static struct json_object *sockaddr_value(const struct nlattr *attr)
{
	const struct sockaddr_in6 *v6 = mnl_attr_get_payload(attr);
	const struct sockaddr_in *v4 = mnl_attr_get_payload(attr);
	char text[INET6_ADDRSTRLEN];

	if (mnl_attr_get_payload_len(attr) < sizeof(*v6))
		return NULL;
	if (v4->sin_family == AF_INET)
		return taken_text(textf("%s:%u",
					inet_ntop(AF_INET, &v4->sin_addr, text, sizeof(text)),
					ntohs(v4->sin_port)));
	if (v6->sin6_family == AF_INET6)
		return taken_text(textf("[%s]:%u",
					inet_ntop(AF_INET6, &v6->sin6_addr, text, sizeof(text)),
					ntohs(v6->sin6_port)));
	return NULL;
}

static struct json_object *rows_value(const struct nlattr *list, const struct field *fields)
{
	struct json_object *rows = allocated(json_object_new_array());
	const struct nlattr *entry;

	mnl_attr_for_each_nested(entry, list)
		if (mnl_attr_get_type(entry) == RIVET_LIST_A_ENTRY)
			read_fields(new_row(rows), fields, entry);
	return rows;
}

static struct json_object *counters_value(const struct nlattr *list)
{
	struct json_object *value = allocated(json_object_new_object());
	const struct nlattr *entry, *name;

	mnl_attr_for_each_nested(entry, list) {
		name = find_in_nest(entry, RIVET_ENTRY_A_NAME);
		if (mnl_attr_get_type(entry) == RIVET_LIST_A_ENTRY && name)
			set_number(value, mnl_attr_get_str(name),
				   attr_number(find_in_nest(entry, RIVET_ENTRY_A_VALUE)));
	}
	return value;
}

/* An absent attribute becomes null (false for a flag), so every row has the same keys. */
struct json_object *field_value(const struct field *field, const struct nlattr *attr)
{
	static const struct field service_fields[] = {
		{ RIVET_ENTRY_A_NAME, "name", FIELD_TEXT },
		{ RIVET_ENTRY_A_VALUE, "id", FIELD_HEX },
		{}
	};
	struct json_object *nest;

	if (!attr && field->kind != FIELD_FLAG)
		return NULL;

	switch (field->kind) {
	case FIELD_NUMBER:
		return allocated(json_object_new_uint64(attr_number(attr)));
	case FIELD_HEX:
		return hex_value(attr_number(attr));
	case FIELD_NAMED:
		return allocated(json_object_new_string(name_of(field->names, attr_number(attr))));
	case FIELD_ERRNO:
		return taken_text(textf("%s", strerrorname_np(attr_number(attr)) ?: "UNKNOWN"));
	case FIELD_TEXT:
		return attr_text(attr);
	case FIELD_FLAG:
		return allocated(json_object_new_boolean(!!attr));
	case FIELD_GID:
		if (mnl_attr_get_payload_len(attr) != sizeof(struct in6_addr))
			return NULL;
		return gid_value(mnl_attr_get_payload(attr));
	case FIELD_SOCKADDR:
		return sockaddr_value(attr);
	case FIELD_NEST:
		nest = allocated(json_object_new_object());
		read_fields(nest, field->fields, attr);
		return nest;
	case FIELD_SERVICES:
		return rows_value(attr, service_fields);
	case FIELD_LIST:
		return rows_value(attr, field->fields);
	default:
		return counters_value(attr);
	}
}

void read_fields(struct json_object *row, const struct field *fields,
		 const struct nlattr *nest)
{
	for (; fields->key; fields++)
		json_object_object_add(row, fields->key,
				       field_value(fields, find_in_nest(nest, fields->type)));
}
