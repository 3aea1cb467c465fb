// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Applies an RC QP's timeout, retry_cnt and rnr_retry to a verdict, for every transport. */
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

/*
 * Returns the local ACK timeout, for a QP whose timeout attribute is not 0. As on hardware, it
 * is never shorter than the device's local_ca_ack_delay.
 */
u64 rivet_timeout_ns(const struct rivet_retry_limits *limits)
{
	return RIVET_ACK_UNIT_NS << max(limits->timeout, limits->ack_delay);
}

/*
 * If ack_delay has lengthened a QP's timeout, the QP must not recover more slowly from a loss
 * for that. So it gets retry_cnt early tries, at the interval of its own timeout attribute,
 * which use up no retry. Returns that interval, or 0 if no early try is left.
 */
u64 rivet_early_try_ns(const struct rivet_retry_limits *limits,
		       const struct rivet_retries *retries)
{
	if (!limits->timeout || limits->timeout >= limits->ack_delay ||
	    retries->early >= limits->retry_cnt)
		return 0;
	return RIVET_ACK_UNIT_NS << limits->timeout;
}

/* The wait applies even when no retry is left, so that the last attempt gets its full timeout. */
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
 * Replaces rivet_judge() for a lost segment on the direct path or a fabric, where the requester
 * has only one deadline. The time spent on early tries is deducted from the timeout, so that
 * the request fails exactly when it would without them.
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

	/* An RNR NAK shows that the peer is alive, so the retries for losses start afresh. */
	retries->lost = 0;
	retries->early = 0;

	if (limits->rnr_retry != RIVET_RNR_ENDLESS) {
		if (retries->not_ready++ >= limits->rnr_retry)
			return (struct rivet_outcome){
				.status = IB_WC_RNR_RETRY_EXC_ERR,
			};
		return (struct rivet_outcome){ .wait_ns = wait };
	}

	/* The RNR timer is only a minimum. Retrying every 0.01 ms for ever would occupy a CPU. */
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
 * @verdict: the verdict on a segment of a reliable QP
 * @rnr_timer: the responder's timer, with RIVET_NOT_READY
 * @limits: the requester's attributes
 * @retries: the retries so far, which this function updates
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
	/* A pipeline ignores wait_ns here: its timeout has expired, or a NAK proves the loss. */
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
