/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What a fuzz target takes from userspace. All else is the kernel's. */
#ifndef FUZZ_H
#define FUZZ_H

#include <linux/string.h>
#include <linux/types.h>

#define require(condition) ((condition) ? (void)0 : __builtin_trap())

/* So that AddressSanitizer guards both ends. */
void *calloc(size_t count, size_t size);
void free(void *memory);

/* In kernel.c: mutexes, of which the agents hold one at most. */
extern int locks_held;

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

#endif
