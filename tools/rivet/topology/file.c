// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Reads a topology from the output of ibnetdiscover, or from a net file of ibsim, which is a
 * shorter form of it:
 *
 *	switchguid=0x2c90200400000(2c90200400000)
 *	Switch	36 "S-0002c90200400000"		# "leaf" base port 0 lid 1 lmc 0
 *	[1]	"H-0002c90300100000"[1](2c90300100001)	# "node1 HCA-1" lid 2 4xEDR
 *
 *	Ca	2 "H-0002c90300100000"		# "node1 HCA-1"
 *	[1](2c90300100001)	"S-0002c90200400000"[1]	# lid 2 lmc 0 "leaf" lid 1 4xEDR
 *
 * What a file leaves out gets the values that ibsim would give it.
 */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"
#include "topology/topology.h"

#define MOST_MIB	16
#define MOST_PORT_LINES	(RIVET_MAX_SWITCH_PORTS + RIVET_MAX_ADAPTER_PORTS)
#define LAST_LID	0xbfff
#define BLANKS		" \t"

/* A port's line, which is resolved once every node is known. */
struct mention {
	struct node *node;
	const char *peer;
	unsigned int port, peer_port, line;
	uint64_t peer_guid;
};

struct reader {
	struct topology *topology;
	unsigned int line;
	struct node *node;		/* whose ports follow */
	struct json_object *by_name;	/* each node's index */
	struct mention *mentions;
	size_t count;

	/* What the assignments before a node's line say. */
	uint64_t base_guid[IBV_NODE_ROUTER + 1], next_guid[IBV_NODE_ROUTER + 1];
	bool guid_given;
	uint64_t system_guid, vendor_id, device_id;
	bool has_ids;
};

static __noreturn __printf(2, 3)
void fail_line(const struct reader *reader, const char *format, ...)
{
	va_list values;
	char *message;

	va_start(values, format);
	message = vtextf(format, values);
	va_end(values);
	fail("%s, line %u: %s.", reader->topology->source, reader->line, message);
}

/* Each take_*() skips blanks, and moves *@at past what it has found. */
static bool take_text(char **at, const char *text)
{
	*at += strspn(*at, BLANKS);
	if (strncmp(*at, text, strlen(text)))
		return false;
	*at += strlen(text);
	return true;
}

static bool take_word(char **at, const char *word)
{
	char *end = *at;

	if (!take_text(&end, word) || isalpha((unsigned char)*end))
		return false;
	*at = end;
	return true;
}

static bool take_number(char **at, int base, uint64_t most, uint64_t *number)
{
	char *start = *at + strspn(*at, BLANKS);

	errno = 0;
	*number = strtoull(start, at, base);
	return isxdigit((unsigned char)*start) && *at != start && !errno && *number <= most;
}

static char *take_name(char **at)
{
	char *name = take_text(at, "\"") ? *at : NULL, *end = name ? strchr(name, '"') : NULL;

	if (!end)
		return NULL;
	*end = '\0';
	*at = end + 1;
	return name;
}

/* Takes such as "[3]", "[3](2c90300100001)" or "[3][ext 12]". *@guid is left alone without one. */
static bool take_port(char **at, unsigned int *port, uint64_t *guid)
{
	uint64_t number, external;

	if (!take_text(at, "[") || !take_number(at, 10, UINT16_MAX, &number) || !take_text(at, "]"))
		return false;
	*port = number;
	if (take_text(at, "[ext") &&
	    !(take_number(at, 10, UINT16_MAX, &external) && take_text(at, "]")))
		return false;
	return !take_text(at, "(") || (take_number(at, 16, UINT64_MAX, guid) && take_text(at, ")"));
}

static unsigned int lid_at(char *text)
{
	uint64_t lid;

	return text && take_word(&text, "lid") && take_number(&text, 10, LAST_LID, &lid) ? lid : 0;
}

