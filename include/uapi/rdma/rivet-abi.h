/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause) */
/*
 * What the rivet module and its provider share.
 *
 * The ordering contract
 * =====================
 *
 * Every ring has a wrapped head and tail and one spare slot. The index that
 * the kernel writes is exact. A wrapped index cannot be advanced by several
 * threads without a lock, so the index that userspace writes is only a hint
 * for observers, and the kernel acts on a word beside the ring instead.
 *
 * Work rings (send queue, receive queue, SRQ)
 * -------------------------------------------
 * A position is (lap << RIVET_POS_LAP_SHIFT | index), so it never repeats. The
 * first one is RIVET_POS_FIRST. Each slot has a state word, which is
 * (position << RIVET_SLOT_POS_SHIFT | tag). A slot whose word names an earlier
 * position is unclaimed.
 *
 *  poster                               kernel
 *  ------                               ------
 *  load-acquire tail: is there room?
 *  CAS-acquire state: -> BUSY
 *  write the entry
 *  CAS state: BUSY -> READY             load-acquire state: READY?
 *                                       copy the entry, check the copy
 *                                       store-release tail
 *
 * The kernel does not wait for a BUSY slot that has a READY one behind it: it
 * advances the tail, swaps BUSY for PASSED and goes on. The slot still belongs
 * to its poster. A poster that meets it on a later lap renews it as BUSY for
 * that lap and takes the next slot. An owner that finds PASSED gives the slot
 * up, by making it READY at the position that the kernel has left behind, and
 * posts again.
 *
 * RIVET_SLOT_SEALED ends an SRQ's ring: posts go on in the resized one.
 *
 * Completion rings
 * ----------------
 * The size is a power of two, and completion number N is in slot N % size.
 *
 *  kernel                               poller
 *  ------                               ------
 *  load-acquire consumed: room?
 *  write the payload and the entry
 *  store-release head                   load-acquire consumed, then head
 *                                       copy entries
 *                                       read barrier, check generation
 *                                       CAS-release consumed
 *
 * A resize copies the unread entries to the new ring and then advances
 * generation with a release. Only the first ring's control block is used.
 *
 * Taken slots
 * -----------
 * A request leaves its work ring as soon as the kernel is done with it. But as
 * on hardware it counts against its queue's depth until the program has polled
 * a completion at or after it. The provider keeps that count in its own memory.
 *
 * It gives the kernel a tag for each queue. The kernel numbers a queue's
 * requests from 1 as it retires them, and writes the tag and the number beside
 * each completion, as struct rivet_release. Whoever polls that completion frees
 * the queue's slots up to that number. A reset frees them up to the numbers in
 * struct rivet_qp_ctl.
 *
 * The receives of a basic SRQ complete on many CQs, in no common order, so each
 * QP numbers those that it has taken. An XRC SRQ has one CQ, and one numbering.
 *
 * Sleeping and waking
 * -------------------
 * Each side stores, runs a FULL barrier, then loads what the other side
 * stores. So at least one of them sees the other.
 *
 *  userspace stores, then loads         the kernel stores, then loads
 *  ----------------------------         -----------------------------
 *  send slot READY; need_doorbell       need_doorbell; send slot state
 *  receive slot READY; QP state         QP state ERR; receive slot state
 *  CQ arm; head                         head; CQ arm
 *
 * A polling thread clears need_doorbell, but a hypervisor can stop it at any time.
 * So while it waits it keeps changing pulse. A poster that finds a pulse waits a
 * moment for it to change, and rings the doorbell if it does not.
 *
 * Userspace may write any mapped byte at any time. That can fail its own
 * queues, and nothing else.
 *
 * Reserved fields and unknown flags must be zero.
 */
#ifndef RIVET_ABI_USER_H
#define RIVET_ABI_USER_H

#include <linux/ioctl.h>
#include <linux/types.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rvt-abi.h>

#define RIVET_ABI_VERSION	2

/* "rivt": far above the ids that enum rdma_driver_id hands out. */
#define RIVET_DRIVER_ID		0x72697674

/* Work rings */

#define RIVET_POS_LAP_SHIFT	16
#define RIVET_POS_INDEX_MASK	0xffff
#define RIVET_POS_FIRST		0x10000

#define RIVET_SLOT_POS_SHIFT	2
#define RIVET_SLOT_TAG_MASK	3

enum rivet_slot_tag {
	RIVET_SLOT_SEALED = 0,	/* the whole word is zero */
	RIVET_SLOT_BUSY = 1,
	RIVET_SLOT_PASSED = 2,
	RIVET_SLOT_READY = 3,
};

