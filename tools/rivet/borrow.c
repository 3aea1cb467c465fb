// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Loads modules, and later unloads those that were not there before.
 *
 * One run may use a module that another has loaded. So the runs list what they load in one
 * record, each holds a shared flock() on it, and the last to end unloads it all. The record
 * is read and written only under lock_out_other_runs().
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "borrow.h"
#include "dummy.h"
#include "lock.h"
#include "modules.h"
#include "netlink.h"
#include "netns.h"
#include "text.h"

/* Each line is a module's name, or LOCK_FOLDER if a run had to make that. */
#define RECORD		LOCK_FOLDER "/bench"
#define MAX_LINES	64

/* A module can stay in use for a moment after its last device has gone. */
#define UNLOAD_WAIT_US	50000
#define UNLOAD_WAITS	20

static int record = -1;

static void write_line(const char *line)
{
	if (dprintf(record, "%s\n", line) < 0)
		fail("cannot write to %s: %m", RECORD);
}

/* Returns with other runs locked out. The caller lets them in when it has its modules. */
void begin_borrowing(void)
{
	bool made_folder = lock_out_other_runs();

	record = open(RECORD, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (record < 0)
		fail("cannot open %s: %m", RECORD);
	/* A record that nobody holds is a killed run's. Its modules may be wanted by now. */
	if ((!flock(record, LOCK_EX | LOCK_NB) && ftruncate(record, 0)) || flock(record, LOCK_SH))
		fail("cannot take %s: %m", RECORD);
	if (made_folder)
		write_line(LOCK_FOLDER);
}

/* Like load_module(). Even a failure can leave modules loaded that @name depends on. */
char *borrow_module(const char *name, const char *parameter)
{
	struct json_object *absent = modules_to_load(name), *module;
	char *why = load_module(name, parameter);

	for_each_row(module, absent)
		if (module_is_loaded(json_object_get_string(module)))
			write_line(json_object_get_string(module));
	json_object_put(absent);
	return why;
}

static bool rivet_devices_exist(void)
{
	struct json_object *devices = dump_devices(NULL);
	bool exist = json_object_array_length(devices);

	json_object_put(devices);
	return exist;
}

static bool rxe_devices_exist(void)
{
	struct json_object *devices = nldev_devices(), *device;
	bool exist = false;

	for_each_row(device, devices)
		exist |= nldev_may_be_rxe(device);
	json_object_put(devices);
	return exist;
}

/*
 * These drivers' devices hold no reference to their module, and unloading it deletes them.
 * Somebody may have made one since the module was borrowed.
 */
static bool has_devices(const char *module)
{
	if (!strcmp(module, "rivet"))
		return true_in_any_netns(rivet_devices_exist);
	if (!strcmp(module, "rdma_rxe"))
		return true_in_any_netns(rxe_devices_exist);
	return !strcmp(module, "dummy") && true_in_any_netns(dummies_exist);
}

static bool unload(const char *module)
{
	return !syscall(SYS_delete_module, module, O_NONBLOCK) || errno == ENOENT;
}

/* Unloads @modules from the last to the first, since each can need only earlier ones. */
static void unload_all(char **modules, size_t count)
{
	int waits = UNLOAD_WAITS;
	char *kept = NULL;

	while (count--) {
		const char *module = modules[count];
		bool gone = !module_is_loaded(module);

		/* The devices of a driver that stays are of no use without ib_uverbs. */
		if (!gone && !has_devices(module) && !(kept && !strcmp(module, "ib_uverbs")))
			while (!(gone = unload(module)) && !kept && waits-- > 0)
				usleep(UNLOAD_WAIT_US);
		if (!gone)
			list_add(&kept, "%s", module);
	}
	if (kept)
		remark("these modules stay loaded, since something else now uses them: %s", kept);
	free(kept);
}

static void settle_record(void)
{
	char text[4096], *rest = text, *line, *modules[MAX_LINES];
	ssize_t length = pread(record, text, sizeof(text) - 1, 0);
	bool made_folder = false;
	size_t count = 0;

	text[length > 0 ? length : 0] = '\0';
	while ((line = strsep(&rest, "\n")) && count < MAX_LINES) {
		bool repeated = false;

		for (size_t i = 0; i < count; i++)
			repeated |= !strcmp(modules[i], line);
		if (!strcmp(line, LOCK_FOLDER))
			made_folder = true;
		else if (*line && !repeated)
			modules[count++] = line;
	}
	unload_all(modules, count);
	unlink(RECORD);
	if (made_folder)
		rmdir(LOCK_FOLDER);
}

/* Call this once the run's own devices and netdevs are gone. */
void return_modules(void)
{
	if (record < 0)
		return;
	lock_out_other_runs();
	if (!flock(record, LOCK_EX | LOCK_NB))
		settle_record();
	close(record);
	record = -1;
	let_other_runs_in();
}