/* A description can hold quotes itself, so it ends at the last one. */
static void read_comment(struct node *node, char *text)
{
	static const char *const ends[] = { " enhanced port ", " base port ", " lid ", " lmc " };
	bool quoted = take_text(&text, "\"");
	char *end = quoted ? strrchr(text, '"') : NULL;

	for (size_t i = 0; !end && i < ARRAY_SIZE(ends); i++)
		end = strstr(text, ends[i]);
	end = end ?: strchr(text, '\0');
	if (end != text)
		snprintf(node->description, sizeof(node->description), "%.*s", (int)(end - text),
			 text);
	node->ports[0].lid = lid_at(strstr(end, "lid "));
}

/* ibnetdiscover names a node by its GUID, which serves if the file has lost its assignments. */
static uint64_t choose_guid(struct reader *reader, const struct node *node, const char *name)
{
	uint64_t guid = reader->next_guid[node->type];
	int length = 0;

	reader->next_guid[node->type] += node->type == IBV_NODE_SWITCH ? 1 : node->count + 1;
	if (!reader->guid_given && strlen(name) == strlen("S-0123456789abcdef")) {
		uint64_t named;

		if (sscanf(name, "%*1[SHR]-%" SCNx64 "%n", &named, &length) == 1 && !name[length])
			return named;
	}
	return guid;
}

static struct node *node_called(const struct reader *reader, const char *name)
{
	struct json_object *index = json_object_object_get(reader->by_name, name);

	return index ? reader->topology->nodes[json_object_get_int(index)] : NULL;
}

static void read_node(struct reader *reader, enum ibv_node_type type, char *at)
{
	struct topology *topology = reader->topology;
	struct node *node;
	uint64_t ports;
	char *name = take_number(&at, 10, UINT16_MAX, &ports) && ports ? take_name(&at) : NULL;

	if (!name)
		fail_line(reader, "a node needs its number of ports, and then its name in quotes");
	node = node_called(reader, name);
	if (node)
		fail_line(reader, "line %u has a node \"%.64s\" already", node->line, name);
	json_object_object_add(reader->by_name, name, json_object_new_int(topology->count));

	node = add_node(topology, type, ports, reader->line);
	node->guid = choose_guid(reader, node, name);
	node->system_guid = reader->system_guid;
	node->has_ids = reader->has_ids;
	node->vendor_id = reader->vendor_id;
	node->device_id = reader->device_id;
	for (unsigned int i = 0; i <= ports; i++)
		node->ports[i].guid = node->guid + i;
	snprintf(node->description, sizeof(node->description), "%s", name);
	if (take_text(&at, "#"))
		read_comment(node, at);
	else if (*at)
		fail_line(reader, "only a comment can follow a node's name, not '%.40s'", at);

	reader->node = node;
	reader->guid_given = false;
	reader->system_guid = 0;
	reader->vendor_id = 0;
}

static void read_port(struct reader *reader, char *at)
{
	struct mention mention = { .node = reader->node, .peer_port = 1, .line = reader->line };
	struct node *node = reader->node;
	uint64_t guid = 0;

	if (!node)
		fail_line(reader, "no node's line comes before this port");
	mention.peer = take_port(&at, &mention.port, &guid) ? take_name(&at) : NULL;
	at += strspn(at, BLANKS);
	if (!mention.peer ||
	    (*at == '[' && !take_port(&at, &mention.peer_port, &mention.peer_guid)))
		fail_line(reader, "a port's line must be like [1] \"Switch1\"[3]");
	if (!mention.port || mention.port > node->count)
		fail_line(reader, "the node has the ports 1 to %u, and no port %u", node->count,
			  mention.port);
	at += strspn(at, BLANKS);
	/* ibsim's options, such as w=4, set a width or a speed. */
	if (*at && *at != '#' && !(isalpha((unsigned char)*at) && at[1] == '='))
		fail_line(reader, "only options and a comment can follow a cable, not '%.40s'", at);
	if (reader->count == MOST_PORT_LINES)
		fail_line(reader, "a fabric has at most %u ports", MOST_PORT_LINES);

	if (guid)
		node->ports[mention.port].guid = guid;
	at = strchr(at, '#');
	if (at)
		node->ports[mention.port].lid = lid_at(at + 1);
	reader->mentions[reader->count++] = mention;
}

static uint64_t value_after(const struct reader *reader, char *at, uint64_t most)
{
	uint64_t value;

	if (!take_text(&at, "=") || !take_number(&at, 0, most, &value) || !strchr("(#" BLANKS, *at))
		fail_line(reader, "this needs '=' and a number of up to %#" PRIx64, most);
	return value;
}

