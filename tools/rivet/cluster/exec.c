// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet cluster exec and hostfile: run programs on a cluster's hosts. */
#include <stdlib.h>
#include <string.h>

#include "cluster/cluster.h"
#include "sysfs.h"
#include "text.h"

static void set_variable(const char *name, const char *value, bool replace)
{
	if (setenv(name, value, replace))
		fail("cannot set %s: %m", name);
}

/* Open MPI 4 reads the first of the two launcher variables, and Open MPI 5 the second. */
static void describe_host(const struct cluster *cluster, unsigned int host)
{
	struct label device = device_name(cluster, host, 0), netdev = netdev_name(cluster, 0);
	char *own = realpath("/proc/self/exe", NULL), *launcher;

	set_variable("RIVET_CLUSTER", cluster->name, true);
	set_variable("RIVET_DEVICE", device.text, true);
	set_variable("RIVET_ADDRESS", address_text(host_address(host, 0)).text, true);
	set_variable("RIVET_GID_INDEX",
		     labelf("%d", choose_gid(device.text,
					     cluster->infiniband ? NULL : netdev.text).index).text,
		     true);
	if (getenv("HOSTNAME"))
		set_variable("HOSTNAME", host_name(host).text, true);

	/* Open MPI splits the launcher at these characters. */
	launcher = textf("%s cluster exec --shell", own && !strpbrk(own, " :") ? own : "rivet");
	set_variable("OMPI_MCA_plm_rsh_agent", launcher, false);
	set_variable("PRTE_MCA_plm_ssh_agent", launcher, false);
	free(launcher);
	free(own);
}

/* As ssh does, which is what the launchers of MPI expect. */
static __noreturn void become_shell(char **words)
{
	char *line = textf("%s", *words), *longer;

	while (*++words) {
		longer = textf("%s %s", line, *words);
		free(line);
		line = longer;
	}
	become_program((char *[]){ "/bin/sh", "-c", "--", line, NULL });
}

/* Options may stand before the host and after it, so the words are parsed in two parts. */
static int run_exec(const struct args *args)
{
	struct cluster cluster;
	struct args rest = {};
	unsigned int host;

	if (args->program)
		parse_words(&cluster_exec_command, args->program + 1, &rest);
	if (!rest.program)
		fail_usage("'cluster exec' needs a host, and then a command");
	find_cluster(&cluster, setting_of(&rest, "name") ? &rest : args);
	host = parse_host(&cluster, *args->program);

	move_into_host(&cluster, host);
	describe_host(&cluster, host);
	if (setting_of(args, "shell") || setting_of(&rest, "shell"))
		become_shell(rest.program);
	become_program(rest.program);
}

static int run_hostfile(const struct args *args)
{
	unsigned int slots = parse_between("--slots", setting_of(args, "slots") ?: "1", 1,
					   UINT16_MAX);
	struct cluster cluster;

	find_cluster(&cluster, args);
	for (unsigned int host = 1; host <= cluster.hosts; host++)
		printf("%s slots=%u\n", host_name(host).text, slots);
	return 0;
}

const struct command cluster_exec_command = {
	.name = "cluster exec",
	.summary = "run a command on a host",
	.help = "HOST [--name NAME] [--shell] -- CMD [ARGUMENTS]\n\n"
		"Runs CMD on the host, and exits with its status. It finds only that host's\n"
		"devices, and resolves the names of the others. RIVET_DEVICE, RIVET_ADDRESS and\n"
		"RIVET_GID_INDEX say what to use. mpirun starts its ranks on the other hosts\n"
		"through this command. Needs root.\n\n"
		"  --shell   join the words and give them to sh, as ssh does\n\n"
		"Examples:\n"
		"  rivet cluster exec host1 -- rping -s &\n"
		"  rivet cluster exec host2 -- rping -c -a host1 -C 3 -v\n"
		"  rivet cluster exec host1 -- mpirun --hostfile hosts ./app\n",
	.options = "name= shell ",
	.run = run_exec,
	.takes_program = true,
};

const struct command cluster_hostfile_command = {
	.name = "cluster hostfile",
	.summary = "print a host file for mpirun",
	.help = "[--slots N] [--name NAME]\n\n"
		"Prints a line for each host, with room for N ranks (1).\n\n"
		"Examples:\n"
		"  rivet cluster hostfile > hosts\n",
	.options = "name= slots= ",
	.run = run_hostfile,
};
