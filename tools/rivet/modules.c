// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Loads the kernel modules that a device needs, and finds out why one is not loaded. */
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "modules.h"
#include "rows.h"
#include "sysfs.h"
#include "text.h"

#define NOT_RUN (-1)

/*
 * Runs modprobe or modinfo, and stores the start of its output in @text. Returns its
 * exit status, or NOT_RUN if it could not be started or did not exit normally.
 */
static int run_kmod(const char *const argv[], char *text, size_t size)
{
	char *path = textf("/sbin/%s", argv[0]);
	posix_spawn_file_actions_t actions;
	int ends[2], status, err;
	FILE *output;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC))
		fail("cannot make a pipe: %m");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
	/* An ordinary user's PATH lacks /sbin. */
	err = posix_spawnp(&pid, access(path, X_OK) ? argv[0] : path, &actions, NULL,
			   (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	free(path);

	output = allocated(fdopen(ends[0], "r"));
	text[fread(text, 1, size - 1, output)] = '\0';
	while (fgetc(output) != EOF)
		;
	fclose(output);

	if (err || waitpid(pid, &status, 0) < 0 || !WIFEXITED(status))
		return NOT_RUN;
	return WEXITSTATUS(status);
}

static char *first_line(char *text)
{
	text[strcspn(text, "\n")] = '\0';
	return text;
}

bool module_is_loaded(const char *name)
{
	char *path = textf("/sys/module/%s", name);
	bool loaded = !access(path, F_OK);

	free(path);
	return loaded;
}

/* Secure Boot turns on sig_enforce on Debian, and lockdown on Ubuntu, so both are checked. */
static bool signatures_are_enforced(void)
{
	const char *lockdown;

	if (!strcmp(read_line("/sys/module/module/parameters/sig_enforce"), "Y"))
		return true;
	lockdown = read_line("/sys/kernel/security/lockdown");
	return *lockdown && !strstr(lockdown, "[none]");
}

static struct finding not_installed(const char *name, const char *release)
{
	struct finding finding = { textf("%s is not installed for Linux %s", name, release) };

	if (!strcmp(name, "rivet"))
		finding.fix = textf("install linux-headers-%s, then %s", release,
				    "rivet-dkms or 'make install'; run 'modprobe rivet'");
	else
		finding.fix = textf("install linux-modules-extra-%s (%s), and run 'modprobe %s'",
				    release, "on Debian, a kernel other than the cloud one", name);
	return finding;
}

static struct finding not_trusted(const char *signer)
{
	static const char cause[] = "this kernel refuses modules without a trusted signature";

	if (!*signer)
		return (struct finding){
			textf("%s (Secure Boot), and rivet has none", cause),
			textf("sign it, as DKMS does, and enrol the key with 'mokutil --import'"),
		};
	return (struct finding){
		textf("%s (Secure Boot), and rivet is signed by '%s'", cause, signer),
		textf("if 'modprobe rivet' says that the key was rejected, %s",
		      "enrol it with 'mokutil --import' and reboot"),
	};
}

struct finding explain_absence(const char *name)
{
	const char *const modinfo[] = { "modinfo", "--field", "signer", name, NULL };
	struct utsname kernel;
	char *folder, signer[128];
	bool visible;
	int status;

	uname(&kernel);
	folder = textf("/lib/modules/%s", kernel.release);
	visible = !access(folder, F_OK);
	free(folder);

	status = visible ? run_kmod(modinfo, signer, sizeof(signer)) : NOT_RUN;
	if (status > 0)
		return not_installed(name, kernel.release);
	if (!status && !strcmp(name, "rivet") && signatures_are_enforced())
		return not_trusted(first_line(signer));
	return (struct finding){
		textf("%s is not loaded", name),
		textf("run 'modprobe %s'%s", name, visible ? "" : " on the host"),
	};
}

/* Returns NULL, or else why the module did not load, for the caller to free. */
char *load_module(const char *name, const char *parameter)
{
	const char *const modprobe[] = { "modprobe", name, parameter, NULL };
	struct finding finding;
	char said[256], *why;

	if (module_is_loaded(name) || !run_kmod(modprobe, said, sizeof(said)))
		return NULL;
	finding = explain_absence(name);
	first_line(said);
	why = textf("%s%s%s. To fix it, %s", said, *said ? ". " : "", finding.cause, finding.fix);
	free(finding.cause);
	free(finding.fix);
	return why;
}

void require_module(const char *name)
{
	char *why = load_module(name, NULL);

	if (why)
		fail("%s.", why);
}

/*
 * Returns an array of the modules that are absent now and that loading @name would bring
 * in, each before those that need it. A name may be there twice.
 */
struct json_object *modules_to_load(const char *name)
{
	const char *const modprobe[] = { "modprobe", "--show-depends", name, NULL };
	struct json_object *names = allocated(json_object_new_array());
	char said[8192], *rest = said, *line;

	if (module_is_loaded(name))
		return names;
	run_kmod(modprobe, said, sizeof(said));
	while ((line = strsep(&rest, "\n"))) {
		/* Such a line is "insmod /lib/modules/.../some-name.ko.xz parameters". */
		if (strcmp(strsep(&line, " "), "insmod") || !line)
			continue;
		line[strcspn(line, " ")] = '\0';
		line = basename(line);
		line[strcspn(line, ".")] = '\0';
		for (char *dash = line; (dash = strchr(dash, '-'));)
			*dash = '_';
		if (!module_is_loaded(line))
			json_object_array_add(names, text_value(line, strlen(line)));
	}
	/* If an "install" line of modprobe.d loads the module, no "insmod" line names it. */
	json_object_array_add(names, text_value(name, strlen(name)));
	return names;
}
