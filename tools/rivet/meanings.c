// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What each of a port's counters counts, in a sentence. */
#include <stdio.h>
#include <string.h>

#include "prometheus.h"
#include "text.h"

struct meaning {
	const char *name;
	const char *text;
};

/* The counters of traffic have names of three parts, such as tx_send_bytes. */
static const struct meaning roles[] = {
	{ "tx", "requester" }, { "rx", "responder" }, {}
};

static const struct meaning messages[] = {
	{ "send", "sends" },
	{ "write", "RDMA writes" },
	{ "read", "RDMA reads" },
	{ "atomic", "atomics" },
	{ "direct", "messages that stayed in this kernel" },
	{ "wire", "messages that went as packets" },
	{}
};

static const struct meaning units[] = {
	{ "requests", "Number" }, { "bytes", "Payload bytes" }, {}
};

static const struct meaning others[] = {
	{ "doorbells", "System calls that programs made to start a send queue" },
	{ "req_retries", "Segments that were sent again, for any reason" },
	{ "rnr_nak_retry_err", "RNR NAKs that were received within the retry limit" },
	{ "local_ack_timeout_err", "Timeouts within the retry limit" },
	{ "packet_seq_err", "Segments that an RC peer refused for their PSN" },
	{ "implied_nak_seq_err", "Gaps in the responses to reads and atomics" },
	{ "roce_adp_retrans", "Probes that were sent before a timeout" },
	{ "out_of_buffer", "Segments that found no receive" },
	{ "out_of_sequence", "Segments whose PSN was ahead of the expected one" },
	{ "duplicate_request", "Segments whose PSN was behind the expected one" },
	{ "np_ecn_marked_roce_packets", "Packets that arrived with a congestion mark" },
	{ "np_cnp_sent", "Congestion notification packets that were sent" },
	{ "rp_cnp_handled", "Congestion notification packets that were obeyed" },
	{ "req_cqe_error", "Send completions with any error, flushed ones included" },
	{ "resp_cqe_error", "Receive completions with any error, flushed ones included" },
	{ "req_cqe_flush_error", "Send completions with WR_FLUSH_ERR" },
	{ "resp_cqe_flush_error", "Receive completions with WR_FLUSH_ERR" },
	{ "req_local_length_error", "Send completions with LOC_LEN_ERR" },
	{ "resp_local_length_error", "Messages that were too long for their receive" },
	{ "req_local_protection_errors", "Send completions with LOC_PROT_ERR" },
	{ "resp_local_protection_errors", "Receive completions with LOC_PROT_ERR" },
	{ "req_local_operation_errors", "Send completions with LOC_QP_OP_ERR" },
	{ "resp_local_operation_errors", "Receive completions with LOC_QP_OP_ERR" },
	{ "req_remote_invalid_request", "Completions with REM_INV_REQ_ERR" },
	{ "req_remote_access_errors", "Completions with REM_ACCESS_ERR" },
	{ "req_remote_operation_errors", "Completions with REM_OP_ERR" },
	{ "req_transport_retries_exceeded", "Completions with RETRY_EXC_ERR" },
	{ "req_rnr_retries_exceeded", "Completions with RNR_RETRY_EXC_ERR" },
	{ "resp_invalid_request", "Segments that were refused as invalid requests" },
	{ "resp_remote_access_errors", "Segments refused for their key, rights or bounds" },
	{ "qp_failures", "QPs that went to SQE or ERR, other than through ibv_modify_qp" },
	{ "cq_overruns", "CQs that overran, and completions lost by CQs that ignore overruns" },
	{ "injected", "Hits of the port's fault rules" },
	{ "drop_port_down", "Segments that were not sent because the port was down" },
	{ "drop_no_route", "Segments for which there was no way to the peer or back" },
	{ "drop_not_sent", "Segments that this host or its link dropped" },
	{ "drop_no_qp", "Segments that arrived for a QP that does not exist" },
	{ "drop_qp_state", "Segments that arrived for a QP in RESET, INIT or ERR" },
	{ "drop_other_peer", "Segments that arrived for a QP which has another peer" },
	{ "drop_bad_pkey", "Segments that arrived with a wrong P_Key" },
	{ "drop_bad_qkey", "Datagrams that arrived with a wrong Q_Key" },
	{ "drop_over_mtu", "Packets that arrived and exceeded the port's active MTU" },
	{ "drop_page_absent", "Segments that could not wait for a page of an on-demand region" },
	{ "drop_truncated", "Packets that were too short for their headers" },
	{ "drop_malformed", "Packets or MADs with an impossible header or length" },
	{ "drop_bad_icrc", "Packets with a wrong ICRC" },
	{ "drop_misaddressed", "Packets for an address or a group that the port does not have" },
	{ "busy_time_ns", "Time spent running send queues, including the copies" },
	{ "request_time_ns", "Time from the start of each request to its completion" },
	{}
};

static const char *look_up(const struct meaning *table, const char *name)
{
	while (table->name && strcmp(table->name, name))
		table++;
	return table->text;
}

/* The caller frees the result. A later module may have counters that are not listed here. */
char *counter_meaning(const char *name)
{
	char role[16], message[16], unit[16];

	if (look_up(others, name))
		return textf("%s.", look_up(others, name));
	if (sscanf(name, "%15[a-z]_%15[a-z]_%15s", role, message, unit) == 3 &&
	    look_up(roles, role) && look_up(messages, message) && look_up(units, unit))
		return textf("%s of %s, with this port as their %s.", look_up(units, unit),
			     look_up(messages, message), look_up(roles, role));
	return textf("A counter that this release of the tool does not know.");
}
