// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * One probe for each kernel API change that rivet follows. A probe compiles only if the
 * kernel has the API that it names. Distributions backport such changes one by one, so the
 * version number does not tell which ones a kernel has. probes.mk compiles this file, and
 * it is never linked.
 */
#include <linux/crc32.h>
#include <linux/dma-buf.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <net/udp_tunnel.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

static const struct ib_device_ops ops;

#define HAS_OP(op) static_assert(sizeof(ops.op))
#define HAS_FUNCTION(name) static_assert(sizeof(typeof(name) *))
#define OP_IS(op, type) static_assert(__same_type(ops.op, type))

#ifdef PROBE_FLUSH
static_assert(IB_WR_FLUSH && IB_WR_ATOMIC_WRITE);
#endif

#ifdef PROBE_ODP_FLUSH
static_assert(IB_ODP_SUPPORT_FLUSH && IB_ODP_SUPPORT_ATOMIC_WRITE);
#endif

#ifdef PROBE_VMAP_UNLOCKED
HAS_FUNCTION(dma_buf_vmap_unlocked);
#endif

#ifdef PROBE_GUP_WITH_VMAS
static_assert(__same_type(&get_user_pages_remote,
			  long (*)(struct mm_struct *, unsigned long, unsigned long, unsigned int,
				   struct page **, struct vm_area_struct **, int *)));
#endif

#ifdef PROBE_DMABUF_MR_UDATA
OP_IS(reg_user_mr_dmabuf, struct ib_mr *(*)(struct ib_pd *, u64, u64, u64, int, int,
					    struct ib_udata *));
#endif

#ifdef PROBE_EXEC_STATE
static_assert(sizeof(current->exec_state));
#endif

#ifdef PROBE_VM_FLAGS_SET
HAS_FUNCTION(vm_flags_set);
#endif

#ifdef PROBE_VIRT_DMA_TO_PTR
HAS_FUNCTION(ib_virt_dma_to_ptr);
#endif

#ifdef PROBE_CREATE_CQ_BUNDLE
OP_IS(create_cq, int (*)(struct ib_cq *, const struct ib_cq_init_attr *,
			 struct uverbs_attr_bundle *));
#endif

#ifdef PROBE_NAME_ASSIGNED_BY_USER
HAS_FUNCTION(ib_mark_name_assigned_by_user);
#endif

#ifdef PROBE_HRTIMER_SETUP
HAS_FUNCTION(hrtimer_setup);
#endif

#ifdef PROBE_REPORT_PORT_EVENT
HAS_OP(report_port_event);
#endif

#ifdef PROBE_REG_MR_DMAH
OP_IS(reg_user_mr, struct ib_mr *(*)(struct ib_pd *, u64, u64, u64, int,
				     struct ib_dmah *, struct ib_udata *));
#endif

#ifdef PROBE_RESIZE_USER_CQ
HAS_OP(resize_user_cq);
#endif

#ifdef PROBE_RESIZE_CQ_UNSIGNED
OP_IS(resize_user_cq, int (*)(struct ib_cq *, unsigned int, struct ib_udata *));
#endif

#ifdef PROBE_FILL_SRQ
HAS_OP(fill_res_srq_entry);
#endif

#ifdef PROBE_COUNTER_INIT
HAS_OP(counter_init);
#endif

#ifdef PROBE_COUNTER_SIZE
HAS_OP(size_rdma_counter);
#endif

#ifdef PROBE_COUNTER_BIND_PORT
OP_IS(counter_unbind_qp, int (*)(struct ib_qp *, u32));
#endif

#ifdef PROBE_UMEM_GET_VA
HAS_FUNCTION(ib_umem_get_va);
#endif

#ifdef PROBE_VHOST_TASK
#include <linux/sched/vhost_task.h>
static_assert(__same_type(&vhost_task_create,
			  struct vhost_task *(*)(bool (*)(void *), void (*)(void *), void *,
						 const char *)));
#endif

#ifdef PROBE_WQ_PERCPU
static_assert(WQ_PERCPU);
#endif

#ifdef PROBE_FAST_CRC32
HAS_FUNCTION(crc32_optimizations);
#endif

#ifdef PROBE_TUNNEL_SETUP_SK
static_assert(__same_type(&setup_udp_tunnel_sock,
			  void (*)(struct net *, struct sock *, struct udp_tunnel_sock_cfg *)));
#endif

#ifdef PROBE_TUNNEL_RELEASE_SK
static_assert(__same_type(&udp_tunnel_sock_release, void (*)(struct sock *)));
#endif