/* A destination. Userspace copies it from an address handle as it is. */
struct rivet_av {
	__u8 dgid[16];
	__u32 flow_label;
	__u32 pd_id;
	__u8 sgid_index;
	__u8 hop_limit;
	__u8 traffic_class;
	__u8 sl;
	__u16 dlid;		/* for InfiniBand, as is the next */
	__u8 path;		/* RIVET_AV_* */
	__u8 reserved;
};

#define RIVET_AV_PATH_BITS	0x7f	/* of the source LID */
#define RIVET_AV_GLOBAL		0x80	/* there is a GRH */

/* The same values as enum ibv_send_flags. */
enum rivet_send_flags {
	RIVET_SEND_FENCE = 1,
	RIVET_SEND_SIGNALED = 2,
	RIVET_SEND_SOLICITED = 4,
	RIVET_SEND_INLINE = 8,
};

/* A flush's placement types and level, as its packet has them. */
#define RIVET_FLUSH_TYPES	0x3
#define RIVET_FLUSH_WHOLE	0x10

/* A window's binding. */
struct rivet_bind {
	__aligned_u64 addr;
	__u32 rkey;		/* the window's, with its new low byte */
	__u32 reserved;
	__aligned_u64 length;
	__u32 lkey;		/* the region's */
	__u32 access;		/* enum ib_uverbs_access_flags */
};

struct rivet_swqe {
	__aligned_u64 wr_id;
	__u8 opcode;		/* enum ib_uverbs_wr_opcode */
	__u8 flags;		/* enum rivet_send_flags */
	__u16 count;		/* of SGEs, or of inline bytes */
	union {
		__be32 imm_data;
		__u32 invalidate_rkey;
	};
	union {
		__u32 srqn;		/* for XRC */
		__u32 pkey_index;	/* for the kernel's GSI QP */
	};
	__u32 reserved;
	union {
		struct {
			__aligned_u64 addr;
			__u32 rkey;
			__u32 reserved;
			__aligned_u64 compare_add;	/* or a flush's length */
			__aligned_u64 swap;		/* or its RIVET_FLUSH_* */
		} rdma;
		struct rivet_bind bind;
		struct {
			__u32 qpn;
			__u32 qkey;
			struct rivet_av av;
		} ud;
	};
	struct rvt_wqe_sge sg_list[];	/* or the inline bytes */
};

/* The send ring: struct rvt_rwq with entries that start on a cache line. */
struct rivet_swq {
	__u32 head;
	__u32 tail;
	__u32 reserved[14];
	__u8 wq[];
};

/* The values of enum ibv_qp_state, and one more. */
#define RIVET_QP_STATE_GONE	0xff

/* Starts a QP's mapping. The kernel writes it and never reads it. */
struct rivet_qp_ctl {
	__u32 need_doorbell;
	__u32 state;
	__u32 sends_discarded;	/* the last request that a reset has retired */
	__u32 recvs_discarded;
	__u32 pulse;		/* not 0, and changing, while a polling thread waits for posts */
	__u32 reserved[11];
};

/* Completion rings */

enum rivet_cq_arm {
	RIVET_CQ_ARM_NEXT = 1,
	RIVET_CQ_ARM_SOLICITED = 2,
};

/* In a completion's wc_flags: the value of IBV_WC_WITH_INV. */
#define RIVET_WC_WITH_INV	8

/* Which slots of a work queue are free once a completion has been polled. */
struct rivet_release {
	__u32 tag;		/* the queue's */
	__u32 number;		/* of the completion's request */
};

/*
 * Starts a CQ's mapping, and struct rvt_cq_wc follows it. With timestamps, a
 * 64-bit word for each slot follows that: nanoseconds of CLOCK_MONOTONIC. With
 * RIVET_CQ_RELEASES, a struct rivet_release for each slot comes last.
 *
 * If the CQ ignores overruns, the kernel too advances @consumed, by
 * compare-and-swap, to take the oldest entry's slot when the ring is full.
 */
struct rivet_cq_ctl {
	__aligned_u64 consumed;	/* completions polled so far */
	__u32 reserved0[14];
	__u32 arm;		/* set by userspace, cleared by the kernel */
	__u32 generation;	/* resizes so far */
	__u32 gone;		/* the kernel has destroyed the CQ */
	__u32 reserved1[13];
};

/* Commands */

/* Arguments for mmap() on the context's command descriptor. */
struct rivet_mmap_info {
	__aligned_u64 offset;
	__aligned_u64 length;
};

/*
 * Starts the driver data for creating a QP, a CQ or an SRQ. If it is not all
 * zero, the rings live in these pages of the caller's, and there is nothing to map.
 */
struct rivet_ring_memory {
	__aligned_u64 addr;
	__aligned_u64 length;
};

struct rivet_create_qp_req {
	struct rivet_ring_memory memory;
	__u32 send_tag;
	__u32 recv_tag;
};

struct rivet_create_srq_req {
	struct rivet_ring_memory memory;
	__u32 tag;			/* used for XRC */
	__u32 reserved;
};

