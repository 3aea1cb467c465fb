/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause) */
/*
 * A watch is a descriptor from which its owner reads what the owner's descendants do on
 * rivet's devices, or what crosses one port. RIVET_WATCH_OP_OPEN in rivet-netlink.h makes one.
 *
 * read() returns whole records, each padded to a multiple of 8 bytes, and needs a buffer of
 * at least RIVET_MAX_RECORD bytes. It never blocks, but fails with EAGAIN; use poll(). It
 * returns 0 once a captured port is gone.
 *
 * A watched program's provider adds its own records, which are called notes. The kernel does
 * not look into a note, so a reader must check it.
 */
#ifndef RIVET_WATCH_USER_H
#define RIVET_WATCH_USER_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* The provider gets these in struct rivet_alloc_context_resp. */
enum rivet_watch_flags {
	RIVET_WATCH_PROGRAMS = 1,	/* the owner's descendants are watched, and not a port */
	RIVET_WATCH_PACKETS = 2,
	RIVET_WATCH_TIMELINE = 4,	/* marks from the kernel, and spans from the provider */
	RIVET_WATCH_CALLS = 8,		/* a note for each control verb */
	RIVET_WATCH_POISON = 16,	/* undefined fields of a completion are overwritten */
	RIVET_WATCH_SOURCES = 32,	/* a send's buffers are compared at its completion */
};

#define RIVET_MAX_RECORD	16384
#define RIVET_MAX_NOTE		8192

enum rivet_record_type {
	RIVET_RECORD_NOTE = 1,		/* struct rivet_note */
	RIVET_RECORD_FINDING,		/* one netlink nest of enum rivet_conn_attr */
	RIVET_RECORD_PACKET,		/* struct rivet_captured */
	RIVET_RECORD_MARK,		/* struct rivet_mark */
	RIVET_RECORD_UNWATCHED,		/* nothing: a descendant that may not be watched */
};

struct rivet_record {
	__u32 size;			/* with this header, and without the padding */
	__u32 type;			/* enum rivet_record_type */
	__aligned_u64 time;		/* nanoseconds of CLOCK_REALTIME */
	__u32 pid;			/* as the reader sees it; 0 for a packet */
	__u32 reserved;
	char process[16];
	char device[64];
};

enum rivet_captured_link {
	RIVET_CAPTURED_ROCE,
	RIVET_CAPTURED_IB,
	RIVET_CAPTURED_IB_GLOBAL,	/* with a GRH */
};

/*
 * A packet's addresses. Its transport headers follow, from the BTH on, and then as much of
 * its payload as the watch keeps. Padding and CRCs are left out.
 */
struct rivet_captured {
	__u8 sgid[16];
	__u8 dgid[16];
	__u32 flow_label;
	__u32 length;			/* of the transport headers and the whole payload */
	__u16 slid;
	__u16 dlid;
	__u16 udp_port;			/* the source port, on RoCE */
	__u8 link;			/* enum rivet_captured_link */
	__u8 traffic_class;
	__u8 hop_limit;
	__u8 sl;
	__u8 incoming;
	__u8 reserved[5];
};

/* A QP has sent a segment again, or has changed its state. */
struct rivet_mark {
	__u32 qpn;
	__u32 value;			/* the PSN of a retry, or the new enum ibv_qp_state */
	char retry[24];			/* the reason for a retry; empty for a new state */
};

/* Records that the kernel dropped, because the reader was too slow or memory was short. */
struct rivet_watch_losses {
	__aligned_u64 findings;
	__aligned_u64 packets;
	__aligned_u64 marks;
};

/* Adds a finding for each request that is stalled now, and each unanswered connection. */
#define RIVET_IOCTL_SURVEY	_IO(0x1b, 0xe0)
#define RIVET_IOCTL_LOSSES	_IOR(0x1b, 0xe1, struct rivet_watch_losses)

