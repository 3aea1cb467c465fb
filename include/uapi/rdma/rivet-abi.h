/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause) */
/*
 * The ABI between the rivet module and its libibverbs provider: the rings that
 * both map, and the driver data of commands.
 *
 * A "poster" is a program's thread that posts a work request, and a "poller" is
 * one that polls a CQ. Neither takes a lock. "CAS" is compare-and-swap.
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
 * A position is (lap << RIVET_POS_LAP_SHIFT | index), where the lap counts the
 * trips around the ring, so a position never repeats. The first one is
 * RIVET_POS_FIRST. Each slot has a state word, which is
 * (position << RIVET_SLOT_POS_SHIFT | enum rivet_slot_tag). A slot whose word
 * holds a position of an earlier lap is unclaimed.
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
 * A poster can stall while its slot is BUSY, and must not hold up the others.
 * Once a later slot is READY, the kernel advances the tail, swaps BUSY for
 * PASSED and goes on. The passed slot still belongs to the stalled poster, which
 * may yet write to it. Another poster that meets the slot on a later lap
 * therefore marks it BUSY for that lap, on the owner's behalf, and takes the next
 * slot. When the owner resumes and finds PASSED, it gives the slot up by marking
 * it READY at the position that the kernel has already left behind. It then
 * posts its request again.
 *
 * When an SRQ is resized, the kernel writes RIVET_SLOT_SEALED into the first
 * unclaimed slot of the old ring. A poster that finds it moves to the new ring.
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
 * The provider gives the kernel a tag for each queue. The kernel numbers a queue's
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
 * In each row below, each side stores, runs a FULL barrier, and then loads what
 * the other side stores. At least one of them therefore sees the other's store.
 * Otherwise a send could stay unexecuted, a receive unflushed, or a completion
 * without its event.
 *
 *  userspace stores, then loads         the kernel stores, then loads
 *  ----------------------------         -----------------------------
 *  send slot READY; need_doorbell       need_doorbell; send slot state
 *  receive slot READY; QP state         QP state ERR; receive slot state
 *  CQ arm; head                         head; CQ arm
 *
 * While the kernel's optional polling thread watches a send queue, need_doorbell
 * is clear. A hypervisor can stop that thread at any time, and posts would then
 * go unnoticed. The thread therefore keeps changing the QP's pulse word while it
 * waits for posts. A poster that reads a nonzero pulse waits a moment for it to
 * change, and rings the doorbell if it does not.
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

/*
 * An address vector. The kernel returns it when it creates an address handle, and the
 * provider copies it unchanged into each UD request.
 */
struct rivet_av {
	__u8 dgid[16];
	__u32 flow_label;
	__u32 pd_id;
	__u8 sgid_index;
	__u8 hop_limit;
	__u8 traffic_class;
	__u8 sl;
	__u16 dlid;		/* InfiniBand only */
	__u8 path;		/* InfiniBand only: RIVET_AV_* */
	__u8 reserved;
};

#define RIVET_AV_PATH_BITS	0x7f	/* the path bits of the source LID */
#define RIVET_AV_GLOBAL		0x80	/* there is a GRH */

/* The same values as enum ibv_send_flags. */
enum rivet_send_flags {
	RIVET_SEND_FENCE = 1,
	RIVET_SEND_SIGNALED = 2,
	RIVET_SEND_SOLICITED = 4,
	RIVET_SEND_INLINE = 8,
};

/*
 * The bits of rdma.swap in a flush request: the placement types, and whether the flush
 * covers the whole region. They have the same positions as in the flush's packet.
 */
#define RIVET_FLUSH_TYPES	0x3
#define RIVET_FLUSH_WHOLE	0x10

/* The arguments of a request that binds a memory window. */
struct rivet_bind {
	__aligned_u64 addr;
	__u32 rkey;		/* the window's rkey, with its new low byte */
	__u32 reserved;
	__aligned_u64 length;
	__u32 lkey;		/* the lkey of the region to bind to */
	__u32 access;		/* enum ib_uverbs_access_flags */
};

