// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A cluster's subnet manager. OpenSM holds a lock on a file in the cluster's folder, so that its
 * process can be found, and no other can be mistaken for it.
 */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "cluster/cluster.h"
#include "sysfs.h"
#include "text.h"
#include "topology/topology.h"

#define SWEEP_SECONDS	600
#define END_SECONDS	60
#define PAUSE_US	10000
#define MOST_LOG_BYTES	(16 << 20)
/* UMAD_MAX_PORTS: libibumad looks for an adapter only among the first so many umad nodes. */
#define MAX_UMAD_NODES	64

static int create(const struct cluster *cluster, const char *name, int flags)
{
	struct label path = cluster_file(cluster, name);
	int file = open(path.text, O_WRONLY | O_CREAT | flags, 0644);

	if (file < 0)
		fail("cannot make %s: %m", path.text);
	return file;
}

/* The machine's own configuration is meant for its own fabric, so none of it is read. */
static void configure(const struct cluster *cluster, const struct cluster_options *options)
{
	static const char *const unused[] = {
		"qos_policy_file", "prefix_routes_file", "torus_config", "per_module_logging_file",
	};
	int partitions = create(cluster, "partitions.conf", O_CLOEXEC);
	int file = create(cluster, "opensm.conf", O_CLOEXEC);

	dprintf(partitions, "Default=0x7fff, ipoib, mtu=%d : ALL=full;\n",
		IBV_MTU_256 + ffs(options->mtu / 256) - 1);
	dprintf(file, "partition_config_file %s\n", cluster_file(cluster, "partitions.conf").text);
	dprintf(file, "dump_files_dir %s\n", cluster_file(cluster, "").text);
	dprintf(file, "log_file %s\n", cluster_file(cluster, "opensm.log").text);
	dprintf(file, "log_max_size %d\nforce_log_flush TRUE\n", (MOST_LOG_BYTES >> 20) / 2);
	for (size_t i = 0; i < ARRAY_SIZE(unused); i++)
		dprintf(file, "%s /dev/null\n", unused[i]);
	if (close(partitions) | close(file))
		fail("cannot write OpenSM's configuration: %m");
}

/* OpenSM's own copies of the mounts would keep a host alive after `ip netns delete`. */
static void let_go_of_hosts(void)
{
	glob_t mounts = {};

	glob(CLUSTERS_FOLDER "/*/*.net", 0, NULL, &mounts);
	for (size_t i = 0; i < mounts.gl_pathc; i++)
		umount2(mounts.gl_pathv[i], MNT_DETACH);
	globfree(&mounts);
}

/* It sees only its own host's adapters, and takes the first. */
static __noreturn void become_opensm(const struct cluster *cluster, const char *routing)
{
	struct label config = cluster_file(cluster, "opensm.conf");
	const char *const argv[] = {
		access("/usr/sbin/opensm", X_OK) ? "opensm" : "/usr/sbin/opensm",
		"--config", config.text, routing ? "--routing_engine" : NULL, routing, NULL,
	};
	struct flock lock = { .l_type = F_WRLCK };
	int output = create(cluster, "opensm.log", O_APPEND);
	sigset_t none;

	if (fcntl(create(cluster, "opensm.lock", 0), F_SETLK, &lock))
		fail("cannot lock OpenSM's file: %m");
	move_into_host(cluster, cluster->manager);
	let_go_of_hosts();
	if (setsid() < 0 || chdir("/") || !freopen("/dev/null", "r", stdin) ||
	    dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0 ||
	    setenv("OSM_CACHE_DIR", cluster_file(cluster, "").text, true))
		fail("cannot start OpenSM: %m");
	close(output);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	become_program((char **)argv);
}

static void check_umad_node(const struct cluster *cluster)
{
	char *node = find_mad_node(device_name(cluster, cluster->manager, 0).text);

	if (node && atoi(node + strlen("umad")) >= MAX_UMAD_NODES)
		fail("OpenSM can use only the machine's first %d ports, and its own is %s. %s",
		     MAX_UMAD_NODES, node, "Remove some other RDMA devices.");
	free(node);
}

