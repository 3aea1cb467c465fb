/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The kernel modules that a device needs: loading them, and saying why one is absent. */
#ifndef RIVET_MODULES_H
#define RIVET_MODULES_H

#include <stdbool.h>

/* What is wrong and how to fix it, as phrases for a message. The caller frees both. */
struct finding {
	char *cause;
	char *fix;
};

bool module_is_loaded(const char *name);
struct finding explain_absence(const char *name);
char *load_module(const char *name, const char *parameter);
void require_module(const char *name);
struct json_object *modules_to_load(const char *name);

#endif
