// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet cluster up: checks what is asked for, and makes all of it or nothing. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cluster/cluster.h"
#include "lock.h"
#include "modules.h"
#include "netns.h"
#include "topology/topology.h"

/* The default has room for a path MTU of 4096 and the RoCEv2 headers. IPv6 needs the least. */
#define ETHERNET_MTU		"4200"
#define LEAST_ETHERNET_MTU	1280
#define MOST_ETHERNET_MTU	65535

static void refuse_with(const struct args *args, const char *option, const char *reason)
{
	if (setting_of(args, option))
		fail_usage("--%s %s", option, reason);
}

static void read_ethernet(const struct args *args, struct cluster_options *options)
{
	refuse_with(args, "topology", "needs --infiniband");
	refuse_with(args, "routing", "needs --infiniband");
	if (setting_of(args, "wire"))
		refuse_with(args, "kernel",
			    "excludes --wire: packets within one namespace would pass no switch");
	options->mtu = parse_between("--mtu", setting_of(args, "mtu") ?: ETHERNET_MTU,
				     LEAST_ETHERNET_MTU, MOST_ETHERNET_MTU);
}

/* The subnet manager gets an adapter of its own if one is left, so that any host can go down. */
static void read_infiniband(const struct args *args, struct cluster *cluster,
			    struct cluster_options *options)
{
	unsigned int adapters = cluster->hosts * cluster->devices;
	struct topology *topology = options->topology;

	refuse_with(args, "wire", "is for Ethernet: a fabric makes no packets");
	refuse_with(args, "kernel", "is for Ethernet");
	options->routing = setting_of(args, "routing");
	options->mtu = parse_between("--mtu", setting_of(args, "mtu") ?: "4096", 256, 4096);
	if (options->mtu & (options->mtu - 1))
		fail_usage("on InfiniBand --mtu must be 256, 512, 1024, 2048 or 4096");

	choose_topology(topology, setting_of(args, "topology"), adapters + 1);
	if (topology->place_count < adapters)
		fail("the cluster needs %u adapters, and %s has %zu whose first ports are joined.",
		     adapters, topology->source, topology->place_count);
	cluster->manager = topology->place_count > adapters ? SWITCH : 1;
}

static void read_options(const struct args *args, struct cluster *cluster,
			 struct cluster_options *options)
{
	name_cluster(cluster, args);
	cluster->hosts = parse_between("the number of hosts", args->device, 1, RIVET_MAX_HOSTS);
	cluster->devices = parse_between("--devices", setting_of(args, "devices") ?: "1", 1,
					 MAX_HOST_DEVICES);
	if (cluster->hosts * cluster->devices > MAX_CLUSTER_DEVICES)
		fail_usage("a cluster has at most %d devices in all", MAX_CLUSTER_DEVICES);
	cluster->infiniband = setting_of(args, "infiniband");
	cluster->wire = setting_of(args, "wire");
	cluster->kernel = setting_of(args, "kernel");
	if (cluster->infiniband)
		read_infiniband(args, cluster, options);
	else
		read_ethernet(args, options);
	choose_model(args, setting_of(args, "like"), &options->model);
}

static void require_modules(const struct cluster *cluster)
{
	require_module("rivet");
	require_module("ib_uverbs");
	require_module("rdma_ucm");
	if (cluster->infiniband) {
		require_module("ib_umad");
		require_module("ib_ipoib");
	}
	if (cluster->kernel && (!netns_is_initial() || nldev_is_exclusive()))
		fail("--kernel needs the initial network namespace, and RDMA's shared mode.");
}

static unsigned int free_number(void)
{
	bool taken[MAX_CLUSTERS + 1] = {};
	unsigned int number = 0;
	size_t count;
	struct cluster *others = all_clusters(&count);

	while (count--)
		if (others[count].number < MAX_CLUSTERS)
			taken[others[count].number] = true;
	free(others);
	while (taken[number])
		number++;
	if (number == MAX_CLUSTERS)
		fail("a machine has at most %d clusters.", MAX_CLUSTERS);
	return number;
}

static void claim_folder(struct cluster *cluster)
{
	struct label folder = cluster_file(cluster, "");

	if (!access(folder.text, F_OK))
		fail("there is a cluster '%s' already. %s", cluster->name,
		     "Remove it with 'rivet cluster down', or give this one a --name.");
	check_host_names(cluster);
	cluster->number = free_number();
	cluster->made_netns_folder = access(NETNS_FOLDER, F_OK);
	while (!cluster->id)
		if (getrandom(&cluster->id, sizeof(cluster->id), 0) < 0)
			fail("cannot get a random number: %m");

	umask(022);
	if ((mkdir(CLUSTERS_FOLDER, 0755) && errno != EEXIST) || mkdir(folder.text, 0755))
		fail("cannot make %s: %m", folder.text);
}

