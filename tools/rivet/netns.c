// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Makes, enters and searches network namespaces. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "netns.h"
#include "rows.h"
#include "text.h"

int netns_current(void)
{
	int netns = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);

	if (netns < 0)
		fail("cannot open /proc/self/ns/net: %m");
	return netns;
}

bool is_netns(int file)
{
	return ioctl(file, NS_GET_NSTYPE) == CLONE_NEWNET;
}

/* The namespace has no name, so it ends with its last process, however that one dies. */
int netns_enter_new(void)
{
	if (unshare(CLONE_NEWNET))
		fail("cannot make a network namespace: %m.%s",
		     errno == EPERM ? " Run the command as the host's root." : "");
	return netns_current();
}

void netns_enter(int netns)
{
	if (setns(netns, CLONE_NEWNET))
		fail("cannot enter a network namespace: %m. Run the command as the host's root.");
}

/* Gives this process, and no other, a /sys that shows its current network namespace. */
void netns_mount_sysfs(void)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) ||
	    mount("sysfs", "/sys", "sysfs", 0, NULL))
		fail("cannot mount a private sysfs: %m");
}

/* This setting is for the whole host, so the kernel shows it in no other namespace. */
bool netns_is_initial(void)
{
	return !access("/proc/sys/net/core/netdev_max_backlog", F_OK);
}

/* Runs @test in each namespace that has a process or a name, until it returns true. */
bool true_in_any_netns(bool (*test)(void))
{
	struct json_object *seen = allocated(json_object_new_object());
	int origin = netns_current();
	bool found = false;
	glob_t paths = {};

	glob("{/proc/[0-9]*/ns/net,/run/netns/*}", GLOB_BRACE | GLOB_NOSORT, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc && !found; i++) {
		int netns = open(paths.gl_pathv[i], O_RDONLY | O_CLOEXEC);
		struct stat about;

		if (netns < 0)
			continue;
		if (!fstat(netns, &about) && !index_find(seen, NULL, about.st_ino) &&
		    !setns(netns, CLONE_NEWNET)) {
			struct json_object *mark = allocated(json_object_new_object());

			index_add(seen, NULL, about.st_ino, mark);
			json_object_put(mark);
			found = test();
		}
		close(netns);
	}
	netns_enter(origin);
	close(origin);
	globfree(&paths);
	json_object_put(seen);
	return found;
}
