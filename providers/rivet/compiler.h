/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Hints for the compiler, under the kernel's names. */
#ifndef RIVET_COMPILER_H
#define RIVET_COMPILER_H

#define __hot			__attribute__((hot))
#define noinline		__attribute__((__noinline__))
#define __printf(text, first)	__attribute__((format(printf, text, first)))
#define likely(condition)	__builtin_expect(!!(condition), 1)
#define unlikely(condition)	__builtin_expect(!!(condition), 0)

#endif
