/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Strings. Names come from users, so they may hold any bytes. */
#ifndef RIVET_TEXT_H
#define RIVET_TEXT_H

#include <stdarg.h>
#include <stdio.h>

#include "command.h"

void *allocated(void *memory);

/* These return strings for the caller to free. */
__printf(1, 2) char *textf(const char *format, ...);
__printf(1, 0) char *vtextf(const char *format, va_list values);
char *valid_utf8(const char *bytes, size_t size);
char *shell_word(const char *text);
char *duration_text(uint64_t nanoseconds);

/* Appends an item to a comma-separated string. *@list starts as NULL; the caller frees it. */
__printf(2, 3) void list_add(char **list, const char *format, ...);

char *read_at_most(FILE *file, const char *path, size_t most, size_t *size);

int print_text(FILE *out, const char *text);

#endif
