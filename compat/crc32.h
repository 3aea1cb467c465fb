/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Older kernels reach the CPU's CRC instructions only through the crypto API. */
#ifndef RIVET_COMPAT_CRC32_H
#define RIVET_COMPAT_CRC32_H

#if !defined(RIVET_HAVE_FAST_CRC32) && IS_ENABLED(CONFIG_CRYPTO_HASH2)
#define RIVET_CRC32_BY_CRYPTO

u32 rivet_compat_crc32_le(u32 crc, const void *data, size_t size);
int rivet_driver_init(void);
void rivet_driver_exit(void);

#ifndef RIVET_COMPAT_SOURCE
#define crc32_le rivet_compat_crc32_le

/*
 * crc32.c has the module's real entry points, which allocate and free the hash. These
 * macros turn the driver's entry points into functions that it calls.
 */
#undef module_init
#undef module_exit
#define module_init(fn) int __init rivet_driver_init(void) { return fn(); }
#define module_exit(fn) void __exit rivet_driver_exit(void) { fn(); }
#endif
#endif

#endif
