// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet fault add, list, del and clear: manages a device's fault injection rules. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>

#include "netlink.h"
#include "text.h"
#include "units.h"

#define STATUS_PREFIX	"IBV_WC_"
#define MAX_WORD	32
#define MAX_PROCESS	15

static const struct name action_names[] = {
	{ RIVET_FAULT_FAIL, "fail" }, { RIVET_FAULT_ERROR, "error" }, { RIVET_FAULT_DROP, "drop" },
	{ RIVET_FAULT_DELAY, "delay" }, { RIVET_FAULT_RNR, "rnr" },
	{ RIVET_FAULT_CORRUPT, "corrupt" }, { RIVET_FAULT_RATE, "rate" },
	{ RIVET_FAULT_STRICT, "strict" }, {}
};

static const struct field rule_fields[] = {
	{ RIVET_FAULT_A_ID, "id" },
	{ RIVET_FAULT_A_ACTION, "action", FIELD_NAMED, action_names },
	{ RIVET_FAULT_A_VERB, "verb", FIELD_TEXT },
	{ RIVET_FAULT_A_ERRNO, "errno", FIELD_ERRNO },
	{ RIVET_FAULT_A_STATUS, "status", FIELD_NAMED, status_names },
	{ RIVET_FAULT_A_TIME_NS, "time_ns" },
	{ RIVET_FAULT_A_LIMIT, "limit_bits_per_s" },
	{ RIVET_FAULT_A_QPN, "qp_num" },
	{ RIVET_FAULT_A_PID, "pid" },
	{ RIVET_FAULT_A_OPCODE, "opcode", FIELD_TEXT },
	{ RIVET_FAULT_A_PEER, "peer", FIELD_GID },
	{ RIVET_FAULT_A_AFTER, "after" },
	{ RIVET_FAULT_A_TIMES, "times" },
	{ RIVET_FAULT_A_PROBABILITY, "probability_ppb" },
	{ RIVET_FAULT_A_SEED, "seed" },
	{ RIVET_FAULT_A_MATCHES, "matches" },
	{ RIVET_FAULT_A_HITS, "hits" },
	{ RIVET_FAULT_A_DURATION_NS, "duration_ns" },
	{ RIVET_FAULT_A_PROCESS, "process", FIELD_TEXT },
	{ RIVET_FAULT_A_CM_PORT, "cm_port" },
	{ RIVET_FAULT_A_WATCHED, "run", FIELD_FLAG },
	{}
};

#define BIT(n)		(1U << (n))
#define FOR(action)	BIT(RIVET_FAULT_##action)
#define ALL		(~0U)

enum kind { WORD, NAME, ERRNO, STATUS, QUANTITY, ADDRESS, NUMBER32, NUMBER64 };

/*
 * The options of `rivet fault add`. @taken_by and @needed_by have a bit for each action
 * that allows or requires the option. The kernel makes the same checks, but its messages
 * cannot name a command-line option.
 */
static const struct rule_option {
	const char *name;
	uint16_t type;
	enum kind kind;
	unsigned int taken_by, needed_by;
	const struct quantity *quantity;
	uint64_t least, most;		/* the range of a NUMBER32 or NUMBER64 */
} options[] = {
	{ "--errno", RIVET_FAULT_A_ERRNO, ERRNO, FOR(FAIL) },
	{ "--status", RIVET_FAULT_A_STATUS, STATUS, FOR(ERROR), FOR(ERROR) },
	{ "--time", RIVET_FAULT_A_TIME_NS, QUANTITY, FOR(DELAY) | FOR(STRICT), FOR(DELAY),
	  &time_quantity },
	{ "--limit", RIVET_FAULT_A_LIMIT, QUANTITY, FOR(RATE), FOR(RATE), &rate_quantity },
	{ "--qpn", RIVET_FAULT_A_QPN, NUMBER32, ALL, .least = 1, .most = MAX_QPN },
	{ "--pid", RIVET_FAULT_A_PID, NUMBER32, ALL, .least = 1, .most = INT32_MAX },
	{ "--process", RIVET_FAULT_A_PROCESS, NAME, ALL },
	{ "--port", RIVET_FAULT_A_CM_PORT, NUMBER32, ALL, .least = 1, .most = UINT16_MAX },
	{ "--opcode", RIVET_FAULT_A_OPCODE, WORD, ~FOR(FAIL) },
	{ "--peer", RIVET_FAULT_A_PEER, ADDRESS, ~FOR(FAIL) },
	{ "--after", RIVET_FAULT_A_AFTER, NUMBER64, ALL, .most = UINT64_MAX },
	{ "--times", RIVET_FAULT_A_TIMES, NUMBER64, ALL, .least = 1, .most = UINT64_MAX },
	{ "--duration", RIVET_FAULT_A_DURATION_NS, QUANTITY, ALL, 0, &time_quantity },
	{ "--probability", RIVET_FAULT_A_PROBABILITY, QUANTITY, ALL, 0, &probability_quantity },
	{ "--seed", RIVET_FAULT_A_SEED, NUMBER64, ALL, .most = UINT64_MAX },
	{}
};