enum rivet_create_cq_flags {
	RIVET_CQ_RELEASES = 1,
};

struct rivet_create_cq_req {
	struct rivet_ring_memory memory;
	__u32 flags;
	__u32 reserved;
};

/* Each part of a mapping starts at a multiple of this, and so does a send entry. */
#define RIVET_RING_ALIGN	64

/* A work ring's place in its mapping. It holds slots - 1 requests. */
struct rivet_ring_info {
	__u32 ring_offset;	/* struct rivet_swq or struct rvt_rwq */
	__u32 state_offset;	/* a 64-bit word for each slot */
	__u32 slots;
	__u32 stride;
};

enum rivet_context_flags {
	RIVET_CONTEXT_POLL = 1,
};

struct rivet_alloc_context_req {
	__u32 abi_version;
	__u32 flags;
	__aligned_u64 reserved;
};

struct rivet_alloc_context_resp {
	__u32 abi_version;
	__u32 max_qp;
	__u32 max_wr;
	__u32 max_sge;
	__u32 max_inline;
	__u32 max_cqe;
	/* These are the model's values of the same names, which the provider applies. */
	__u32 max_sge_rd;
	__u16 send_errno;
	__u16 recv_errno;
	__u32 min_inline;
	__u32 reserved;
};

enum rivet_reg_mr_flags {
	RIVET_REG_MR_NULL = 1,	/* it reads as zeros, and discards what is written */
};

struct rivet_reg_mr_req {
	__u32 flags;
	__u32 reserved;
};

/* The bytes of one call for advice that waits. */
#define RIVET_MAX_PREFETCH	(1U << 26)

struct rivet_query_dm_resp {
	struct rivet_mmap_info map;
	__aligned_u64 length;
};

struct rivet_create_ah_resp {
	struct rivet_av av;
};

struct rivet_create_cq_resp {
	struct rivet_mmap_info map;
	__u32 slots;
	__u32 reserved;
};

struct rivet_create_srq_resp {
	struct rivet_mmap_info map;
	struct rivet_ring_info ring;
};

struct rivet_create_qp_resp {
	struct rivet_mmap_info map;
	struct rivet_ring_info sq;
	struct rivet_ring_info rq;	/* all zero with an SRQ */
	__u32 opcodes;			/* a bit for each that the QP takes */
	__u32 inline_opcodes;
};

/*
 * Methods for RDMA_VERBS_IOCTL.
 *
 * A resize takes two steps, so that the new ring is mapped before it is used:
 * a STAGE method allocates it, and the standard resize command moves to it.
 */
enum rivet_objects {
	RIVET_OBJECT_DOORBELL = (1U << UVERBS_ID_NS_SHIFT),
	RIVET_OBJECT_RING,
	RIVET_OBJECT_CONTEXT,
};

enum rivet_doorbell_methods {
	RIVET_METHOD_DOORBELL_OPEN = (1U << UVERBS_ID_NS_SHIFT),
};

enum rivet_doorbell_open_attrs {
	RIVET_ATTR_DOORBELL_FD = (1U << UVERBS_ID_NS_SHIFT),
};

enum rivet_ring_methods {
	RIVET_METHOD_STAGE_CQ = (1U << UVERBS_ID_NS_SHIFT),
	RIVET_METHOD_STAGE_SRQ,
};

enum rivet_stage_attrs {
	RIVET_ATTR_STAGE_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
	RIVET_ATTR_STAGE_DEPTH,		/* __u32 */
	RIVET_ATTR_STAGE_RESP,		/* the object's create response */
	RIVET_ATTR_STAGE_MEMORY,	/* optional: struct rivet_ring_memory */
};

/* For a process that has imported the context. */
enum rivet_context_methods {
	RIVET_METHOD_CONTEXT_QUERY = (1U << UVERBS_ID_NS_SHIFT),  /* its creation's response */
	RIVET_METHOD_CONTEXT_HAS_PD,	/* fails unless the handle is a domain's */
};

/* Of UVERBS_OBJECT_DM. */
enum rivet_dm_methods {
	RIVET_METHOD_DM_QUERY = (1U << UVERBS_ID_NS_SHIFT),
};

/* Of UVERBS_OBJECT_QP: from now on, the peer's sends and writes land in ascending order. */
enum rivet_qp_methods {
	RIVET_METHOD_QP_KEEP_ORDER = (1U << UVERBS_ID_NS_SHIFT),
};

/* Those methods take whichever of these they need. */
enum rivet_attrs {
	RIVET_ATTR_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
	RIVET_ATTR_RESP,
};

/* On a doorbell descriptor. The argument is the QP's number. */
#define RIVET_IOCTL_DOORBELL	_IO(0x1b, 0xd0)

#endif /* RIVET_ABI_USER_H */
