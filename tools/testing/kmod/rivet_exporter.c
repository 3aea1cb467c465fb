// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * dma-bufs of an exporter that rivet does not know, like a GPU's. ioctl 0 on
 * /dev/rivet_exporter returns one; its argument says whether the CPU can map it.
 */
#include <linux/dma-buf.h>
#include <linux/miscdevice.h>
#include <linux/module.h>

static struct sg_table *no_dma(struct dma_buf_attachment *attachment,
			       enum dma_data_direction direction)
{
	return ERR_PTR(-EIO);
}

static void end_dma(struct dma_buf_attachment *attachment, struct sg_table *table,
		    enum dma_data_direction direction)
{
}

static void nothing(struct dma_buf *dmabuf)
{
}

static int map_for_cpu(struct dma_buf *dmabuf, struct iosys_map *map)
{
	iosys_map_set_vaddr(map, dmabuf->priv);
	return 0;
}

static const struct dma_buf_ops ops[] = {
	{ .map_dma_buf = no_dma, .unmap_dma_buf = end_dma, .release = nothing },
	{ .map_dma_buf = no_dma, .unmap_dma_buf = end_dma, .release = nothing,
	  .vmap = map_for_cpu },
};

static long export(struct file *file, unsigned int command, unsigned long mappable)
{
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct dma_buf *dmabuf;
	int fd;

	if (command)
		return -ENOTTY;

	info.ops = &ops[!!mappable];
	info.size = PAGE_SIZE;
	info.flags = O_RDWR;
	info.priv = ZERO_SIZE_PTR;
	dmabuf = dma_buf_export(&info);
	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);

	fd = dma_buf_fd(dmabuf, O_CLOEXEC);
	if (fd < 0)
		dma_buf_put(dmabuf);
	return fd;
}

static const struct file_operations fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = export,
	.compat_ioctl = export,
};

static struct miscdevice exporter = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &fops,
};
module_misc_device(exporter);

MODULE_DESCRIPTION("Exports dma-bufs that rivet must refuse");
MODULE_INFO(import_ns, "DMA_BUF");
MODULE_LICENSE("Dual BSD/GPL");
