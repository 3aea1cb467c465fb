// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet doctor: checks everything that an RDMA program needs, with the caller's privileges. */
#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "binary.h"
#include "doctor.h"
#include "netlink.h"
#include "ports.h"
#include "sysfs.h"
#include "text.h"

#define MIB		(1024 * 1024)
#define CM_NODE		"/dev/infiniband/rdma_cm"

struct json_object *note(struct visit *v, const char *check, const char *status, const char *fix,
			 const char *format, ...)
{
	struct json_object *row = new_row(v->checks);
	va_list values;
	char *detail;

	va_start(values, format);
	detail = vtextf(format, values);
	va_end(values);

	set_text(row, "check", check);
	set_text(row, "device", v->device);
	set_text(row, "status", status);
	set_text(row, "detail", detail);
	set_text(row, "fix", fix);
	free(detail);
	return row;
}

void note_finding(struct visit *v, const char *check, const char *status, struct finding finding)
{
	note(v, check, status, finding.fix, "%s", finding.cause);
	free(finding.cause);
	free(finding.fix);
}

/* Returns advice for a device node that access() has just refused, going by errno. */
static const char *node_fix(void)
{
	return errno == ENOENT ? "start udev, or pass the device into the container" :
				 "make it mode 0666, as rdma-core's udev rules do";
}

static bool check_module(struct visit *v)
{
	bool loaded = module_is_loaded("rivet");

	if (loaded)
		note(v, "module", "ok", NULL, "rivet is loaded");
	else
		note_finding(v, "module", "fail", explain_absence("rivet"));
	return loaded;
}

static bool check_uverbs(struct visit *v)
{
	bool loaded = !access("/sys/class/infiniband_verbs", F_OK);

	if (loaded)
		note(v, "uverbs", "ok", NULL, "ib_uverbs is loaded");
	else
		note_finding(v, "uverbs", "fail", explain_absence("ib_uverbs"));
	return loaded;
}

static void check_rdma_cm(struct visit *v)
{
	if (access("/sys/class/misc/rdma_cm", F_OK))
		note_finding(v, "rdma_cm", "warn", explain_absence("rdma_ucm"));
	else if (access(CM_NODE, R_OK | W_OK))
		note(v, "rdma_cm", "warn", node_fix(), "%s: %s, so rdma_cm programs will fail",
		     CM_NODE, strerror(errno));
	else
		note(v, "rdma_cm", "ok", NULL, "%s is open to you", CM_NODE);
}

static bool may_lock_any_memory(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3];

	/*
	 * CAP_IPC_LOCK lifts the memory-lock limit only in the initial user namespace. That
	 * namespace is recognized by its uid_map, which covers all 4294967295 user IDs.
	 */
	return !syscall(SYS_capget, &header, caps) &&
	       (caps[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) &&
	       (access("/proc/self/uid_map", F_OK) ||
		strstr(read_line("/proc/self/uid_map"), " 4294967295"));
}

static void check_memlock(struct visit *v)
{
	struct rlimit limit;

	if (may_lock_any_memory() || getrlimit(RLIMIT_MEMLOCK, &limit) ||
	    limit.rlim_cur == RLIM_INFINITY) {
		note(v, "memlock", "ok", NULL, "no memory-lock limit applies");
		return;
	}
	note(v, "memlock", limit.rlim_cur < MIB ? "fail" : "warn",
	     "raise 'ulimit -l': memlock in limits.conf, or --ulimit memlock=-1 for a container",
	     "the memory-lock limit is %" PRIu64 " KiB; beyond that ibv_reg_mr fails with ENOMEM",
	     (uint64_t)limit.rlim_cur / 1024);
}

static bool check_access(struct visit *v, const char *node)
{
	char *path = textf("/dev/infiniband/%s", node);
	bool open = !access(path, R_OK | W_OK);

	if (open)
		note(v, "permissions", "ok", NULL, "%s is open to you", path);
	else
		note(v, "permissions", "fail", node_fix(), "%s: %s", path, strerror(errno));
	free(path);
	return open;
}

static void check_abi(struct visit *v, const char *node)
{
	unsigned long module = strtoul(read_line("/sys/class/infiniband_verbs/%s/abi_version",
						 node), NULL, 10);
	unsigned int provider = v->provider.abi_version;

	if (provider)
		note(v, "abi", provider <= module ? "ok" : "fail",
		     provider <= module ? NULL :
					  "install the module of the provider's release, and load it",
		     "the module has ABI version %lu, and the provider %u", module, provider);
	else
		note(v, "abi", "warn", "see the provider's check",
		     "the module has ABI version %lu, and the provider's is not known", module);
}