/* With '+' in place of '=', ibsim counts from the last GUID that was given in full. */
static void read_guid(struct reader *reader, enum ibv_node_type type, char *at)
{
	uint64_t offset = 0;

	if (!take_text(&at, "+"))
		reader->base_guid[type] = value_after(reader, at, UINT64_MAX);
	else if (!take_number(&at, 0, UINT64_MAX, &offset))
		fail_line(reader, "a number must follow '+'");
	reader->next_guid[type] = reader->base_guid[type] + offset;
	reader->guid_given = true;
}

static bool read_assignment(struct reader *reader, char *at)
{
	if (take_word(&at, "switchguid") || take_word(&at, "switchguids")) {
		read_guid(reader, IBV_NODE_SWITCH, at);
	} else if (take_word(&at, "caguid") || take_word(&at, "hcaguids")) {
		read_guid(reader, IBV_NODE_CA, at);
	} else if (take_word(&at, "rtguid")) {
		read_guid(reader, IBV_NODE_ROUTER, at);
	} else if (take_word(&at, "sysimgguid")) {
		reader->system_guid = value_after(reader, at, UINT64_MAX);
	} else if (take_word(&at, "vendid")) {
		reader->vendor_id = value_after(reader, at, 0xffffff);
		reader->has_ids = true;
	} else if (take_word(&at, "devid")) {
		reader->device_id = value_after(reader, at, UINT16_MAX);
	} else {
		return false;
	}
	return true;
}

/*
 * These say nothing of nodes or cables: ibsim's defaults for links, the headings of
 * `ibnetdiscover -g`, and the warnings and prompts that a saved terminal has.
 */
static bool is_beside_the_point(char *line)
{
	static const char *const starts[] = {
		"width", "speed", "extspeed", "pdebug", "Chassis", "Non-Chassis", "Hostname",
		"ibwarn", "DR path",
	};

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (take_word(&line, starts[i]))
			return true;
	if (!*line || *line == '#')
		return true;
	return !strchr(line, '"') && (strstr(line, "ibnetdiscover") || strstr(line, "; umad ") ||
				      strchr("$#", line[strlen(line) - 1]));
}

static void read_line_of(struct reader *reader, char *line)
{
	char *end = line;

	/* A file that was copied from a web page or a mail has no-break spaces. */
	for (const char *from = line; *from; from++) {
		bool is_space = !strncmp(from, "\u00a0", 2);

		*end++ = is_space ? ' ' : *from;
		from += is_space;
	}
	*end = '\0';
	while (end > line && isspace((unsigned char)end[-1]))
		*--end = '\0';
	take_text(&line, "\xef\xbb\xbf");
	line += strspn(line, BLANKS);

	if (read_assignment(reader, line) || is_beside_the_point(line))
		return;
	if (*line == '[')
		read_port(reader, line);
	else if (take_word(&line, "Switch"))
		read_node(reader, IBV_NODE_SWITCH, line);
	else if (take_word(&line, "Ca") || take_word(&line, "Hca"))
		read_node(reader, IBV_NODE_CA, line);
	else if (take_word(&line, "Rt"))
		read_node(reader, IBV_NODE_ROUTER, line);
	else if (*line == '@' || take_word(&line, "include") || take_word(&line, "module") ||
		 take_word(&line, "do"))
		fail_line(reader, "rivet lacks ibsim's aliases, includes, modules and commands. %s",
			  "Save what ibnetdiscover prints under ibsim, and load that");
	else
		fail_line(reader, "'%.40s' is no line of ibnetdiscover or of an ibsim net file",
			  line);
}

static void check_vacant(const struct reader *reader, const struct port *port,
			 const struct node *peer, unsigned int peer_port)
{
	if (port->peer && (port->peer != peer || port->peer_port != peer_port))
		fail_line(reader, "line %u has another cable at one of these ports", port->line);
}