void start_opensm(const struct cluster *cluster, const struct cluster_options *options)
{
	pid_t pid;

	check_umad_node(cluster);
	configure(cluster, options);
	fflush(NULL);
	pid = fork();
	if (pid < 0)
		fail("cannot make a process: %m");
	if (!pid)
		become_opensm(cluster, options->routing);
}

static char *read_log(const struct cluster *cluster)
{
	struct label path = cluster_file(cluster, "opensm.log");
	size_t size;

	return read_at_most(fopen(path.text, "a+e"), path.text, MOST_LOG_BYTES, &size) ?:
	       textf("its log is full");
}

/* The log goes with the cluster, so the message quotes its first error, or else its last line. */
static __noreturn void fail_with_log(const struct cluster *cluster, const char *what)
{
	char *log = read_log(cluster), *rest = log, *line, *quoted = "";

	while ((line = strsep(&rest, "\n")) && !strstr(quoted, "ERR "))
		if (*line)
			quoted = line;
	fail("%s: %s", what, quoted);
}

static bool log_has(const struct cluster *cluster, const char *text)
{
	char *log = read_log(cluster);
	bool found = strstr(log, text);

	free(log);
	return found;
}

static bool could_not_run(int status)
{
	return WIFEXITED(status) &&
	       (WEXITSTATUS(status) == EXIT_CANNOT_RUN || WEXITSTATUS(status) == EXIT_NOT_FOUND);
}

static void await_active(const struct cluster *cluster, const char *device, uint64_t deadline)
{
	int status;

	while (!await_port(device, true, 0.1)) {
		if (waitpid(-1, &status, WNOHANG) > 0)
			fail_with_log(cluster, could_not_run(status) ?
				      "--infiniband needs the package opensm" : "OpenSM has ended");
		if (clock_steady() > deadline)
			fail_with_log(cluster, labelf("OpenSM has not brought %s up", device).text);
	}
}

/* OpenSM falls back on minhop if an engine refuses the topology. That is not what was asked for. */
void await_subnet(const struct cluster *cluster, const char *routing)
{
	uint64_t deadline = clock_steady() + SWEEP_SECONDS * NS_PER_SECOND;

	for (unsigned int host = 1; host <= cluster->hosts; host++) {
		enter_host(cluster, host);
		for (unsigned int device = 0; device < cluster->devices; device++)
			await_active(cluster, device_name(cluster, host, device).text, deadline);
	}
	while (!log_has(cluster, "SUBNET UP")) {
		if (clock_steady() > deadline || waitpid(-1, NULL, WNOHANG) > 0)
			fail_with_log(cluster, "OpenSM has not brought the whole subnet up");
		usleep(PAUSE_US);
	}
	if (routing && !log_has(cluster, labelf(" %s tables configured", routing).text))
		fail_with_log(cluster, labelf("OpenSM cannot route this topology with '%.20s'",
					      routing).text);
}

/* It has nothing to save. Waits until it has ended, which releases its adapter and namespaces. */
void stop_opensm(const struct cluster *cluster)
{
	int file = open(cluster_file(cluster, "opensm.lock").text, O_RDONLY | O_CLOEXEC);
	uint64_t deadline = clock_steady() + END_SECONDS * NS_PER_SECOND;

	if (file < 0)
		return;
	for (;;) {
		struct flock lock = { .l_type = F_WRLCK };

		if (fcntl(file, F_GETLK, &lock) || lock.l_type == F_UNLCK)
			break;
		if (lock.l_pid <= 0 || (kill(lock.l_pid, SIGKILL) && errno != ESRCH) ||
		    clock_steady() > deadline)
			fail("cannot end the cluster's OpenSM. Is it in another pid namespace?");
		usleep(PAUSE_US);
	}
	close(file);
}
