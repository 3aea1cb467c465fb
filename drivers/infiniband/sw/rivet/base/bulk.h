/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Large zeroed buffers whose size a user chooses. kvfree() frees them. */
#ifndef RIVET_BULK_H
#define RIVET_BULK_H

#include <linux/types.h>

void *rivet_vzalloc(size_t size);
void *rivet_kvcalloc(size_t count, size_t size);

#endif
