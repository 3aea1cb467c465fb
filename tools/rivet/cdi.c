// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet cdi: writes a Container Device Interface file for rivet's devices. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cdi.h"
#include "netlink.h"
#include "provider.h"
#include "sysfs.h"
#include "text.h"

#define KIND		"rivet/rdma"
#define EVERY_DEVICE	"all"
/* Like the devices, this folder does not survive a reboot. */
#define FOLDER		"/var/run/cdi"
#define DRIVER_FILE	"/etc/libibverbs.d/rivet.driver"

static struct json_object *member(struct json_object *row, const char *key,
				  struct json_object *(*make)(void))
{
	if (!value_at(row, key))
		json_object_object_add(row, key, allocated(make()));
	return value_at(row, key);
}

static struct json_object *new_edit(struct json_object *owner, const char *kind)
{
	return new_row(member(member(owner, "containerEdits", json_object_new_object), kind,
			      json_object_new_array));
}

static void set_words(struct json_object *row, const char *key, const char *const *words)
{
	for (; *words; words++)
		json_object_array_add(member(row, key, json_object_new_array),
				      allocated(json_object_new_string(*words)));
}

static void add_node(struct json_object *owner, const char *node)
{
	set_textf(new_edit(owner, "deviceNodes"), "path", "/dev/infiniband/%s", node);
}

static void add_mount(struct json_object *owner, const char *from, const char *to)
{
	struct json_object *mount = new_edit(owner, "mounts");

	set_text(mount, "hostPath", from);
	set_text(mount, "containerPath", to);
	set_words(mount, "options", (const char *[]){ "bind", "ro", "nosuid", "nodev", NULL });
}

/*
 * libibverbs looks for a provider in its own folder first, and then where the dynamic loader
 * does. So the host's provider serves only an image that has none.
 */
static void add_provider(struct json_object *file)
{
	static const char *const folders[] = { "/usr/lib", "/usr/lib64" };
	struct verbs_library library = load_verbs(NULL);
	struct provider provider = examine_provider(&library);

	if (provider.path && !access(DRIVER_FILE, R_OK)) {
		add_mount(file, DRIVER_FILE, DRIVER_FILE);
		for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
			char *path = textf("%s/%s", folders[i], basename(provider.path));

			add_mount(file, provider.path, path);
			free(path);
		}
	} else {
		remark("this host has no provider to lend, so each image needs its own.");
	}
	free(provider.finding.cause);
	free(provider.finding.fix);
	free(provider.path);
	release_verbs(&library);
}

static bool only_root_can_change(const char *path)
{
	struct stat about;

	return !stat(path, &about) && !about.st_uid &&
	       !(about.st_mode & (about.st_gid ? 0022 : 0002));
}

/* Root's engine runs the hook as root, so nobody else may be able to replace its file. */
static char *hook_path(void)
{
	char *tool = realpath("/proc/self/exe", NULL), *part;

	if (!tool)
		fail("cannot find the tool's own file: %m");
	for (part = textf("%s", tool); *part; *strrchr(part, '/') = '\0')
		if (!geteuid() && !only_root_can_change(part))
			fail("containers would run %s as root, but others can change %s. %s", tool,
			     part, "Install the tool, and run that copy.");
	free(part);
	return tool;
}

static void add_device(struct json_object *entry, const char *device)
{
	char *nodes = nodes_of(device), *option = textf("--hook=%s", nodes), *tool = hook_path();
	struct json_object *hook = new_edit(entry, "hooks");

	for (char *rest = nodes; rest;)
		add_node(entry, strsep(&rest, ","));
	set_text(hook, "hookName", "createRuntime");
	set_text(hook, "path", tool);
	set_words(hook, "args", (const char *[]){ "rivet", "cdi", option, device, NULL });
	free(tool);
	free(option);
	free(nodes);
}

static bool is_cdi_name(const char *name)
{
	for (const char *it = name; *it; it++)
		if (!isascii(*it) || !(isalnum(*it) || (it > name && it[1] && strchr("_-.:", *it))))
			return false;
	return strcmp(name, EVERY_DEVICE);
}

