// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What `rivet run` and `rivet capture` share: the watch, their signals and their files. */
#include <errno.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "run/watch.h"
#include "text.h"

#define READ_BYTES (256 * 1024)

/* Watches @device, or if that is NULL this process's descendants. @args may have --snaplen. */
int watch_open(const char *device, uint32_t flags, const struct args *args)
{
	const char *snaplen = setting_of(args, "snaplen");
	uint64_t kept = snaplen ? parse_number("--snaplen", snaplen, UINT32_MAX) : MAX_SNAPLEN;
	struct nlmsghdr *request = family_request(RIVET_NL_CMD_OPEN, RIVET_NL_WATCHES,
						  RIVET_WATCH_OP_OPEN, device);
	struct nlattr *data = mnl_attr_nest_start(request, RIVET_NL_A_DATA);

	mnl_attr_put_u32(request, RIVET_WATCH_A_FLAGS, flags);
	/* As for tcpdump, 0 means all. */
	mnl_attr_put_u32(request, RIVET_WATCH_A_SNAPLEN,
			 kept && kept < MAX_SNAPLEN ? kept : MAX_SNAPLEN);
	mnl_attr_nest_end(request, data);
	return family_change(request, device, NULL);
}

/* Reads one buffer of records. Returns 1, or 0 if there were none, or -1 if the device is gone. */
int watch_read(int watch, take_record_fn *take, void *state)
{
	static uint64_t buffer[READ_BYTES / sizeof(uint64_t)];
	ssize_t size = read(watch, buffer, sizeof(buffer));
	const struct rivet_record *record;

	if (size < 0 && errno != EAGAIN)
		fail("cannot read from the kernel: %s", strerror(errno));

	for (ssize_t at = 0; at < size; at += (record->size + 7) & ~7) {
		record = (void *)((char *)buffer + at);
		take(state, record, record + 1, record->size - sizeof(*record));
	}
	return size > 0 ? 1 : size < 0 ? 0 : -1;
}

struct rivet_watch_losses watch_losses(int watch)
{
	struct rivet_watch_losses losses;

	if (ioctl(watch, RIVET_IOCTL_LOSSES, &losses))
		fail("cannot ask the kernel what was lost: %s", strerror(errno));
	return losses;
}

/*
 * Returns a descriptor for SIGCHLD and the signals that ask a program to end, and stores the old
 * signal mask. A closed pipe becomes an error of the write.
 */
int catch_signals(sigset_t *before)
{
	static const int caught[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t set;
	int fd;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
		sigaddset(&set, caught[i]);
	fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	sigaddset(&set, SIGPIPE);
	if (fd < 0 || sigprocmask(SIG_BLOCK, &set, before))
		fail("cannot catch signals: %s", strerror(errno));
	return fd;
}

/* An option that lacks its file takes the next word, which is often the program to run. */
FILE *create_output(const char *path)
{
	struct stat old;
	FILE *file;

	if (!stat(path, &old) && S_ISREG(old.st_mode) && (old.st_mode & 0100) &&
	    !strchr(basename(path), '.'))
		fail_usage("'%s' is a program, and will not be overwritten", path);
	file = fopen(path, "we");
	if (!file)
		fail("cannot write '%s': %s", path, strerror(errno));
	return file;
}

/* Returns false, after a message, unless all has been written. */
bool close_output(FILE *file, const char *path)
{
	bool failed = ferror(file);

	if (!fclose(file) && !failed)
		return true;
	remark("cannot write '%s': %s", path, failed ? "it is incomplete" : strerror(errno));
	return false;
}