static void check_open(struct visit *v)
{
	struct ibv_device *device = device_named(v->library.devices, v->device);
	int err = device ? try_device(&v->library, device) : 0;

	if (!device)
		note(v, "open", "fail", v->for_program ? "see the provider's check" : INSTALL_FIX,
		     "libibverbs has no provider for the device");
	else if (err)
		note(v, "open", "fail", "look at 'dmesg', and at any device cgroup's rules",
		     "ibv_open_device: %s", strerror(err));
	else
		note(v, "open", "ok", NULL, "libibverbs opens the device");
}

static void check_roce_port(struct visit *v, struct json_object *port)
{
	char *plug = textf("run 'rivet event %s port-up'", v->device);

	if (port_is_active(v->device))
		note(v, "port", "ok", NULL, "the port is active");
	else if (number_at(port, "unplugged"))
		note(v, "port", "fail", plug, "the port was taken down on demand");
	else
		note(v, "port", "fail", "bring its netdev up: 'rdma link' names it",
		     "the port is down");
	free(plug);
}

static void check_fabric_port(struct visit *v, struct json_object *adapter)
{
	char *plug = textf("run 'rivet fabric link %s up'", v->device);
	char *start = textf("run 'opensm --daemon --guid %s'", text_at(adapter, "guid"));
	const char *fabric = text_at(adapter, "fabric"), *state = text_at(adapter, "state");
	bool managed = number_at(adapter, "managed");

	if (text_is(adapter, "link", "down"))
		note(v, "port", "fail", plug, "its cable was pulled on demand");
	else if (text_is(adapter, "link", "disabled"))
		note(v, "port", "fail", "enable it with 'ibportstate'",
		     "its port, or port %" PRIu64 " of the switch, is disabled",
		     number_at(adapter, "switch_port"));
	else if (text_is(adapter, "state", "ACTIVE") && managed)
		note(v, "port", "ok", NULL, "the port is active, with LID %" PRIu64,
		     number_at(adapter, "lid"));
	else if (managed)
		note(v, "port", "fail", "wait for its next sweep, or look at its log",
		     "the port is in %s: the subnet manager has not brought it up", state);
	else if (text_is(adapter, "state", "ACTIVE"))
		note(v, "port", "warn", start,
		     "the subnet manager of the fabric '%s' has gone, so path queries fail",
		     fabric);
	else
		note(v, "port", "fail", start,
		     "the port stays in %s: no subnet manager runs on the fabric '%s'", state,
		     fabric);
	if (!module_is_loaded("ib_umad"))
		note_finding(v, "umad", "warn", explain_absence("ib_umad"));
	free(start);
	free(plug);
}

/* Checks the port's state and its fault rules. Returns true for RoCE, false for InfiniBand. */
static bool check_port(struct visit *v)
{
	struct json_object *rows = dump_devices(v->device);
	struct json_object *adapters = family_is_built_with(RIVET_NL_FABRICS) ?
				       dump_adapters(v->device) :
				       allocated(json_object_new_array());
	struct json_object *port = json_object_array_get_idx(rows, 0);
	bool roce = !json_object_array_length(adapters);
	uint64_t rules = number_at(port, "faults");

	if (roce)
		check_roce_port(v, port);
	else
		check_fabric_port(v, json_object_array_get_idx(adapters, 0));
	if (rules)
		note(v, "faults", "warn", "run 'rivet fault clear', unless they are meant",
		     "%" PRIu64 " %s faults", rules, rules == 1 ? "rule injects" : "rules inject");
	json_object_put(adapters);
	json_object_put(rows);
	return roce;
}

static void check_gid(struct visit *v)
{
	const char *fix = "give its netdev an address with 'ip address add'";
	struct gid_choice choice = choose_gid(v->device, NULL);
	bool routable = choice.rank > GID_LINK_LOCAL;
	struct json_object *row, *address;

	if (!choice.rank) {
		note(v, "gid", "fail", fix, "the port has no GID in this network namespace");
		return;
	}

	address = gid_value(&choice.gid);
	row = note(v, "gid", routable ? "ok" : "warn", routable ? NULL : fix,
		   "use GID index %d, which is %s", choice.index, json_object_get_string(address));
	set_number(row, "gid_index", choice.index);
	json_object_object_add(row, "address", address);
}

