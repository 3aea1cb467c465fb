/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Makes older kernels look like the newest one. probes.c tells which parts a
 * kernel needs.
 */
#ifndef RIVET_COMPAT_H
#define RIVET_COMPAT_H

#include <crypto/hash.h>
#include <linux/crc32.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <rdma/ib_pack.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

#include "probes.h"

#ifdef RIVET_HAVE_LINUX_UNALIGNED
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

#if !defined(CONFIG_INFINIBAND_VIRT_DMA) || !defined(CONFIG_MMU_NOTIFIER)
#error "rivet needs CONFIG_INFINIBAND and CONFIG_MMU_NOTIFIER, and no CONFIG_HIGHMEM"
#endif

/* MODULE_IMPORT_NS() took a bare word before it took a string. */
#define RIVET_IMPORT_NS(name) MODULE_INFO(import_ns, name)

/* Flush and atomic write came together. Without them, no QP takes these opcodes. */
#ifdef RIVET_HAVE_FLUSH
#define RIVET_FLUSH_CAP	IB_DEVICE_FLUSH_GLOBAL
#define RIVET_FLUSH_CAPS (IB_DEVICE_FLUSH_GLOBAL | IB_DEVICE_ATOMIC_WRITE)
#else
#define RIVET_FLUSH_CAP		0
#define RIVET_FLUSH_CAPS	0
#define IB_WR_FLUSH		14
#define IB_WR_ATOMIC_WRITE	15
#define IB_WC_FLUSH		8
#define IB_WC_ATOMIC_WRITE	9
#define IB_OPCODE_FLUSH		0x1c
#define IB_OPCODE_ATOMIC_WRITE	0x1d
#define IB_ACCESS_FLUSH_GLOBAL	BIT(8)
#endif

#ifndef RIVET_HAVE_ODP_FLUSH
#define IB_ODP_SUPPORT_FLUSH		0
#define IB_ODP_SUPPORT_ATOMIC_WRITE	0
#endif

#ifndef RIVET_HAVE_VMAP_UNLOCKED
#define dma_buf_vmap_unlocked dma_buf_vmap
#define dma_buf_vunmap_unlocked dma_buf_vunmap
#endif

#ifdef RIVET_HAVE_GUP_WITH_VMAS
#define get_user_pages_remote(mm, start, count, flags, pages, locked) \
	get_user_pages_remote(mm, start, count, flags, pages, NULL, locked)
#endif

#ifdef RIVET_HAVE_DMABUF_MR_UDATA
#define rivet_dmabuf_attrs ib_udata
#else
#define rivet_dmabuf_attrs uverbs_attr_bundle
#endif

#ifndef RIVET_HAVE_WQ_PERCPU
#define WQ_PERCPU 0
#endif

#ifndef TIF_NEED_RESCHED_LAZY
#define TIF_NEED_RESCHED_LAZY TIF_NEED_RESCHED
#endif

#ifndef RIVET_HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#endif

#ifndef RIVET_HAVE_VIRT_DMA_TO_PTR
static inline void *ib_virt_dma_to_ptr(u64 dma_addr)
{
	return (void *)(uintptr_t)dma_addr;
}
#endif

#ifdef RIVET_HAVE_CREATE_CQ_BUNDLE
#define rivet_cq_attrs uverbs_attr_bundle
static inline struct ib_udata *rivet_cq_udata(struct uverbs_attr_bundle *attrs)
{
	return attrs ? &attrs->driver_udata : NULL;
}
#else
#define rivet_cq_attrs ib_udata
static inline struct ib_udata *rivet_cq_udata(struct ib_udata *udata)
{
	return udata;
}
#endif

#ifndef RIVET_HAVE_NAME_ASSIGNED_BY_USER
static inline void ib_mark_name_assigned_by_user(struct ib_device *ibdev)
{
}
#endif

#ifndef RIVET_HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*fn)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = fn;
}
#endif

/*
 * Newer cores raise port events themselves, but not for a bond. An empty hook
 * stops them, and leaves the events to the driver as older cores do.
 */
#ifdef RIVET_HAVE_REPORT_PORT_EVENT
static inline void rivet_no_port_event(struct ib_device *ibdev,
				       struct net_device *ndev,
				       unsigned long event)
{
}

