/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The driver is written for the newest kernel. Kbuild puts this header in front of each
 * of its files, to make an older kernel look like that one. probes.c finds out which of
 * these shims a kernel needs.
 */
#ifndef RIVET_COMPAT_H
#define RIVET_COMPAT_H

/* Include these first, because the macros below would otherwise rewrite their declarations. */
#include <linux/crc32.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <rdma/ib_pack.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

#include "probes.h"

#if !defined(CONFIG_INFINIBAND_VIRT_DMA) || !defined(CONFIG_MMU_NOTIFIER)
#error "rivet needs CONFIG_INFINIBAND and CONFIG_MMU_NOTIFIER, and no CONFIG_HIGHMEM"
#endif

/* The driver passes a string to MODULE_IMPORT_NS(), but older kernels expect a bare word. */
#undef MODULE_IMPORT_NS
#define MODULE_IMPORT_NS(name) MODULE_INFO(import_ns, name)

/*
 * The kernel gained the flush and atomic write operations together. Without them the
 * capability bits are 0, so no QP accepts either, and the other values only let the driver
 * compile.
 */
#ifndef RIVET_HAVE_FLUSH
#define IB_DEVICE_FLUSH_GLOBAL	0
#define IB_DEVICE_ATOMIC_WRITE	0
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

#ifndef RIVET_HAVE_WQ_PERCPU
#define WQ_PERCPU 0
#endif

#ifndef __flatten
#define __flatten __attribute__((flatten))
#endif

#ifndef TIF_NEED_RESCHED_LAZY
#define TIF_NEED_RESCHED_LAZY TIF_NEED_RESCHED
#endif

#ifndef RIVET_HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}

static inline void vm_flags_clear(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags &= ~flags;
}
#endif

/* No kernel exports task_exec_state_get_dumpable(), and older ones keep the value in the mm. */
#include <linux/sched/coredump.h>
#ifdef RIVET_HAVE_EXEC_STATE
#include <linux/sched/exec_state.h>

/* Call it under RCU. */
static inline int rivet_compat_dumpable(struct task_struct *task)
{
	return READ_ONCE(rcu_dereference(task->exec_state)->dumpable);
}
#else
#define TASK_DUMPABLE_OWNER SUID_DUMP_USER

/* Only for the current task. */
static inline int rivet_compat_dumpable(struct task_struct *task)
{
	return task->mm ? get_dumpable(task->mm) : SUID_DUMP_DISABLE;
}
#endif
#define task_exec_state_get_dumpable rivet_compat_dumpable

#ifndef RIVET_HAVE_VIRT_DMA_TO_PTR
static inline void *ib_virt_dma_to_ptr(u64 dma_addr)
{
	return (void *)(uintptr_t)dma_addr;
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

#ifndef RIVET_HAVE_UMEM_GET_VA
#define ib_umem_get_va ib_umem_get
#endif

#if !defined(RIVET_HAVE_TUNNEL_SETUP_SK) || !defined(RIVET_HAVE_TUNNEL_RELEASE_SK)
#include <net/udp_tunnel.h>
#endif

#ifndef RIVET_HAVE_TUNNEL_SETUP_SK
#define setup_udp_tunnel_sock(net, sk, config) setup_udp_tunnel_sock(net, (sk)->sk_socket, config)
#endif

#ifndef RIVET_HAVE_TUNNEL_RELEASE_SK
#define udp_tunnel_sock_release(sk) udp_tunnel_sock_release((sk)->sk_socket)
#endif

#include "crc32.h"
#include "device_ops.h"
#include "udmabuf.h"
#include "vhost_task.h"

#endif
