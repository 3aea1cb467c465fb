// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "qp/rc/retry.h"

#define RIVET_ACK_UNIT_NS	4096ULL
#define RIVET_RNR_UNIT_NS	10000ULL

/* The first wait for a peer's page, and how often it doubles. */
#define RIVET_PAGE_WAIT_NS	16000ULL
#define RIVET_PAGE_WAIT_DOUBLINGS	12

/*
 * The RNR timer's encoding: 1 is 0.01 ms, then 0.02, 0.03, 0.04, 0.06, 0.08,
 * 0.12 and so on, doubling every second step. 0 stands for step 32.
 */
static u64 rnr_timer_ns(u8 timer)
{
	u32 step = (timer & RIVET_MAX_TIMER) ?: RIVET_MAX_TIMER + 1;

	if (step == 1)
		return RIVET_RNR_UNIT_NS;
	return (2 + step % 2) * RIVET_RNR_UNIT_NS << (step / 2 - 1);
}

/* For a timeout that is not 0. Hardware takes none below the delay that it reports. */
u64 rivet_timeout_ns(const struct rivet_retry_limits *limits)
{
	return RIVET_ACK_UNIT_NS << max(limits->timeout, limits->ack_delay);
}

/*
 * A longer timeout than the QP has asked for must not make it recover later from
 * a loss. So it gets retry_cnt more tries, at the interval that it asked for,
 * which spend no retry. Returns that interval, or 0 if no such try is left.
 */
u64 rivet_early_try_ns(const struct rivet_retry_limits *limits,
		       const struct rivet_retries *retries)
{
	if (!limits->timeout || limits->timeout >= limits->ack_delay ||
	    retries->early >= limits->retry_cnt)
		return 0;
	return RIVET_ACK_UNIT_NS << limits->timeout;
}

/* The last attempt is given its time to be answered too. */
static struct rivet_outcome lost(const struct rivet_retry_limits *limits,
				 struct rivet_retries *retries)
{
	struct rivet_outcome outcome = { .wait_ns = RIVET_WAIT_FOREVER };

	if (!limits->timeout)
		return outcome;

	outcome.wait_ns = rivet_timeout_ns(limits);
	if (retries->lost++ >= limits->retry_cnt)
		outcome.status = IB_WC_RETRY_EXC_ERR;
	return outcome;
}

/*
 * rivet_judge() for a lost segment of a requester that has only one timer. Its early
 * tries take their time out of the timeouts, so that it fails when it would without them.
 */
struct rivet_outcome rivet_judge_with_probes(const struct rivet_retry_limits *limits,
					     struct rivet_retries *retries)
{
	u64 interval = rivet_early_try_ns(limits, retries), passed = 0;
	struct rivet_outcome outcome;

	/* Timeouts are powers of two, so the mask gives the time since the last one. */
	if (retries->early <= limits->retry_cnt)
		passed = ((RIVET_ACK_UNIT_NS << limits->timeout) * retries->early) &
			 (rivet_timeout_ns(limits) - 1);

	if (interval || passed)
		retries->early++;
	if (interval && passed + interval < rivet_timeout_ns(limits))
		return (struct rivet_outcome){ .wait_ns = interval, .probe = true };

	outcome = lost(limits, retries);
	outcome.wait_ns -= passed;
	return outcome;
}

static struct rivet_outcome not_ready(u8 rnr_timer,
				      const struct rivet_retry_limits *limits,
				      struct rivet_retries *retries)
{
	u64 wait = rnr_timer_ns(rnr_timer);

	/* It is an answer, so the peer is there. */
	retries->lost = 0;
	retries->early = 0;

	if (limits->rnr_retry != RIVET_RNR_ENDLESS) {
		if (retries->not_ready++ >= limits->rnr_retry)
			return (struct rivet_outcome){
				.status = IB_WC_RNR_RETRY_EXC_ERR,
			};
		return (struct rivet_outcome){ .wait_ns = wait };
	}

	/* The timer is a minimum. Spinning at 0.01 ms would eat a CPU. */
	if (wait < RIVET_RNR_SLOWEST_NS) {
		if (retries->not_ready > RIVET_RNR_BRISK_TRIES)
			wait <<= retries->not_ready - RIVET_RNR_BRISK_TRIES;
		if (wait < RIVET_RNR_SLOWEST_NS)
			retries->not_ready++;
		else
			wait = RIVET_RNR_SLOWEST_NS;
	}
	return (struct rivet_outcome){ .wait_ns = wait };
}

/**
 * rivet_judge() - turn a verdict into progress, a retry or an error
 * @verdict: the answer to a segment of a reliable QP
 * @rnr_timer: the responder's timer, with RIVET_NOT_READY
 * @limits: the requester's attributes
 * @retries: updated
 *
 * Return: what to do.
 */
struct rivet_outcome rivet_judge(enum rivet_verdict verdict, u8 rnr_timer,
				 const struct rivet_retry_limits *limits,
				 struct rivet_retries *retries)
{
	struct rivet_outcome outcome = { .status = IB_WC_SUCCESS };

	switch (verdict) {
	case RIVET_DONE:
		*retries = (struct rivet_retries){};
		break;
	/* A pipeline does not wait: its timer has run out, or a NAK proves the loss. */
	case RIVET_BAD_SEQUENCE:
	case RIVET_DROPPED:
		return lost(limits, retries);
	case RIVET_NOT_READY:
		return not_ready(rnr_timer, limits, retries);
	case RIVET_PAGE_FAULT:
		outcome.wait_ns = RIVET_PAGE_WAIT_NS << retries->page_faults;
		retries->page_faults += retries->page_faults < RIVET_PAGE_WAIT_DOUBLINGS;
		retries->lost = 0;
		retries->early = 0;
		break;
	case RIVET_NAK_INVALID:
		outcome.status = IB_WC_REM_INV_REQ_ERR;
		break;
	case RIVET_NAK_ACCESS:
		outcome.status = IB_WC_REM_ACCESS_ERR;
		break;
	case RIVET_NAK_OPERATION:
		outcome.status = IB_WC_REM_OP_ERR;
		break;
	default:
		break;
	}
	return outcome;
}