static uint32_t parse_errno(const char *text)
{
	if (isdigit((unsigned char)*text))
		return parse_between("--errno", text, 1, EHWPOISON);
	for (int number = 1; number <= EHWPOISON; number++)
		if (!strcasecmp(strerrorname_np(number) ?: "?", text))
			return number;
	fail_usage("--errno must be like ENOMEM or 12, not '%s'", text);
}

static uint32_t parse_status(const char *text)
{
	for (const struct name *status = status_names; status->text; status++)
		if (!strcasecmp(status->text, text) ||
		    !strcasecmp(status->text + strlen(STATUS_PREFIX), text))
			return status->number;
	fail_usage("'%s' is no status that a request can fail with", text);
}

static void put_word(struct nlmsghdr *request, uint16_t type, const char *word)
{
	if (strlen(word) > MAX_WORD)
		fail_usage("'%s' is too long for a verb or an opcode", word);
	mnl_attr_put_strz(request, type, word);
}

/* The kernel names a process by the first bytes of its file's name, without the folder. */
static void put_process(struct nlmsghdr *request, uint16_t type, const char *path)
{
	char *name = allocated(strndup(basename(path), MAX_PROCESS));

	if (!*name)
		fail_usage("--process needs the name of a program");
	mnl_attr_put_strz(request, type, name);
	free(name);
}

static void put_quantity(struct nlmsghdr *request, const struct rule_option *option,
			 const char *text)
{
	uint64_t quantity = parse_quantity(option->name, text, option->quantity);

	if (option->type != RIVET_FAULT_A_PROBABILITY)
		mnl_attr_put_u64(request, option->type, quantity);
	else
		mnl_attr_put_u32(request, option->type, quantity);
}

static void put_option(struct nlmsghdr *request, const struct rule_option *option, const char *text)
{
	struct in6_addr gid;

	switch (option->kind) {
	case WORD:
		put_word(request, option->type, text);
		break;
	case NAME:
		put_process(request, option->type, text);
		break;
	case ERRNO:
		mnl_attr_put_u32(request, option->type, parse_errno(text));
		break;
	case STATUS:
		mnl_attr_put_u32(request, option->type, parse_status(text));
		break;
	case QUANTITY:
		put_quantity(request, option, text);
		break;
	case ADDRESS:
		parse_gid(text, &gid);
		mnl_attr_put(request, option->type, sizeof(gid), &gid);
		break;
	case NUMBER32:
		mnl_attr_put_u32(request, option->type,
				 parse_between(option->name, text, option->least, option->most));
		break;
	default:
		mnl_attr_put_u64(request, option->type,
				 parse_between(option->name, text, option->least, option->most));
	}
}

static void put_rule(struct nlmsghdr *request, const struct args *args)
{
	const struct name *action = find_name(action_names, args->operand);

	if (!action)
		fail_usage("the action is %s, not '%s'",
			   "fail, error, drop, delay, rnr, corrupt, rate or strict",
			   args->operand ?: "");
	if (action->number == RIVET_FAULT_FAIL ? !args->value : !!args->value)
		fail_usage("'fail' is followed by a verb, and no other action is");

	mnl_attr_put_u32(request, RIVET_FAULT_A_ACTION, action->number);
	if (args->value)
		put_word(request, RIVET_FAULT_A_VERB, args->value);
	for (const struct rule_option *option = options; option->name; option++) {
		const char *text = setting_of(args, option->name + 2);

		if (text && !(option->taken_by & BIT(action->number)))
			fail_usage("'%s' takes no %s", action->text, option->name);
		if (!text && (option->needed_by & BIT(action->number)))
			fail_usage("'%s' needs %s", action->text, option->name);
		if (text)
			put_option(request, option, text);
	}
}

