// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The sentences with which `rivet why` explains each reason that the module reports. */
#include <inttypes.h>
#include <string.h>

#include "netlink.h"
#include "words.h"

/*
 * write_mark() replaces these marks in a sentence:
 *   $R  the responder: "the peer", or "this QP"
 *   $B  the memory at fault, or the request that named it
 *   $K  that memory's key
 *   $Q  the queue at fault
 *   $D  the incident's detail, as a decimal number
 *   $N  the detail as a count of bytes
 *   $S  the detail as a QP state
 *   $X  the detail in hexadecimal
 *   $U  whether an unknown key was deregistered
 *   $P  the request's PSN
 *   $W  the switch that dropped it
 */
static const struct {
	const char *reason, *sentence;
} sentences[] = {
	{ "port_down", "the port is down, or the QP's own address is gone" },
	{ "no_route", "there is no route to the peer's address, or the peer's port is down" },
	{ "over_link_mtu",
	  "its packets exceed the route's MTU of $N. Use a smaller path MTU" },
	{ "not_sent",
	  "this host dropped its packets: a firewall, a full queue, or a lack of memory" },
	{ "not_forwarded", "$W has no route to LID $D. 'ibroute' shows its table" },
	{ "no_way_back", "no answer could come back: the way to LID $D is missing, or not active" },
	{ "misaddressed",
	  "it reaches no port with LID $D and its GID. A group needs a GRH and QP 0xffffff" },
	{ "link_down", "the link at port $D of $W is not active" },
	{ "partition_filter", "port $D of $W keeps its partition (P_Key) out" },
	{ "forwarding_loop",
	  "the tables for LID $D form a loop through $W. 'ibtracert' follows them" },
	{ "partitioned", "a partition keeps it from host$D. 'rivet cluster heal' ends that" },
	{ "answer_partitioned",
	  "it reaches host$D, but a partition keeps the answer from coming back" },
	{ "link_loss", "it or its answer was lost on the lossy link of host$D" },
	{ "no_lane", "its service level, $D, maps to no virtual lane that carries data" },
	{ "bad_mad", "it is no well-formed management datagram for that QP" },
	{ "no_answer",
	  "the peer does not answer. Look at UDP port 4791, MTUs on the way and its counters" },
	{ "refused_by_peer", "the peer refused it. 'rivet why' on that host says more" },
	{ "bad_response", "the peer's response does not fit it; the path MTUs may differ" },
	{ "no_qp",
	  "the peer's device has no QP $D of this type; its program may have exited" },
	{ "qp_state", "$R is in the state $S, in which it takes nothing" },
	{ "other_peer",
	  "$R is connected to someone else: to QP $D, or by another address" },
	{ "bad_pkey", "$R is in another partition (P_Key)" },
	{ "bad_qkey", "$R has another Q_Key" },
	{ "over_mtu", "its packets exceed the MTU of $N that the port of $R has" },
	{ "over_port_mtu",
	  "its packets exceed the port's active MTU of $N. Use a path MTU no larger than that" },
	{ "opcode_of_other_qp_type", "this type of QP has no such operation" },
	{ "gid_of_other_namespace", "its address handle names a GID of another network namespace" },
	{ "psn_ahead", "$R expects another PSN: $D, not $P. Its rq_psn must equal our sq_psn" },
	{ "psn_behind", "$R expects another PSN: $D, not $P. Its rq_psn must equal our sq_psn" },
	{ "no_receive", "$R has posted no receive" },
	{ "page_absent", "a page of an on-demand region is still being brought in" },
	{ "no_srq", "the XRC domain of $R has no SRQ $D" },
	{ "unmapped", "$B reaches memory that its process has not mapped, or not for writing" },
	{ "invalidated", "$B has an $K that is not bound or registered now" },
	{ "window_of_other_qp", "$B has the key of a window that is bound to another QP" },
	{ "fixed_key", "its key is not of a kind that can be bound or invalidated in this way" },
	{ "not_invalidated", "its key is in use, and must be invalidated first" },
	{ "bad_bind", "its length or its access flags do not suit its key" },
	{ "other_mtu", "the two path MTUs differ; $R has $N" },
	{ "qp_access_flags", "the qp_access_flags of $R do not allow that operation" },
	{ "no_read_depth", "$R has a max_dest_rd_atomic of 0, and takes no read or atomic" },
	{ "too_many_reads",
	  "more reads and atomics were under way than the max_dest_rd_atomic of $R, $D" },
	{ "bad_framing", "its pieces do not add up to one message" },
	{ "unknown_opcode",
	  "its packet has the opcode $X, which is reserved or which rivet lacks" },
	{ "misaligned", "the atomic's address is not a multiple of 8" },
	{ "unknown_region", "$B has an $K $U" },
	{ "other_domain", "$B has the $K of a region in another protection domain" },
	{ "region_access_flags", "$B needs an access flag that its region was not given" },
	{ "past_region_end", "$B ran $N past the region's end" },
	{ "outside_region", "$B starts outside the region of its $K" },
	{ "receive_too_short", "$R posted a receive of $N, which is too short" },
	{ "too_long", "the message is longer than the limit of $N" },
	{ "atomic_length", "an atomic must have 8 bytes" },
	{ "malformed", "an entry of $Q is malformed" },
	{ "cq_overrun", "the CQ of $Q overran. Poll it sooner, or make it larger" },
	{ "ring_corrupt", "the program overwrote the memory of $Q" },
	{ "modify_qp",
	  "its owner moved it to the error state, as rdma_cm does at a disconnect" },
	{ "injected", "the error was injected by rule $D of 'rivet fault list'" },
	{ "injected_drop", "its loss was injected by rule $D of 'rivet fault list'" },
	{ "injected_rnr", "a receiver that is not ready was injected by rule $D" },
	{ "injected_delay", "rule $D holds it back, which is an injected fault" },
	{ "injected_event", "the failure was injected with 'rivet event'" },
	{ "injected_by_peer", "a remote error was injected at its peer" },
};