/* An entry of the send ring. */
struct rivet_swqe {
	__aligned_u64 wr_id;
	__u8 opcode;		/* enum ib_uverbs_wr_opcode */
	__u8 flags;		/* enum rivet_send_flags */
	__u16 count;		/* the number of SGEs, or of inline bytes */
	union {
		__be32 imm_data;
		__u32 invalidate_rkey;
	};
	union {
		__u32 srqn;		/* for XRC */
		__u32 pkey_index;	/* for the kernel's GSI QP */
	};
	__u32 site;		/* where it was posted, or 0; see rivet-watch.h */
	union {
		struct {
			__aligned_u64 addr;
			__u32 rkey;
			__u32 reserved;
			__aligned_u64 compare_add;	/* for a flush: its length */
			__aligned_u64 swap;		/* for a flush: RIVET_FLUSH_* */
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

/* rivet_qp_ctl.state is an enum ibv_qp_state, or this once the kernel has destroyed the QP. */
#define RIVET_QP_STATE_GONE	0xff

/*
 * The control block at the start of a QP's mapping. The kernel writes it, and reads back only
 * the two sites, which a watched program's provider writes; see rivet-watch.h.
 *
 * A reset discards requests without completions. @sends_discarded and @recvs_discarded
 * then give the number of each queue's last retired request, so that the provider can
 * free the slots up to it. See "Taken slots" above.
 */
struct rivet_qp_ctl {
	__u32 need_doorbell;
	__u32 state;
	__u32 sends_discarded;
	__u32 recvs_discarded;
	__u32 pulse;		/* not 0, and changing, while a polling thread waits for posts */
	__u32 site;		/* where the QP was created */
	__u32 recv_site;	/* where its last receive was posted */
	__u32 reserved[9];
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
	__u32 tag;		/* the tag that the provider gave the queue */
	__u32 number;		/* the number of the request that completed */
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
 * The first member of the driver data for creating a QP, a CQ or an SRQ. If it is all
 * zero, the kernel allocates the rings. Otherwise the kernel pins these pages of the
 * caller's and puts the rings there, and there is nothing to mmap().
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
	__u32 tag;			/* marks an XRC SRQ's completions; see "Taken slots" */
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
	/*
	 * The provider enforces these values of the device's model. rivet-limits.h describes
	 * them, with min_inline as min_inline_data.
	 */
	__u32 max_sge_rd;
	__u16 send_errno;
	__u16 recv_errno;
	__u32 min_inline;
	__u32 watch_flags;	/* enum rivet_watch_flags, or 0 if nobody watches the context */
};

enum rivet_reg_mr_flags {
	RIVET_REG_MR_NULL = 1,	/* the region reads as zeros, and discards writes */
};

struct rivet_reg_mr_req {
	__u32 flags;
	__u32 reserved;
};

/*
 * The most bytes that one advise_mr command may cover if it waits for the pages
 * (IBV_ADVISE_MR_FLAG_FLUSH). Removing the device waits for the command, so it must be
 * short.
 */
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
	__u32 opcodes;			/* a bit for each opcode that the QP supports */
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

/*
 * Methods for a process that has imported a context, and so has not seen it being
 * created. RIVET_METHOD_CONTEXT_QUERY returns struct rivet_alloc_context_resp.
 */
enum rivet_context_methods {
	RIVET_METHOD_CONTEXT_QUERY = (1U << UVERBS_ID_NS_SHIFT),
	RIVET_METHOD_CONTEXT_HAS_PD,	/* fails unless the handle names a PD */
};

/* A method of UVERBS_OBJECT_DM. It returns struct rivet_query_dm_resp. */
enum rivet_dm_methods {
	RIVET_METHOD_DM_QUERY = (1U << UVERBS_ID_NS_SHIFT),
};

/*
 * A method of UVERBS_OBJECT_QP. After it, the QP places the bytes of each incoming send
 * and RDMA write in ascending order.
 */
enum rivet_qp_methods {
	RIVET_METHOD_QP_KEEP_ORDER = (1U << UVERBS_ID_NS_SHIFT),
};

/* The attributes of the context, DM and QP methods. Each method takes only those that it needs. */
enum rivet_attrs {
	RIVET_ATTR_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
	RIVET_ATTR_RESP,
};

/*
 * The doorbell, which has the kernel run a QP's queues. It is an ioctl on the descriptor
 * from RIVET_METHOD_DOORBELL_OPEN, and its argument is the QP's number. rivet-watch.h has
 * that descriptor's other ioctls.
 */
#define RIVET_IOCTL_DOORBELL	_IO(0x1b, 0xd0)

#endif /* RIVET_ABI_USER_H */
