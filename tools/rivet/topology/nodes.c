// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The nodes of a fabric that exists: listing and drawing them, and pulling their cables. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"
#include "topology/topology.h"

/* Returns a row for each node of the fabric that the adapter @device is on. */
struct json_object *dump_nodes(const char *device)
{
	static const struct name types[] = {
		{ IBV_NODE_CA, "adapter" }, { IBV_NODE_SWITCH, "switch" },
		{ IBV_NODE_ROUTER, "router" }, {}
	};
	static const struct field cable_fields[] = {
		{ RIVET_CABLE_A_PORT, "port" },
		{ RIVET_CABLE_A_PEER_NODE, "peer_node" },
		{ RIVET_CABLE_A_PEER_PORT, "peer_port" },
		{ RIVET_CABLE_A_LINK, "link", FIELD_NAMED, link_names },
		{}
	};
	static const struct field fields[] = {
		{ RIVET_NODE_A_DEVICE, "device", FIELD_TEXT },
		{ RIVET_NODE_A_NUMBER, "node" },
		{ RIVET_NODE_A_TYPE, "type", FIELD_NAMED, types },
		{ RIVET_NODE_A_DESCRIPTION, "description", FIELD_TEXT },
		{ RIVET_NODE_A_GUID, "guid", FIELD_HEX },
		{ RIVET_NODE_A_PORT_GUID, "port_guid", FIELD_HEX },
		{ RIVET_NODE_A_PORTS, "ports" },
		{ RIVET_NODE_A_PORT, "port" },
		{ RIVET_NODE_A_LID, "lid" },
		{ RIVET_NODE_A_CABLES, "cables", FIELD_LIST, .fields = cable_fields },
		{}
	};

	return family_dump(RIVET_NL_FABRICS, RIVET_FABRIC_OP_NODES, device, fields);
}

static uint64_t guid_at(struct json_object *node, const char *key)
{
	return strtoull(text_at(node, key), NULL, 16);
}

/* Returns the GUID in such as "0x2c90200400000" or "S-0002c90200400000", or 0. */
static uint64_t guid_in(const char *word)
{
	bool named = *word && strchr("SHR", *word) && word[1] == '-';
	uint64_t guid;
	char *end;

	if (!named && strncasecmp(word, "0x", 2))
		return 0;
	guid = strtoull(word + 2, &end, 16);
	return *end ? 0 : guid;
}

/*
 * Returns the node that has @word as its device, description or GUID, or NULL. Of an adapter
 * with several ports it is the first, unless @word is the GUID of another.
 */
struct json_object *find_node_named(struct json_object *nodes, const char *word)
{
	struct json_object *node, *found = NULL;
	uint64_t guid = guid_in(word);

	for_each_row(node, nodes)
		if ((*word && text_is(node, "device", word)) || guid_at(node, "port_guid") == guid)
			return node;
	for_each_row(node, nodes) {
		if (number_at(node, "port") > 1 ||
		    (guid_at(node, "guid") != guid && !text_is(node, "description", word)))
			continue;
		if (found)
			fail("several nodes are called '%s'. Give the GUID, such as %s.", word,
			     text_at(found, "guid"));
		found = node;
	}
	return found;
}

/*
 * Plugs in or pulls the cables of @node, in the fabric of @device. @peer and @port narrow them
 * down, unless they are NULL and 0. Returns how many cables that was.
 */
unsigned int plug_cables(const char *device, struct json_object *node, struct json_object *peer,
			 unsigned int port, bool in)
{
	struct json_object *cables = value_at(node, "cables"), *cable;
	struct nlmsghdr *request;
	unsigned int count = 0;
	struct nlattr *data;

	for_each_row(cable, cables) {
		if ((port && number_at(cable, "port") != port) ||
		    (peer && number_at(cable, "peer_node") != number_at(peer, "node")))
			continue;
		request = family_request(RIVET_NL_CMD_CHANGE, RIVET_NL_FABRICS,
					 RIVET_FABRIC_OP_PLUG, device);
		data = mnl_attr_nest_start(request, RIVET_NL_A_DATA);
		mnl_attr_put_u32(request, RIVET_CABLE_A_NODE, number_at(node, "node"));
		mnl_attr_put_u32(request, RIVET_CABLE_A_PORT, number_at(cable, "port"));
		mnl_attr_put_u32(request, RIVET_CABLE_A_LINK,
				 in ? RIVET_LINK_UP : RIVET_LINK_UNPLUGGED);
		mnl_attr_nest_end(request, data);
		family_change(request, device, NULL);
		count++;
	}
	return count;
}

void plug_adapter(const char *device, bool in)
{
	struct json_object *nodes = dump_nodes(device), *node = find_node_named(nodes, device);

	if (node)
		plug_cables(device, node, NULL, 0, in);
	json_object_put(nodes);
}

/* Prints @text for a quoted string of DOT, where entities and backslashes have a meaning. */
static void print_label(const char *text)
{
	char *plain = NULL;
	size_t size;
	FILE *out = allocated(open_memstream(&plain, &size));

	print_text(out, text);
	fclose(out);
	for (const char *c = plain; *c; c++) {
		if (*c == '"' || *c == '\\')
			putchar('\\');
		putchar(*c);
		if (*c == '&')
			fputs("amp;", stdout);
	}
	free(plain);
}

/* The ports of one adapter are drawn as one node, which is filled if a device has its place. */
static void print_node(struct json_object *node)
{
	printf("\t\"%s\" [label=\"", text_at(node, "guid"));
	print_label(text_at(node, "description"));
	if (value_at(node, "device") && !strstr(text_at(node, "description"),
						text_at(node, "device"))) {
		fputs("\\n", stdout);
		print_label(text_at(node, "device"));
	}
	if (value_at(node, "lid"))
		printf("\\nLID %s", text_at(node, "lid"));
	printf("\", shape=%s%s];\n", text_is(node, "type", "switch") ? "box" : "ellipse",
	       value_at(node, "device") ? ", style=filled" : "");
}

static void print_cables(struct json_object *node, struct json_object *by_number)
{
	struct json_object *cables = value_at(node, "cables"), *cable;

	for_each_row(cable, cables) {
		uint64_t own = number_at(node, "node"), other = number_at(cable, "peer_node");
		uint64_t port = number_at(cable, "port"), peer_port = number_at(cable, "peer_port");
		struct json_object *peer = index_find(by_number, NULL, other);

		/* Both ends list a cable, and only one draws it. */
		if (!peer || (other == own ? peer_port < port : other > own))
			continue;
		printf("\t\"%s\" -- \"%s\" [taillabel=%" PRIu64 ", headlabel=%" PRIu64 "%s];\n",
		       text_at(node, "guid"), text_at(peer, "guid"), port, peer_port,
		       text_is(cable, "link", "up") ? "" : ", style=dashed, color=red");
	}
}

/* Prints a graph for Graphviz. */
void print_dot(const char *fabric, struct json_object *nodes)
{
	struct json_object *by_number = allocated(json_object_new_object()), *node;

	printf("graph \"%s\" {\n", fabric);
	for_each_row(node, nodes) {
		index_add(by_number, NULL, number_at(node, "node"), node);
		if (number_at(node, "port") <= 1)
			print_node(node);
	}
	for_each_row(node, nodes)
		print_cables(node, by_number);
	puts("}");
	json_object_put(by_number);
}
