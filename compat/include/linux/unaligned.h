/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The compiler finds this file only on older kernels, which call the header asm/unaligned.h. */
#include <asm/unaligned.h>