/* Both ends of a cable may list it, or only one. */
static void resolve(struct reader *reader, const struct mention *mention)
{
	struct node *peer = node_called(reader, mention->peer);

	reader->line = mention->line;
	if (!peer)
		fail_line(reader, "the file has no node \"%.64s\". Is its end missing?",
			  mention->peer);
	if (!mention->peer_port || mention->peer_port > peer->count)
		fail_line(reader, "\"%.64s\" has the ports 1 to %u, and no port %u", mention->peer,
			  peer->count, mention->peer_port);
	if (peer == mention->node && mention->peer_port == mention->port)
		fail_line(reader, "the cable leads from a port to itself");
	check_vacant(reader, &mention->node->ports[mention->port], peer, mention->peer_port);
	check_vacant(reader, &peer->ports[mention->peer_port], mention->node, mention->port);

	if (mention->peer_guid)
		peer->ports[mention->peer_port].guid = mention->peer_guid;
	add_cable(mention->node, mention->port, peer, mention->peer_port, mention->line);
}

/* Returns the line of an earlier node that has the @kind of @number too, or 0. */
static unsigned int claim(struct json_object *claims, const char *kind, uint64_t number,
			  const struct node *node)
{
	struct json_object *line = index_find(claims, kind, number);

	if (line)
		return json_object_get_int(line);
	line = allocated(json_object_new_int(node->line));
	index_add(claims, kind, number, line);
	json_object_put(line);
	return 0;
}

static void claim_guid(const struct reader *reader, struct json_object *claims, const char *kind,
		       uint64_t guid, const struct node *node)
{
	unsigned int line = claim(claims, kind, guid, node);

	if (!guid)
		fail_line(reader, "the node needs a GUID other than 0");
	if (line)
		fail_line(reader, "the node of line %u has the %s GUID %#" PRIx64 " too", line,
			  kind, guid);
}

/* A subnet manager gives up on a GUID that is there twice, but it mends such a LID. */
static void check_addresses(struct reader *reader)
{
	struct json_object *claims = allocated(json_object_new_object());

	for (size_t i = 0; i < reader->topology->count; i++) {
		struct node *node = reader->topology->nodes[i];

		reader->line = node->line;
		claim_guid(reader, claims, "node", node->guid, node);
		for (unsigned int j = first_lid_port(node); j <= last_lid_port(node); j++) {
			if (!j || node->ports[j].peer)
				claim_guid(reader, claims, "port", node->ports[j].guid, node);
			if (claim(claims, "LID", node->ports[j].lid, node))
				node->ports[j].lid = 0;
		}
	}
	json_object_put(claims);
}

static char *read_text(const char *path)
{
	FILE *file = strcmp(path, "-") ? fopen(path, "re") : stdin;
	size_t size;
	char *text;

	if (!file && errno == ENOENT)
		fail("'%s' is neither a file nor fat-tree:LEAVES,SPINES.", path);
	text = read_at_most(file, path, MOST_MIB << 20, &size);
	if (!text)
		fail("%s is larger than %d MiB, which no topology within a fabric's limits needs.",
		     path, MOST_MIB);
	if (strlen(text) != size)
		fail("%s has NUL bytes, as UTF-16 and ibnetdiscover's --cache have. %s", path,
		     "Save the output of ibnetdiscover as UTF-8.");
	return text;
}

/* @path is "-" for the standard input. */
void read_topology(struct topology *topology, const char *path)
{
	struct reader reader = {
		.topology = topology,
		.by_name = allocated(json_object_new_object()),
		.mentions = allocated(calloc(MOST_PORT_LINES, sizeof(*reader.mentions))),
		.base_guid = { [IBV_NODE_CA] = 0x100000, 0x200000, 0x300000 },
	};
	char *text = read_text(path), *line, *end, *next;

	memcpy(reader.next_guid, reader.base_guid, sizeof(reader.next_guid));
	for (line = text; *line; line = next) {
		end = line + strcspn(line, "\r\n");
		next = end + strspn(end, "\r");
		next += *next == '\n';
		*end = '\0';
		reader.line++;
		read_line_of(&reader, line);
	}
	if (!topology->count)
		fail("%s has no node. Save the output of ibnetdiscover, without -l or -p.", path);

	for (size_t i = 0; i < reader.count; i++)
		resolve(&reader, &reader.mentions[i]);
	check_addresses(&reader);
	json_object_put(reader.by_name);
	free(reader.mentions);
	free(text);
}