static void add_devices(struct json_object *entries)
{
	struct json_object *devices = dump_devices(NULL), *row, *all = NULL, *entry;

	for_each_row(row, devices) {
		const char *device = text_at(row, "device");
		char *node = is_elsewhere(device) ? NULL : find_node(device);

		if (node && !all) {
			all = new_row(entries);
			set_text(all, "name", EVERY_DEVICE);
		}
		if (node)
			add_device(all, device);
		if (node && is_cdi_name(device)) {
			entry = new_row(entries);
			set_text(entry, "name", device);
			add_device(entry, device);
		} else if (node) {
			remark("%s is only in '" EVERY_DEVICE "', since CDI allows no such name.",
			       device);
		}
		free(node);
	}
	json_object_put(devices);
	if (!all)
		fail("there is no rivet device for containers. 'rivet up' makes one.");
}

/* Engines watch the folder, and must never read half of a file. */
static void save(struct json_object *file, const char *path)
{
	char *draft = textf("%s.XXXXXX", path);
	struct stat old;
	FILE *out;
	int fd;

	if (!lstat(path, &old) && !S_ISREG(old.st_mode))
		fail("%s is no regular file. --json prints to standard output.", path);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		fail("cannot write %s: %m.%s", path,
		     errno == EACCES ? " Run the command with sudo, or use --output." : "");
	out = allocated(fdopen(fd, "w"));
	write_json(out, true, file);
	if (fchmod(fd, 0644) || fclose(out) || rename(draft, path)) {
		remark("cannot write %s: %m", path);
		unlink(draft);
		exit(EXIT_FAILURE);
	}
	free(draft);
}

static void print_names(struct json_object *entries, const char *path)
{
	struct json_object *entry;

	fputs("Wrote ", stdout);
	print_text(stdout, path);
	puts(". Start a container with one of these:");
	for_each_row(entry, entries)
		printf("  --device " KIND "=%s\n", text_at(entry, "name"));
}

static int write_file(const struct args *args)
{
	const char *output = setting_of(args, "output"), *path = output ?: FOLDER "/rivet.json";
	struct json_object *file = allocated(json_object_new_object());

	set_text(file, "cdiVersion", "0.6.0");
	set_text(file, "kind", KIND);
	add_devices(member(file, "devices", json_object_new_array));
	if (!access("/dev/infiniband/rdma_cm", F_OK))
		add_node(file, "rdma_cm");
	add_provider(file);
	if (nldev_is_exclusive())
		remark("the RDMA core is in exclusive mode, so containers need --network host.");

	if (args->json || !strcmp(path, "-")) {
		print_json(args, file);
	} else {
		if (!output && mkdir(FOLDER, 0755) && errno != EEXIST)
			fail("cannot make " FOLDER ": %m. Use sudo, or --output.");
		save(file, path);
		print_names(value_at(file, "devices"), path);
	}
	json_object_put(file);
	return 0;
}

static int run(const struct args *args)
{
	const char *node = setting_of(args, "hook");

	if (!node != !args->device)
		fail_usage("the file covers every device, and only --hook takes one");
	if (!node)
		return write_file(args);
	prepare_container(args->device, node);
	return 0;
}

const struct command cdi_command = {
	.name = "cdi",
	.summary = "let containers ask for a device by its name",
	.help = "[--output FILE | --json]\n\n"
		"Writes a Container Device Interface file for the devices that there are now.\n"
		"Then '--device " KIND "=DEV' gives a container the device, the provider,\n"
		"a GID and no memory-lock limit. Needs root, unless the file goes elsewhere.\n\n"
		"  --output FILE  write there, and not to " FOLDER "/rivet.json\n"
		"  --json         print the file\n\n"
		"Examples:\n"
		"  rivet cdi && podman run --device " KIND "=rivet0 IMAGE\n"
		"  rivet cdi --output /etc/cdi/rivet.json\n",
	.options = "output= hook= ",
	.most_words = 1,
	.run = run,
};