static const char *operation_words(struct json_object *incident)
{
	static const char *const words[][2] = {
		{ "send_imm", "send with immediate" },
		{ "write_imm", "write with immediate" },
		{ "send_inv", "send with invalidate" },
		{ "local_inv", "invalidation" },
		{ "bind_mw", "binding of a window" },
		{ "reg_mr", "fast registration" },
		{ "atomic_write", "atomic write" },
		{ "compare_swap", "compare-and-swap" },
		{ "fetch_add", "fetch-and-add" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (text_is(incident, "operation", words[i][0]))
			return words[i][1];
	return text_at(incident, "operation") ?: "request";
}

static void write_bytes(FILE *out, uint64_t count)
{
	fprintf(out, "%" PRIu64 " byte%s", count, count == 1 ? "" : "s");
}

/* Writes the subject of a sentence about the request, such as "Its send of 100 bytes". */
void write_request(FILE *out, struct json_object *incident)
{
	fprintf(out, "%s %s", number_at(incident, "incoming") ? "The peer's" : "Its",
		operation_words(incident));
	if (value_at(incident, "length")) {
		fputs(" of ", out);
		write_bytes(out, number_at(incident, "length"));
	}
}

static void write_mark(FILE *out, char mark, struct json_object *incident)
{
	bool incoming = number_at(incident, "incoming");
	bool receive = text_is(incident, "place", "receive");
	bool target = text_is(incident, "place", "target");
	const char *whose = receive && !incoming ? "the peer's" : "its";

	switch (mark) {
	case 'R':
		fputs(incoming ? "this QP" : "the peer", out);
		break;
	case 'B':
		if (target)
			fprintf(out, "the %s", operation_words(incident));
		else
			fprintf(out, "%s %s buffer", whose, receive ? "receive" : "local");
		break;
	case 'K':
		fputs(target ? "rkey" : "lkey", out);
		break;
	case 'Q':
		fprintf(out, "%s %s queue", whose, receive ? "receive" : "send");
		break;
	case 'N':
		write_bytes(out, number_at(incident, "detail"));
		break;
	case 'S':
		fputs(name_of(qp_state_names, number_at(incident, "detail")), out);
		break;
	case 'U':
		fputs(number_at(incident, "detail") ? "whose region has been deregistered" :
		      "that is wrong: no region has it, or has had it lately", out);
		break;
	case 'W':
		fputs("the switch", out);
		if (value_at(incident, "switch_lid"))
			fprintf(out, " with LID %s", text_at(incident, "switch_lid"));
		break;
	case 'X':
		fprintf(out, "0x%02" PRIx64, number_at(incident, "detail"));
		break;
	default:
		fprintf(out, "%" PRIu64, number_at(incident, mark == 'P' ? "psn" : "detail"));
	}
}

/*
 * Writes the sentence for the incident's reason. A newer module may report a reason that
 * has no sentence here, and then the reason's name is written.
 */
void write_reason(FILE *out, struct json_object *incident)
{
	for (size_t i = 0; i < ARRAY_SIZE(sentences); i++) {
		if (!text_is(incident, "reason", sentences[i].reason))
			continue;
		for (const char *c = sentences[i].sentence; *c; c++) {
			if (*c == '$')
				write_mark(out, *++c, incident);
			else
				fputc(*c, out);
		}
		return;
	}
	fputs(text_at(incident, "reason") ?: "the reason is not known", out);
}
