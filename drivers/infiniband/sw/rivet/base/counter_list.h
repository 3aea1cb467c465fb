/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The list of all counters. A file that includes it defines COUNTER() and OPTIONAL(). A
 * counter that has the name of an mlx5 counter also has its meaning.
 * Documentation/observing.md describes each one.
 *
 * The RDMA core reports all counters in a netlink message of one page, which has room for
 * about 75. For a counter that QPs are bound to, their numbers must fit into that page too.
 */

/* Traffic by enum rivet_role, then by enum rivet_kind. add_flow() relies on this order. */
COUNTER(tx_send_requests), COUNTER(tx_send_bytes),
COUNTER(tx_write_requests), COUNTER(tx_write_bytes),
COUNTER(tx_read_requests), COUNTER(tx_read_bytes),
COUNTER(tx_atomic_requests), COUNTER(tx_atomic_bytes),
COUNTER(rx_send_requests), COUNTER(rx_send_bytes),
COUNTER(rx_write_requests), COUNTER(rx_write_bytes),
COUNTER(rx_read_requests), COUNTER(rx_read_bytes),
COUNTER(rx_atomic_requests), COUNTER(rx_atomic_bytes),

/* The same traffic by enum rivet_role, then by enum rivet_path. */
COUNTER(tx_direct_requests), COUNTER(tx_direct_bytes),
COUNTER(tx_wire_requests), COUNTER(tx_wire_bytes),
COUNTER(rx_direct_requests), COUNTER(rx_direct_bytes),
COUNTER(rx_wire_requests), COUNTER(rx_wire_bytes),

COUNTER(doorbells),

COUNTER(req_retries),
COUNTER(rnr_nak_retry_err),
COUNTER(local_ack_timeout_err),
COUNTER(packet_seq_err),

COUNTER(req_cqe_error),
COUNTER(req_cqe_flush_error),
COUNTER(req_local_length_error),
COUNTER(req_local_protection_errors),
COUNTER(req_local_operation_errors),
COUNTER(req_remote_invalid_request),
COUNTER(req_remote_access_errors),
COUNTER(req_remote_operation_errors),
COUNTER(req_transport_retries_exceeded),
COUNTER(req_rnr_retries_exceeded),

COUNTER(resp_cqe_error),
COUNTER(resp_cqe_flush_error),
COUNTER(resp_local_length_error),
COUNTER(resp_local_protection_errors),
COUNTER(resp_local_operation_errors),
COUNTER(resp_invalid_request),
COUNTER(resp_remote_access_errors),

COUNTER(out_of_buffer),
COUNTER(out_of_sequence),
COUNTER(duplicate_request),
COUNTER(drop_port_down),
COUNTER(drop_no_route),
COUNTER(drop_no_qp),
COUNTER(drop_qp_state),
COUNTER(drop_other_peer),
COUNTER(drop_bad_pkey),
COUNTER(drop_bad_qkey),
COUNTER(drop_over_mtu),

COUNTER(qp_failures),
COUNTER(cq_overruns),

COUNTER(implied_nak_seq_err),
COUNTER(roce_adp_retrans),
COUNTER(np_ecn_marked_roce_packets),
COUNTER(np_cnp_sent),
COUNTER(rp_cnp_handled),
COUNTER(drop_not_sent),
COUNTER(drop_truncated),
COUNTER(drop_malformed),
COUNTER(drop_bad_icrc),
COUNTER(drop_misaddressed),
COUNTER(drop_page_absent),
COUNTER(injected),

/* These are optional because they read the clock. The RDMA core wants optional ones last. */
OPTIONAL(busy_time_ns),
OPTIONAL(request_time_ns),