static void check_device(struct visit *v)
{
	char *node = find_node(v->device);

	if (node) {
		if (v->library.handle)
			check_abi(v, node);
		if (check_access(v, node) && v->library.handle)
			check_open(v);
	} else if (v->has_uverbs) {
		note(v, "permissions", "fail", "look at 'dmesg'",
		     "ib_uverbs has made no node for the device");
	}
	if (check_port(v))
		check_gid(v);
	free(node);
}

/*
 * rivet binds UDP port 4791 in exactly those network namespaces in which it has a GID.
 * The dump names a device's netdev only in such a namespace, so a netdev shows that the
 * port is rivet's.
 */
static void check_udp_port(struct visit *v)
{
	struct json_object *devices = dump_devices(NULL), *device;
	bool rxe = module_is_loaded("rdma_rxe"), ours = false;

	for_each_row(device, devices)
		ours |= !!value_at(device, "netdev");
	json_object_put(devices);

	if (ours)
		note(v, "udp_port", "ok", NULL, "rivet has UDP port %d", ROCE_PORT);
	else if (!udp_port_is_taken(ROCE_PORT))
		note(v, "udp_port", "ok", NULL, "UDP port %d is free", ROCE_PORT);
	else
		note(v, "udp_port", "fail",
		     rxe ? "run 'modprobe -r rdma_rxe', or use rivet in another network namespace" :
			   "stop the program that 'ss -ulpn' names",
		     "UDP port %d is taken%s, so 'rdma link add' fails with EADDRINUSE", ROCE_PORT,
		     rxe ? " and rdma_rxe is loaded" : "");
}

static void check_devices(struct visit *v, const char *only)
{
	struct json_object *ports = dump_ports(only), *port;

	if (!json_object_array_length(ports))
		note(v, "device", "fail", "run 'rivet up', or 'rdma link add'",
		     "there is no rivet device");
	for_each_row(port, ports) {
		v->device = text_at(port, "device");
		if (is_elsewhere(v->device))
			note(v, "device", "ok", NULL,
			     "it is in a cluster: run 'rivet cluster exec HOST -- rivet doctor'");
		else
			check_device(v);
	}
	v->device = NULL;
	json_object_put(ports);
}

static void print_fix(struct json_object *check)
{
	printf("To fix %s: ", text_at(check, "check"));
	print_text(stdout, text_at(check, "fix"));
	if (value_at(check, "command")) {
		fputs(":\n    ", stdout);
		print_text(stdout, text_at(check, "command"));
		putchar('\n');
	} else {
		puts(".");
	}
}

/* A word that is not a device's name may be a program's. Returns its path, or NULL. */
static char *program_named(const char *word)
{
	char *device = word ? textf("/sys/class/infiniband/%s", word) : NULL, *program = NULL;

	if (word && (strchr(word, '/') || access(device, F_OK)))
		program = find_program(word);
	if (word && strchr(word, '/') && !program)
		fail("there is no program %s.", word);
	free(device);
	return program;
}

static int run(const struct args *args)
{
	static const struct column columns[] = {
		{ "STATUS", "status" }, { "CHECK", "check" }, { "DEVICE", "device" },
		{ "FINDING", "detail" }, {}
	};
	struct visit v = { .checks = allocated(json_object_new_array()) };
	char *program = program_named(args->device);
	bool loaded = check_module(&v), failed = false;
	struct json_object *check;

	v.has_uverbs = check_uverbs(&v);
	check_rdma_cm(&v);
	if (program)
		check_program(&v, program);
	else
		check_own_library(&v);
	check_memlock(&v);
	if (loaded) {
		check_udp_port(&v);
		check_devices(&v, program ? NULL : args->device);
	}

	print_listing(args, json_object_get(v.checks), columns);
	for_each_row(check, v.checks) {
		failed |= text_is(check, "status", "fail");
		if (!args->json && value_at(check, "fix"))
			print_fix(check);
	}
	json_object_put(v.checks);
	free(v.provider.path);
	release_verbs(&v.library);
	free(program);
	return failed;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "check the set-up, and say which GID index to use",
	.help = "[DEV | PROGRAM] [--json]\n\n"
		"Checks the modules, the provider, their ABI versions, device permissions, the\n"
		"memory-lock limit, UDP port 4791 and each port's addresses or subnet manager.\n"
		"Run it as the user whose program fails. It exits with 1 if a check fails.\n\n"
		"With a PROGRAM it checks the libibverbs that this program would load, and if\n"
		"that lacks the provider, prints the command that builds one.\n\n"
		"Examples:\n"
		"  rivet doctor\n"
		"  rivet doctor ./my-program\n"
		"  rivet doctor rivet0 --json\n",
	.options = "",
	.most_words = 1,
	.run = run,
};
