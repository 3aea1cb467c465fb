// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Finds the kernel's release, the CPUs' model and number, and whether this is a guest. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "machine.h"
#include "sysfs.h"
#include "text.h"

/* Returns the first value of @key in /proc/cpuinfo for the caller to free, or NULL. */
static char *cpu_field(const char *key)
{
	FILE *file = fopen("/proc/cpuinfo", "re");
	char *line = NULL, *value = NULL, *rest;
	size_t size = 0;

	while (file && !value && getline(&line, &size, file) > 0) {
		if (strncmp(line, key, strlen(key)))
			continue;
		rest = line + strlen(key);
		rest += strspn(rest, " \t");
		if (*rest++ != ':')
			continue;
		rest += strspn(rest, " \t");
		value = allocated(strndup(rest, strcspn(rest, "\n")));
	}
	if (file)
		fclose(file);
	free(line);
	return value;
}

/* x86, POWER and RISC-V each have their own key for the model, and arm64 has only numbers. */
static char *cpu_model(void)
{
	char *model = cpu_field("model name") ?: cpu_field("cpu") ?: cpu_field("uarch");
	char *implementer = cpu_field("CPU implementer"), *part = cpu_field("CPU part");

	if (!model && implementer && part)
		model = textf("implementer %s, part %s", implementer, part);
	free(implementer);
	free(part);
	return model;
}

static bool firmware_names_hypervisor(void)
{
	static const char *const files[] = {
		"/sys/class/dmi/id/sys_vendor", "/sys/class/dmi/id/product_name",
		"/proc/device-tree/compatible", "/sys/hypervisor/type",
	};
	static const char *const signs[] = { "qemu", "kvm", "vmware", "xen", "virtual", "-virt" };

	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		for (size_t j = 0; j < ARRAY_SIZE(signs); j++)
			if (strcasestr(read_line("%s", files[i]), signs[j]))
				return true;
	return false;
}

/* Only x86 has a flag that tells. Elsewhere the lack of a sign proves nothing, and gives null. */
static struct json_object *is_virtual(void)
{
	char *flags = cpu_field("flags");
	bool guest = flags ? !!strstr(flags, "hypervisor") : firmware_names_hypervisor();
	bool known = flags || guest;

	free(flags);
	return known ? allocated(json_object_new_boolean(guest)) : NULL;
}

/* Adds "kernel", "architecture", "cpu_model", "cpus", "cpus_allowed" and "virtual_machine". */
void describe_machine(struct json_object *row)
{
	long online = sysconf(_SC_NPROCESSORS_ONLN);
	char *model = cpu_model();
	struct utsname kernel;
	cpu_set_t allowed;

	uname(&kernel);
	set_text(row, "kernel", kernel.release);
	set_text(row, "architecture", kernel.machine);
	set_text(row, "cpu_model", model);
	set_number(row, "cpus", online);
	set_number(row, "cpus_allowed",
		   sched_getaffinity(0, sizeof(allowed), &allowed) ? online : CPU_COUNT(&allowed));
	json_object_object_add(row, "virtual_machine", is_virtual());
	free(model);
}
