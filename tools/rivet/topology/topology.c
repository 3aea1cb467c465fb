// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Builds a topology within a fabric's limits, and generates those that need no file. */
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "text.h"
#include "topology/topology.h"

#define FAT_TREE	"fat-tree:"

/* A generated GUID is locally administered, and its low bits count the nodes. */
#define GUID_LOCAL	(1ULL << 57)
#define GUID_RANDOM	0x00ffffffffff0000ULL

static __noreturn void fail_too_large(const struct topology *topology, unsigned int line,
				      const char *what, unsigned int most)
{
	fail("%s%s: a fabric has at most %u %s.", topology->source,
	     line ? textf(", line %u", line) : "", most, what);
}

struct node *add_node(struct topology *topology, enum ibv_node_type type, unsigned int ports,
		      unsigned int line)
{
	bool is_switch = type == IBV_NODE_SWITCH;
	struct node *node;

	if (ports > RIVET_MAX_NODE_PORTS)
		fail_too_large(topology, line, "ports on one node", RIVET_MAX_NODE_PORTS);
	topology->switches += is_switch;
	*(is_switch ? &topology->switch_ports : &topology->adapter_ports) += ports;
	if (topology->switches > RIVET_MAX_SWITCHES)
		fail_too_large(topology, line, "switches", RIVET_MAX_SWITCHES);
	if (topology->switch_ports > RIVET_MAX_SWITCH_PORTS)
		fail_too_large(topology, line, "ports on switches", RIVET_MAX_SWITCH_PORTS);
	if (topology->adapter_ports > RIVET_MAX_ADAPTER_PORTS)
		fail_too_large(topology, line, "ports on adapters", RIVET_MAX_ADAPTER_PORTS);

	node = allocated(calloc(1, sizeof(*node) + (ports + 1) * sizeof(*node->ports)));
	node->type = type;
	node->count = ports;
	node->line = line;
	topology->nodes[topology->count++] = node;
	return node;
}

void add_cable(struct node *a, unsigned int a_port, struct node *b, unsigned int b_port,
	       unsigned int line)
{
	a->ports[a_port].peer = b;
	a->ports[a_port].peer_port = b_port;
	a->ports[a_port].line = line;
	b->ports[b_port].peer = a;
	b->ports[b_port].peer_port = a_port;
	b->ports[b_port].line = line;
}

static struct node *generate(struct topology *topology, enum ibv_node_type type,
			     unsigned int ports, const char *name, unsigned int number)
{
	struct node *node = add_node(topology, type, ports, 0);
	uint64_t guid = topology->nodes[0]->guid + topology->count - 1;

	if (topology->count == 1) {
		if (getrandom(&guid, sizeof(guid), 0) != sizeof(guid))
			fail("cannot get a random number: %m");
		guid = (guid & GUID_RANDOM) | GUID_LOCAL;
	}
	node->guid = guid;
	node->ports[type != IBV_NODE_SWITCH].guid = guid;
	snprintf(node->description, sizeof(node->description), "%s%u", name, number);
	topology->generated = true;
	return node;
}

/* Consecutive adapters are on different leaves, so that even two hosts talk across a spine. */
static void make_tree(struct topology *topology, unsigned int leaves, unsigned int spines,
		      unsigned int on_leaf)
{
	struct node **leaf = topology->nodes, *node;

	for (unsigned int i = 0; i < leaves; i++)
		generate(topology, IBV_NODE_SWITCH, on_leaf + spines, spines ? "leaf" : "switch",
			 i + 1);
	for (unsigned int i = 0; i < spines; i++) {
		node = generate(topology, IBV_NODE_SWITCH, leaves, "spine", i + 1);
		for (unsigned int j = 0; j < leaves; j++)
			add_cable(node, j + 1, leaf[j], on_leaf + i + 1, 0);
	}
	for (unsigned int i = 0; i < leaves * on_leaf; i++) {
		node = generate(topology, IBV_NODE_CA, 1, "adapter", i + 1);
		add_cable(node, 1, leaf[i % leaves], i / leaves + 1, 0);
	}
}

static void make_fat_tree(struct topology *topology, const char *sizes, unsigned int adapters)
{
	static const char *const names[] = { "LEAVES", "SPINES", "ADAPTERS" };
	char *copy = textf("%s", sizes), *rest = copy, *word;
	unsigned int size[ARRAY_SIZE(names)] = {}, count = 0;

	for (; rest && count < ARRAY_SIZE(names); count++) {
		word = strsep(&rest, ",");
		size[count] = parse_between(names[count], word + strspn(word, " "), 1,
					    RIVET_MAX_NODE_PORTS);
	}
	if (rest || count < 2)
		fail_usage("a fat tree is " FAT_TREE "LEAVES,SPINES[,ADAPTERS], not '%s'",
			   topology->source);
	free(copy);

	if (!size[2])
		size[2] = adapters > size[0] * size[1] ? (adapters - 1) / size[0] + 1 : size[1];
	make_tree(topology, size[0], size[1], size[2]);
}

/* Marks what a packet that leaves through @port can reach. Only switches forward. */
static void reach(const struct port *port)
{
	struct node *node = port->peer;

	if (!node || node->reached || (node->type != IBV_NODE_SWITCH && port->peer_port != 1))
		return;
	node->reached = true;
	for (unsigned int i = 1; node->type == IBV_NODE_SWITCH && i <= node->count; i++)
		reach(&node->ports[i]);
}

/* A device has one port, which the RDMA core numbers 1. So it can only stand for a first port. */
static void find_places(struct topology *topology)
{
	topology->places = allocated(calloc(topology->count + 1, sizeof(*topology->places)));
	for (size_t i = 0; i < topology->count; i++) {
		struct node *node = topology->nodes[i];

		if (node->type != IBV_NODE_CA || !node->ports[1].peer)
			continue;
		if (!topology->place_count) {
			node->reached = true;
			reach(&node->ports[1]);
		}
		if (node->reached)
			topology->places[topology->place_count++] = node;
	}
}

/*
 * Makes the topology that the value of --topology names. For NULL that is one switch, or a small
 * tree if one switch has too few ports. A generated topology gets at least @adapters adapters,
 * unless @word says how many.
 */
void choose_topology(struct topology *topology, const char *word, unsigned int adapters)
{
	if (!word && adapters > RIVET_MAX_NODE_PORTS)
		word = FAT_TREE "2,1";
	*topology = (struct topology){ .source = word ?: "one switch, without --topology" };
	topology->nodes = allocated(calloc(RIVET_MAX_SWITCHES + RIVET_MAX_ADAPTER_PORTS,
					   sizeof(*topology->nodes)));
	if (!word)
		make_tree(topology, 1, 0, adapters);
	else if (!strncmp(word, FAT_TREE, strlen(FAT_TREE)))
		make_fat_tree(topology, word + strlen(FAT_TREE), adapters);
	else
		read_topology(topology, word);

	find_places(topology);
	if (!topology->place_count)
		fail("%s has no adapter whose port 1 has a cable, so a device has no place.",
		     topology->source);
}

void free_topology(struct topology *topology)
{
	while (topology->count)
		free(topology->nodes[--topology->count]);
	free(topology->nodes);
	free(topology->places);
}