/* Returns the new rule's number. */
static uint64_t add_rule(const struct args *args, bool watched)
{
	static const struct name advice[] = {
		{ ENOSPC, "Make room with 'rivet fault del' or 'rivet fault clear'" },
		{ EINVAL, "See 'rivet fault add --help'" }, {}
	};
	struct nlmsghdr *request = family_request(RIVET_NL_CMD_CHANGE, RIVET_NL_FAULTS,
						  RIVET_FAULT_OP_ADD, args->device);
	struct nlattr *data = mnl_attr_nest_start(request, RIVET_NL_A_DATA);

	put_rule(request, args);
	if (watched)
		mnl_attr_put(request, RIVET_FAULT_A_WATCHED, 0, NULL);
	mnl_attr_nest_end(request, data);
	return family_change(request, args->device, advice);
}

/* Adds @rule, in the words of `rivet fault add`, for the programs that this process watches. */
void add_watched_rule(const char *device, const char *rule)
{
	char *text = textf("%s", rule), *rest = text, **words, **next;
	struct args args = {};

	words = allocated(calloc(strlen(text) + 2, sizeof(*words)));
	words[0] = (char *)device;
	for (next = words + 1; (*next = strtok_r(rest, " \t\r\n", &rest));)
		next++;
	parse_words(&fault_add_command, words, &args);
	add_rule(&args, true);
	free_words(&args);
	free(words);
	free(text);
}

static int run_add(const struct args *args)
{
	struct json_object *made = allocated(json_object_new_object());

	set_text(made, "device", args->device);
	set_number(made, "id", add_rule(args, false));
	if (args->json)
		print_json(args, made);
	else
		printf("%" PRIu64 "\n", number_at(made, "id"));
	json_object_put(made);
	return 0;
}

static void write_option(FILE *out, const struct rule_option *option, struct json_object *rule)
{
	const char *key = rule_fields[option->type - RIVET_FAULT_A_ID].key;
	char *text;

	if (!value_at(rule, key))
		return;

	if (option->kind == QUANTITY)
		text = quantity_text(number_at(rule, key), option->quantity);
	else
		text = textf("%s", json_object_get_string(value_at(rule, key)));
	fprintf(out, " %s %s", option->name, text);
	free(text);
}

/*
 * Adds the key "rule", which spells the rule as arguments of `rivet fault add`. If the
 * rule always hits, the probability is left out, and so is the seed unless the action is
 * "corrupt", which also uses it.
 */
static void describe(struct json_object *rule)
{
	bool certain = number_at(rule, "probability_ppb") == RIVET_FAULT_CERTAIN;
	size_t size;
	char *text;
	FILE *out = allocated(open_memstream(&text, &size));

	fputs(text_at(rule, "action"), out);
	if (value_at(rule, "verb"))
		fprintf(out, " %s", text_at(rule, "verb"));
	for (const struct rule_option *option = options; option->name; option++)
		if (!certain || (option->type != RIVET_FAULT_A_PROBABILITY &&
				 option->type != RIVET_FAULT_A_SEED) ||
		    (option->type == RIVET_FAULT_A_SEED && text_is(rule, "action", "corrupt")))
			write_option(out, option, rule);
	fclose(out);
	set_text(rule, "rule", allocated(text));
	free(text);
}

static struct json_object *dump_rules(const char *device)
{
	struct json_object *rule, *rules = family_dump(RIVET_NL_FAULTS, RIVET_FAULT_OP_LIST, device,
						       rule_fields);

	for_each_row(rule, rules)
		describe(rule);
	return rules;
}

static int run_list(const struct args *args)
{
	static const struct column columns[] = {
		{ "DEVICE", "device" }, { "ID", "id", true }, { "MATCHES", "matches", true },
		{ "HITS", "hits", true }, { "RULE", "rule" }, {}
	};

	print_listing(args, dump_rules(args->device), columns);
	return 0;
}

static int run_del(const struct args *args)
{
	static const struct name advice[] = { { ENOENT, "'rivet fault list' shows them" }, {} };
	struct nlmsghdr *request;
	struct nlattr *data;
	uint32_t id;

	if (!args->operand)
		fail_usage("'fault del' needs the rule's number after the device");
	id = parse_between("the rule", args->operand, 1, UINT32_MAX);

	request = family_request(RIVET_NL_CMD_CHANGE, RIVET_NL_FAULTS, RIVET_FAULT_OP_DELETE,
				 args->device);
	data = mnl_attr_nest_start(request, RIVET_NL_A_DATA);
	mnl_attr_put_u32(request, RIVET_FAULT_A_ID, id);
	mnl_attr_nest_end(request, data);
	family_change(request, args->device, advice);
	return 0;
}

