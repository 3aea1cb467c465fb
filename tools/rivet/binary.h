/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Programs and libraries: what their files hold, and what the dynamic loader gives them. */
#ifndef RIVET_BINARY_H
#define RIVET_BINARY_H

#include <stdbool.h>

/* The strings that these return are the caller's to free. NULL means that there is none. */
char *string_with(const char *path, const char *part);
bool has_string(const char *path, const char *part);
char *find_program(const char *name);
char *executable_of(const char *path);
char *library_of(const char *program, const char *name, bool on_request);

#endif
