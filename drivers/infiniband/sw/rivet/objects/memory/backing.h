/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The memory behind a program's region: pinned pages, on-demand pages or a dma-buf. */
#ifndef RIVET_BACKING_H
#define RIVET_BACKING_H

#include <linux/iosys-map.h>

#include "objects/memory/region.h"

/*
 * It starts zeroed, and must be released even if filling it has failed. It needs no lock: only
 * the verbs on its region change it, and the data path uses the copies in struct rivet_region.
 */
struct rivet_backing {
	/* As in struct rivet_region. */
	enum rivet_region_kind kind;
	unsigned long origin;
	void **pages;
	struct rivet_odp *odp;

	bool writable;
	struct ib_umem *umem;
	struct dma_buf *dmabuf;
	struct iosys_map map;
};

int rivet_backing_from_user(struct rivet_backing *backing, struct ib_device *ibdev, u64 addr,
			    u64 length, int access);
int rivet_backing_from_dmabuf(struct rivet_backing *backing, int fd, u64 offset, u64 length,
			      int access);
void rivet_backing_release(struct rivet_backing *backing);

#endif
