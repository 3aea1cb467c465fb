// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Acquiring and releasing the memory behind a program's region. */
#include <linux/dma-buf.h>
#include <linux/module.h>
#include <linux/uaccess.h>
#include <rdma/ib_umem.h>

#include "base/bulk.h"
#include "objects/memory/backing.h"

MODULE_IMPORT_NS("DMA_BUF");

static int pin(struct rivet_backing *backing, struct ib_device *ibdev, u64 addr, u64 length,
	       int access)
{
	struct sg_page_iter iter;
	struct ib_umem *umem;
	size_t count, i = 0;

	umem = ib_umem_get_va(ibdev, addr, length, access);
	if (IS_ERR(umem))
		return PTR_ERR(umem);
	backing->kind = RIVET_REGION_PINNED;
	backing->umem = umem;
	backing->origin = ib_umem_offset(umem);

	count = DIV_ROUND_UP_ULL(backing->origin + length, PAGE_SIZE);
	backing->pages = rivet_kvcalloc(count, sizeof(*backing->pages));
	if (!backing->pages)
		return -ENOMEM;

	for_each_sgtable_page(&umem->sgt_append.sgt, &iter, 0)
		backing->pages[i++] = page_address(sg_page_iter_page(&iter));
	return 0;
}

/* Sets up on-demand paging. An implicit region is no special case: its range is all addresses. */
static int mirror(struct rivet_backing *backing, unsigned long addr, u64 length)
{
	unsigned long start = untagged_addr(addr);
	struct rivet_odp *odp = rivet_odp_create(start, length);

	if (IS_ERR(odp))
		return PTR_ERR(odp);
	backing->kind = RIVET_REGION_ON_DEMAND;
	backing->odp = odp;
	backing->origin = start;
	return 0;
}

int rivet_backing_from_user(struct rivet_backing *backing, struct ib_device *ibdev, u64 addr,
			    u64 length, int access)
{
	if (addr > ULONG_MAX || length > ULONG_MAX)
		return -EINVAL;

	backing->writable = ib_access_writable(access);
	if (access & IB_ACCESS_ON_DEMAND)
		return length ? mirror(backing, addr, length) : -EINVAL;
	return pin(backing, ibdev, addr, length, access);
}

/*
 * Whether the exporter never moves the buffer's pages. A CPU mapping pins nothing, and only an
 * attached DMA device can pin a dma-buf, so a GPU's driver could free the pages during a copy.
 */
static bool stays_put(const struct dma_buf *dmabuf)
{
	return !strcmp(dmabuf->exp_name, "udmabuf") || !strcmp(dmabuf->exp_name, "system");
}

/*
 * ib_umem_dmabuf_get() maps a dma-buf for a DMA device. rivet copies with the CPU, so it needs a
 * kernel mapping instead.
 */
int rivet_backing_from_dmabuf(struct rivet_backing *backing, int fd, u64 offset, u64 length,
			      int access)
{
	struct dma_buf *dmabuf = dma_buf_get(fd);
	struct iosys_map map;
	int err;

	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);

	backing->kind = RIVET_REGION_DMABUF;
	backing->dmabuf = dmabuf;
	backing->writable = ib_access_writable(access);
	if (!length || offset > dmabuf->size || length > dmabuf->size - offset)
		return -EINVAL;
	if (backing->writable && !(dmabuf->file->f_mode & FMODE_WRITE))
		return -EACCES;
	if (!stays_put(dmabuf))
		return -EOPNOTSUPP;

	err = dma_buf_vmap_unlocked(dmabuf, &map);
	if (err)
		return err == -ENOMEM ? err : -EOPNOTSUPP;
	err = dma_buf_begin_cpu_access(dmabuf, DMA_BIDIRECTIONAL);
	if (err) {
		dma_buf_vunmap_unlocked(dmabuf, &map);
		return err;
	}

	backing->map = map;
	backing->origin = (unsigned long)map.vaddr + offset;
	return 0;
}

void rivet_backing_release(struct rivet_backing *backing)
{
	if (iosys_map_is_set(&backing->map)) {
		dma_buf_end_cpu_access(backing->dmabuf, DMA_BIDIRECTIONAL);
		dma_buf_vunmap_unlocked(backing->dmabuf, &backing->map);
	}
	if (backing->dmabuf)
		dma_buf_put(backing->dmabuf);
	rivet_odp_abandon(backing->odp);
	kvfree(backing->pages);
	ib_umem_release(backing->umem);
}
