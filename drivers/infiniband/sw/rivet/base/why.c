// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The names of reasons and places, and the counter for each reason to drop a segment. */
#include "base/why.h"

const struct rivet_reason_info rivet_reasons[RIVET_REASONS] = {
	[RIVET_NO_REASON]	= { "none" },

	[RIVET_PORT_DOWN]	= { "port_down", false, RIVET_C_drop_port_down },
	[RIVET_NO_ROUTE]	= { "no_route", false, RIVET_C_drop_no_route },
	[RIVET_LINK_MTU]	= { "over_link_mtu", true, RIVET_C_drop_not_sent },
	[RIVET_NOT_SENT]	= { "not_sent", false, RIVET_C_drop_not_sent },
	[RIVET_NO_QP]		= { "no_qp", true, RIVET_C_drop_no_qp },
	[RIVET_QP_STATE]	= { "qp_state", true, RIVET_C_drop_qp_state },
	[RIVET_OTHER_PEER]	= { "other_peer", true, RIVET_C_drop_other_peer },
	[RIVET_BAD_PKEY]	= { "bad_pkey", false, RIVET_C_drop_bad_pkey },
	[RIVET_BAD_QKEY]	= { "bad_qkey", false, RIVET_C_drop_bad_qkey },
	[RIVET_OVER_MTU]	= { "over_mtu", true, RIVET_C_drop_over_mtu },
	[RIVET_PSN_AHEAD]	= { "psn_ahead", true, RIVET_C_out_of_sequence },
	[RIVET_PSN_BEHIND]	= { "psn_behind", true, RIVET_C_duplicate_request },
	[RIVET_NO_RECV]		= { "no_receive", false, RIVET_C_out_of_buffer },
	[RIVET_PAGE_ABSENT]	= { "page_absent", false, RIVET_C_drop_page_absent },

	[RIVET_NOT_FORWARDED]	= { "not_forwarded", true, RIVET_C_drop_no_route, true },
	[RIVET_NO_WAY_BACK]	= { "no_way_back", true, RIVET_C_drop_no_route },
	[RIVET_MISADDRESSED]	= { "misaddressed", true, RIVET_C_drop_misaddressed },
	[RIVET_LINK_DOWN]	= { "link_down", true, RIVET_C_drop_no_route, true },
	[RIVET_FILTERED]	= { "partition_filter", true, RIVET_C_drop_no_route, true },
	[RIVET_NO_VL]		= { "no_lane", true, RIVET_C_drop_not_sent },
	[RIVET_BAD_MAD]		= { "bad_mad", false, RIVET_C_drop_malformed },

	[RIVET_OTHER_MTU]	= { "other_mtu", true },
	[RIVET_QP_RIGHTS]	= { "qp_access_flags" },
	[RIVET_NO_READ_DEPTH]	= { "no_read_depth" },
	[RIVET_TOO_MANY_READS]	= { "too_many_reads", true },
	[RIVET_BAD_FRAMING]	= { "bad_framing" },
	[RIVET_MISALIGNED]	= { "misaligned" },
	[RIVET_NO_SRQ]		= { "no_srq", true },

	[RIVET_BAD_KEY]		= { "unknown_region", true },
	[RIVET_BAD_PD]		= { "other_domain" },
	[RIVET_BAD_RIGHTS]	= { "region_access_flags" },
	[RIVET_PAST_END]	= { "past_region_end", true },
	[RIVET_OUTSIDE]		= { "outside_region" },
	[RIVET_UNMAPPED]	= { "unmapped" },
	[RIVET_INVALIDATED]	= { "invalidated" },
	[RIVET_OTHER_QP]	= { "window_of_other_qp" },
	[RIVET_FIXED_KEY]	= { "fixed_key" },
	[RIVET_NOT_INVALIDATED]	= { "not_invalidated" },
	[RIVET_BAD_BIND]	= { "bad_bind" },

	[RIVET_RECV_TOO_SHORT]	= { "receive_too_short", true },
	[RIVET_TOO_LONG]	= { "too_long", true },
	[RIVET_ATOMIC_LENGTH]	= { "atomic_length" },
	[RIVET_MALFORMED]	= { "malformed" },
	[RIVET_CQ_OVERRUN]	= { "cq_overrun" },
	[RIVET_RING_CORRUPT]	= { "ring_corrupt" },
	[RIVET_MODIFIED]	= { "modify_qp" },

	[RIVET_NO_ANSWER]	= { "no_answer" },
	[RIVET_PEER_REFUSED]	= { "refused_by_peer" },
	[RIVET_BAD_RESPONSE]	= { "bad_response" },

	[RIVET_INJECTED]	= { "injected", true },
	[RIVET_INJECTED_DROP]	= { "injected_drop", true },
	[RIVET_INJECTED_RNR]	= { "injected_rnr", true, RIVET_C_out_of_buffer },
	[RIVET_INJECTED_DELAY]	= { "injected_delay", true },
	[RIVET_INJECTED_EVENT]	= { "injected_event" },
	[RIVET_INJECTED_BY_PEER] = { "injected_by_peer" },

	[RIVET_UNKNOWN_OPCODE]	= { "unknown_opcode", true },
	[RIVET_OVER_PORT_MTU]	= { "over_port_mtu", true, RIVET_C_drop_not_sent },
	[RIVET_OTHER_SERVICE]	= { "opcode_of_other_qp_type" },
	[RIVET_FOREIGN_GID]	= { "gid_of_other_namespace" },
	[RIVET_FORWARDING_LOOP]	= { "forwarding_loop", true, RIVET_C_drop_no_route, true },

	[RIVET_PARTITIONED]	= { "partitioned", true, RIVET_C_drop_no_route },
	[RIVET_ANSWER_PARTITIONED] = { "answer_partitioned", true, RIVET_C_drop_no_route },
	[RIVET_LINK_LOSS]	= { "link_loss", true, RIVET_C_drop_not_sent },
};

const char *const rivet_place_names[RIVET_PLACES] = {
	[RIVET_IN_REQUEST]	= "request",
	[RIVET_IN_TARGET]	= "target",
	[RIVET_IN_RECV]		= "receive",
};
