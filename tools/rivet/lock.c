// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Locks the folder /run/rivet with flock(). */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "command.h"
#include "lock.h"

static int folder = -1;

/* `rivet bench` removes a folder that it made, and a lock on that one keeps nobody out. */
static bool folder_is_current(void)
{
	struct stat held, named;

	return !fstat(folder, &held) && !stat(LOCK_FOLDER, &named) && held.st_ino == named.st_ino;
}

/*
 * Makes other runs wait until this process exits or lets them in, so that two of them
 * cannot choose the same free name, and none deletes a dummy netdev or unloads a module
 * that another is about to use. Returns true if it had to make the folder.
 */
bool lock_out_other_runs(void)
{
	bool made = false;

	while (folder < 0) {
		struct stat about;
		bool existed;

		made = !mkdir(LOCK_FOLDER, 0700);
		existed = !made && errno == EEXIST;
		folder = open(LOCK_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (folder < 0 && geteuid())
			fail("only root can make or remove a device. Run the command with sudo.");
		if (folder < 0 && existed && lstat(LOCK_FOLDER, &about) && errno == ENOENT)
			continue;
		if (folder < 0 || flock(folder, LOCK_EX))
			fail("cannot lock %s: %m", LOCK_FOLDER);
		if (!folder_is_current())
			let_other_runs_in();
	}
	return made;
}

void let_other_runs_in(void)
{
	close(folder);
	folder = -1;
}