static __noreturn void build(struct cluster *cluster, const struct cluster_options *options,
			     pid_t parent)
{
	/* Nothing may go on being made once `rivet cluster down` could have the lock. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(EXIT_FAILURE);

	store_cluster(cluster);
	make_hosts(cluster);
	if (cluster->infiniband)
		make_infiniband(cluster, options);
	else
		make_ethernet(cluster, options);
	cluster->ready = true;
	store_cluster(cluster);
	_exit(EXIT_SUCCESS);
}

/* As under nohup. A signal that is blocked would arrive all the same. */
static bool is_ignored(int number)
{
	struct sigaction action;

	return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
}

/*
 * A child does the work, so that this process can undo it after any failure, or when it is told
 * to stop. Returns whether the cluster is up.
 */
static bool build_or_undo(struct cluster *cluster, const struct cluster_options *options)
{
	static const int awaited[] = { SIGCHLD, SIGHUP, SIGINT, SIGTERM };
	pid_t parent = getpid(), child;
	sigset_t signals, before;
	int status = -1;

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(awaited); i++)
		if (!is_ignored(awaited[i]))
			sigaddset(&signals, awaited[i]);
	sigprocmask(SIG_BLOCK, &signals, &before);
	claim_folder(cluster);

	fflush(NULL);
	child = fork();
	if (!child)
		build(cluster, options, parent);
	if (child < 0)
		remark("cannot make a process: %m");
	while (child > 0 && !waitpid(child, &status, WNOHANG)) {
		int number = sigwaitinfo(&signals, NULL);

		if (number > 0 && number != SIGCHLD) {
			remark("interrupted; removing what has been made.");
			kill(child, SIGKILL);
		}
	}
	if (status)
		remove_cluster(cluster);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return !status;
}

static int run_up(const struct args *args)
{
	struct topology topology = {};
	struct cluster_options options = { .topology = &topology };
	struct cluster cluster;
	bool up;

	read_options(args, &cluster, &options);
	lock_out_other_runs();
	require_modules(&cluster);
	if (cluster.infiniband)
		require_ipoib_memory(&cluster);
	up = build_or_undo(&cluster, &options);
	free_topology(&topology);
	if (!up)
		return EXIT_FAILURE;
	list_hosts(args, &cluster, 1);
	return 0;
}

const struct command cluster_up_command = {
	.name = "cluster up",
	.summary = "make several hosts, each with a device",
	.help = "N [--name NAME] [--devices N] [--mtu BYTES] [--like MODEL]\n"
		"                        [--limit NAME=VALUE]... [--wire | --kernel] [--json]\n"
		"       rivet cluster up N --infiniband [--topology T] [--routing ENGINE] ...\n\n"
		"Makes host1 to hostN, up to 64. Each is a network namespace with an address, a\n"
		"name and a device. 'rivet cluster exec' runs programs there. Needs root.\n\n"
		"  --name NAME       tells several clusters apart; every command takes it\n"
		"  --devices N       adapters on each host, up to 8\n"
		"  --mtu BYTES       of the netdevs (4200), or of the InfiniBand ports (4096)\n"
		"  --like, --limit   as for 'rivet up'\n"
		"  --wire            send real RoCEv2 packets, in place of the direct path\n"
		"  --kernel          give each host an address outside too, for kernel\n"
		"                    consumers such as NVMe-oF that know no namespaces\n"
		"  --infiniband      InfiniBand adapters with IPoIB, and a running OpenSM\n"
		"  --topology T      fat-tree:LEAVES,SPINES, or a file with the output of\n"
		"                    ibnetdiscover or an ibsim net; by default one switch\n"
		"  --routing ENGINE  OpenSM's, such as minhop, updn or ftree\n\n"
		"Examples:\n"
		"  rivet cluster up 4\n"
		"  rivet cluster up 8 --infiniband --topology fat-tree:4,2 --name tree\n",
	.options = "name= devices= mtu= like= limit= wire kernel infiniband topology= routing= ",
	.least_words = 1,
	.most_words = 1,
	.run = run_up,
	.needs = "the number of hosts",
};
