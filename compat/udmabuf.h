/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * From commit 18d7de823b71 ("udmabuf: fix vmap_udmabuf error page set") until its revert, udmabuf
 * passes RAM to vmap_pfn(), which warns and fails. No header shows that, so the version decides.
 */
#ifndef RIVET_COMPAT_UDMABUF_H
#define RIVET_COMPAT_UDMABUF_H

#include <linux/version.h>

#if LINUX_VERSION_MAJOR == 6 && LINUX_VERSION_PATCHLEVEL >= 11 && LINUX_VERSION_PATCHLEVEL <= 16
#include <linux/dma-buf.h>

static inline int rivet_compat_vmap(struct dma_buf *dmabuf, struct iosys_map *map)
{
	bool reverted = (LINUX_VERSION_PATCHLEVEL == 12 && LINUX_VERSION_SUBLEVEL >= 48) ||
			(LINUX_VERSION_PATCHLEVEL == 16 && LINUX_VERSION_SUBLEVEL >= 1);

	if (!reverted && !strcmp(dmabuf->exp_name, "udmabuf"))
		return -EOPNOTSUPP;
	return dma_buf_vmap_unlocked(dmabuf, map);
}

#define dma_buf_vmap_unlocked rivet_compat_vmap
#endif

#endif