static int run_clear(const struct args *args)
{
	struct json_object *devices = dump_devices(args->device), *device;

	for_each_row(device, devices) {
		const char *name = args->device ?: text_at(device, "device");

		family_change(family_request(RIVET_NL_CMD_CHANGE, RIVET_NL_FAULTS,
					     RIVET_FAULT_OP_CLEAR, name), name, NULL);
	}
	json_object_put(devices);
	return 0;
}

const struct command fault_add_command = {
	.name = "fault add",
	.summary = "make a device fail on demand",
	.help = "DEV ACTION [OPTIONS]\n\n"
		"Adds a rule, and prints its number. Needs root.\n\n"
		"Actions:\n"
		"  fail VERB [--errno E]   the verb fails, by default with ENOMEM\n"
		"  error --status S        a request fails, and with it its QP\n"
		"  drop                    a segment is lost\n"
		"  delay --time T          a segment is held back: 200us, 10ms, 1.5s\n"
		"  rnr                     a message finds the receiver not ready\n"
		"  corrupt                 a byte of a message changes undetected\n"
		"  rate --limit R          a slow link: 100mbit, 1gbit, 10MB/s, 10MiB/s\n"
		"  strict [--time T]       requests start T late, by default 10ms; unfenced\n"
		"                          ones overtake reads; sends complete after their\n"
		"                          replies; the peer's read depth is enforced; bytes\n"
		"                          land out of order in relaxed-ordering regions\n\n"
		"What is hit; by default all requests of the device's QPs:\n"
		"  --qpn N --pid PID       those of one QP, or of one process\n"
		"  --process NAME          those of processes with this name\n"
		"  --port N                those of connections to this rdma_cm port\n"
		"  --opcode OP             those of one kind\n"
		"  --peer ADDRESS          those for one peer\n"
		"  --after N --times N     not the first N that match, and at most N\n"
		"  --duration T            only for so long from now\n"
		"  --probability P         each with this chance: 0.05 or 5%\n"
		"  --seed S                the same seed gives the same faults\n\n"
		"VERB: open_device alloc_pd reg_mr rereg_mr advise_mr alloc_mw alloc_dm\n"
		"   create_ah create_cq resize_cq create_srq modify_srq query_srq open_xrcd\n"
		"   create_qp modify_qp query_qp attach_mcast post_send post_recv\n"
		"   post_srq_recv connect (with ECONNREFUSED or ETIMEDOUT)\n"
		"S: rem_access_err rem_inv_req_err rem_op_err retry_exc_err rnr_retry_exc_err\n"
		"   bad_resp_err resp_timeout_err loc_len_err loc_prot_err loc_qp_op_err\n"
		"   mw_bind_err wr_flush_err fatal_err general_err\n"
		"OP: send send_imm send_inv write write_imm read compare_swap fetch_add\n"
		"   atomic_write flush bind_mw local_inv reg_mr; for error and rnr also recv\n\n"
		"Examples:\n"
		"  rivet fault add rivet0 error --status retry_exc_err --after 1000 --times 1\n"
		"  rivet fault add rivet0 fail reg_mr --errno ENOMEM --pid 4711\n"
		"  rivet fault add rivet0 drop --probability 1% --seed 7\n",
	.options =
		"errno= status= time= limit= qpn= pid= process= port= opcode= peer= after= times= duration= probability= seed= ",
	.least_words = 1,
	.most_words = 3,
	.run = run_add,
};

const struct command fault_list_command = {
	.name = "fault list",
	.summary = "the rules, and how often each has hit",
	.help = "[DEV] [--json]\n\n"
		"Lists the rules in the order in which they are asked. Needs root.\n\n"
		"Examples:\n"
		"  rivet fault list\n",
	.options = "",
	.most_words = 1,
	.run = run_list,
};

const struct command fault_del_command = {
	.name = "fault del",
	.summary = "remove a rule",
	.help = "DEV ID\n\n"
		"Removes a rule, and lets go what it holds back. Needs root.\n\n"
		"Examples:\n"
		"  rivet fault del rivet0 1\n",
	.options = "",
	.least_words = 1,
	.most_words = 2,
	.run = run_del,
};

const struct command fault_clear_command = {
	.name = "fault clear",
	.summary = "remove all rules",
	.help = "[DEV]\n\n"
		"Removes the rules of one device, or of all. Needs root.\n\n"
		"Examples:\n"
		"  rivet fault clear rivet0\n",
	.options = "",
	.most_words = 1,
	.run = run_clear,
};