/*
 * Notes. A "site" is a nonzero number that stands for a call stack. A provider describes each
 * site in a RIVET_NOTE_STACK before it uses the number.
 */
enum rivet_note_kind {
	RIVET_NOTE_STACK = 1,	/* @text has a line for each frame: hex offset, space, file */
	RIVET_NOTE_FINDING,	/* @name is the check's */
	RIVET_NOTE_RECOVERY,	/* @call has succeeded after a finding that may be a probe */
	RIVET_NOTE_NEED,	/* the program needs @value of the model's limit @name */
	RIVET_NOTE_CALL,	/* @text has the arguments, and @name the result */
	RIVET_NOTE_SPANS,	/* @text is an array of struct rivet_span_edge */
};

enum rivet_note_flags {
	RIVET_NOTE_WR_ID = 1,		/* @value is a wr_id */
	RIVET_NOTE_UNSURE = 2,		/* the program may be right */
	RIVET_NOTE_MAY_BE_PROBE = 4,	/* a RIVET_NOTE_RECOVERY may follow */
	RIVET_NOTE_PROBE = 8,
	RIVET_NOTE_SRQ = 16,		/* @qpn is the handle of an SRQ */
};

struct rivet_note {
	__u32 size;			/* with @text */
	__u16 kind;			/* enum rivet_note_kind */
	__u16 flags;			/* enum rivet_note_flags */
	__u32 err;			/* the errno of @call, or 0 */
	__u32 qpn;			/* or 0 */
	__u32 site;
	__u32 other_site;		/* where the object in question was made or removed */
	__aligned_u64 value;
	char name[32];
	char call[32];
	char text[];
};

#define RIVET_SPAN_RECV		0xff

/* A request has been posted, or its completion has been polled. */
struct rivet_span_edge {
	__aligned_u64 wr_id;
	__u32 number;			/* in its queue */
	__u32 length;
	__u8 opcode;			/* enum ibv_wr_opcode, or RIVET_SPAN_RECV */
	__u8 ends;
	__u8 status;			/* enum ibv_wc_status, if it ends */
	__u8 reserved[5];
};

/* The rest of this file is for the doorbell's descriptor; see rivet-abi.h. */

/* Adds a note to the context's watch. It waits while the watch holds too many. */
#define RIVET_IOCTL_NOTE	_IOW(0x1b, 0xd1, struct rivet_note)

/*
 * Keeps a refused verb for `rivet why`. Any user can read it, so @text must have no key and
 * no address. If a fault rule caused the refusal, the ioctl keeps nothing and sets @rule.
 */
struct rivet_refusal {
	__u32 err;
	__u32 qpn;			/* or 0 */
	__u32 rule;
	char call[28];
	char text[256];
};

#define RIVET_IOCTL_REFUSAL	_IOWR(0x1b, 0xd2, struct rivet_refusal)

/* What only the kernel knows of one of the context's QPs. */
struct rivet_qp_facts {
	__u32 qpn;
	__s32 peer_read_depth;		/* its peer's max_dest_rd_atomic, or -1 if not known */
	__aligned_u64 incoming;		/* how many of its peers' requests it has carried out */
};

#define RIVET_IOCTL_QP_FACTS	_IOWR(0x1b, 0xd3, struct rivet_qp_facts)

/*
 * The doorbell's descriptor can be mapped for reading. The first __u32 of that page is nonzero
 * while a fault rule may make posts fail, and a provider then asks before each post.
 */
enum rivet_post_kind {
	RIVET_POST_SEND,
	RIVET_POST_RECV,
	RIVET_POST_SRQ_RECV,
};

struct rivet_post_question {
	__u32 kind;			/* enum rivet_post_kind */
	__u32 qpn;			/* 0 for an SRQ */
	__u32 err;			/* set to the errno with which the post fails, or 0 */
	__u32 rule;
};

#define RIVET_IOCTL_MAY_POST	_IOWR(0x1b, 0xd4, struct rivet_post_question)

#endif /* RIVET_WATCH_USER_H */
