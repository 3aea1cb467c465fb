// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Finds the rate that a path can take from the duplicate requests that follow a loss.
 *
 * After a loss the requester asks for the rest of its read a window at a time. Each such request
 * shows how much of the read has arrived since it began. The next long read starts at that rate,
 * and speeds up with each burst until it loses a packet again or is no longer limited.
 */
#include "qp/rc/window.h"
#include "transport/wire/burst.h"
#include "transport/wire/read_pace.h"

/* In ns per KiB: 4 GB/s and 1 MB/s. */
#define RIVET_READ_PACE_FASTEST	256
#define RIVET_READ_PACE_SLOWEST	SZ_1M

/*
 * A burst takes about this long at the pace, and then makes the pace faster by this fraction. The
 * fraction doubles with each long read that loses nothing, up to a limit, since the loss may have
 * had another cause than the link's rate.
 */
#define RIVET_READ_BURST_NS	NSEC_PER_MSEC
#define RIVET_READ_EASING	256
#define RIVET_READ_LEAST_EASING	8

/* A pace that has not been used for so long says nothing about the path any more. */
#define RIVET_READ_PACE_LIFE_NS	NSEC_PER_SEC

static void learn(struct rivet_read_pace *pace, u32 psn, enum ib_mtu mtu)
{
	u64 arrived = (psn - pace->psn) & RIVET_PSN_MASK;
	ktime_t now = ktime_get();

	if (!arrived || arrived >= pace->packets)
		return;
	pace->ns_per_kib = clamp_t(u64, div64_u64(ktime_sub(now, pace->began) * SZ_1K,
						  arrived << rivet_mtu_shift(mtu)),
				   RIVET_READ_PACE_FASTEST, RIVET_READ_PACE_SLOWEST);
	pace->resume = now;
	pace->easing = RIVET_READ_EASING;
}

/**
 * rivet_read_pace_allow() - decide how much of a read's response goes now
 * @pace: the responder's
 * @reply: the read
 * @mtu: the path MTU
 * @task: is kicked when more may go, if the result is 0
 *
 * Return: a number of bytes, which is a multiple of every MTU.
 */
u32 rivet_read_pace_allow(struct rivet_read_pace *pace, const struct rivet_reply *reply,
			  enum ib_mtu mtu, struct rivet_task *task)
{
	u32 bytes, packets = rivet_packets(reply->range.length, mtu);
	ktime_t now;

	/*
	 * The requester's window limits duplicates and short reads. A duplicate for one packet
	 * is a probe, which tells only that the requester has waited.
	 */
	if (reply->repeat) {
		if (!reply->offset && packets > 1)
			learn(pace, reply->psn, mtu);
		return RIVET_BURST_BYTES;
	}
	if (packets <= RIVET_WINDOW_FIRST) {
		pace->packets = 0;
		return RIVET_BURST_BYTES;
	}

	now = ktime_get();
	if (!reply->offset) {
		if (reply->psn != pace->psn)
			pace->easing = max(pace->easing / 2, RIVET_READ_LEAST_EASING);
		pace->began = now;
		pace->psn = reply->psn;
		pace->packets = packets;
	}
	if (pace->ns_per_kib < RIVET_READ_PACE_FASTEST ||
	    ktime_sub(now, pace->resume) > RIVET_READ_PACE_LIFE_NS) {
		pace->ns_per_kib = 0;
		return RIVET_BURST_BYTES;
	}
	if (ktime_before(now, pace->resume)) {
		rivet_task_kick_by(task, pace->resume);
		return 0;
	}

	bytes = clamp_t(u32, round_down(RIVET_READ_BURST_NS / pace->ns_per_kib * SZ_1K, SZ_4K),
			SZ_4K, RIVET_BURST_BYTES);
	/* A late timer delays this burst, but not the next one. */
	pace->resume = max(pace->resume, ktime_sub_ns(now, RIVET_READ_BURST_NS));
	pace->resume = ktime_add_ns(pace->resume, (u64)pace->ns_per_kib * bytes / SZ_1K);
	pace->ns_per_kib -= pace->ns_per_kib / pace->easing;
	return bytes;
}