#define RIVET_OWN_PORT_EVENTS .report_port_event = rivet_no_port_event,
#else
#define RIVET_OWN_PORT_EVENTS
#endif

#ifdef RIVET_HAVE_REG_MR_DMAH
#define RIVET_DMAH_PARAM struct ib_dmah *dmah,
#else
#define RIVET_DMAH_PARAM
#endif

#ifndef RIVET_HAVE_RESIZE_USER_CQ
#define resize_user_cq resize_cq
#endif

#ifdef RIVET_HAVE_RESIZE_CQ_UNSIGNED
#define rivet_cqe_count unsigned int
#else
#define rivet_cqe_count int
#endif

#ifdef RIVET_HAVE_FILL_SRQ
#define RIVET_FILL_SRQ .fill_res_srq_entry = rivet_fill_srq,
#else
#define RIVET_FILL_SRQ
#endif

/* Newer cores let a driver extend struct rdma_counter, and insist on it. */
#ifdef RIVET_HAVE_COUNTER_INIT
static inline void rivet_no_counter_init(struct rdma_counter *counter)
{
}

#define RIVET_COUNTER_INIT .counter_init = rivet_no_counter_init,
#else
#define RIVET_COUNTER_INIT
#endif

#ifdef RIVET_HAVE_COUNTER_SIZE
#define RIVET_COUNTER_SIZE .size_rdma_counter = sizeof(struct rdma_counter),
#else
#define RIVET_COUNTER_SIZE
#endif

#ifdef RIVET_HAVE_COUNTER_BIND_PORT
#define RIVET_AND_PORT(param) param, u32 port_num
#else
#define RIVET_AND_PORT(param) param
#endif

#ifndef RIVET_HAVE_UMEM_GET_VA
#define ib_umem_get_va ib_umem_get
#endif

#ifdef RIVET_HAVE_TUNNEL_SETUP_SK
#define rivet_tunnel_to_set_up(sock) ((sock)->sk)
#else
#define rivet_tunnel_to_set_up(sock) (sock)
#endif

#ifdef RIVET_HAVE_TUNNEL_RELEASE_SK
#define rivet_tunnel_to_release(sock) ((sock)->sk)
#else
#define rivet_tunnel_to_release(sock) (sock)
#endif

/* Older kernels reach the CPU's CRC instructions only through the crypto API. */
#if defined(RIVET_HAVE_FAST_CRC32) || !IS_ENABLED(CONFIG_CRYPTO_HASH2)
#define RIVET_CRC32_BY_CRYPTO 0
#else
#define RIVET_CRC32_BY_CRYPTO 1
#endif

struct rivet_crc32 {
	struct crypto_shash *hash;
};

static inline void rivet_crc32_init(struct rivet_crc32 *engine)
{
	struct crypto_shash *hash;

	if (!RIVET_CRC32_BY_CRYPTO)
		return;
	hash = crypto_alloc_shash("crc32", 0, 0);
	if (IS_ERR(hash))
		return;
	if (crypto_shash_descsize(hash) == sizeof(u32))
		engine->hash = hash;
	else
		crypto_free_shash(hash);
}

static inline void rivet_crc32_exit(struct rivet_crc32 *engine)
{
	if (RIVET_CRC32_BY_CRYPTO && engine->hash)
		crypto_free_shash(engine->hash);
}

/* As crc32_le(). Such a hash's whole state is the CRC so far. */
static inline u32 rivet_crc32(const struct rivet_crc32 *engine, u32 crc, const void *data,
			      u32 size)
{
	u8 room[sizeof(struct shash_desc) + sizeof(u32)] __aligned(__alignof__(struct shash_desc));
	struct shash_desc *desc = (void *)room;

	if (!RIVET_CRC32_BY_CRYPTO || !engine->hash || size < SZ_128)
		return crc32_le(crc, data, size);

	desc->tfm = engine->hash;
	*(u32 *)shash_desc_ctx(desc) = crc;
	crypto_shash_update(desc, data, size);
	return *(u32 *)shash_desc_ctx(desc);
}

#endif
