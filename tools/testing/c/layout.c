// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The ABI in plain numbers, which are the same for every word size. A change to
 * one of them breaks programs that have been built already.
 *
 * Prints the word size, then a line for each: name, actual and pinned numbers.
 */
#include <rdma/rivet-abi.h>
#include <rdma/rivet-dm.h>
#include <rdma/rivet-netlink.h>
#include <rdma/rivet-watch.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define MEMBER(type, ...) (((struct type *)0)->__VA_ARGS__)

#define STRUCT(type, size) pin(#type, 0, sizeof(struct type), 0, size)
#define CONSTANT(name, value) pin(#name, name, 0, value, 0)
#define FIELD(type, field, offset, size)					\
	do {									\
		__auto_type at = &MEMBER(type, field);				\
										\
		pin(#type "." #field, (size_t)at, sizeof(*at), offset, size);	\
	} while (0)

static void pin(const char *name, size_t place, size_t size, size_t pinned_place,
		size_t pinned_size)
{
	printf("%s %zu,%zu %zu,%zu\n", name, place, size, pinned_place, pinned_size);
}

static void pin_own_structures(void)
{
	STRUCT(rivet_av, 32);
	FIELD(rivet_av, dgid, 0, 16);
	FIELD(rivet_av, flow_label, 16, 4);
	FIELD(rivet_av, pd_id, 20, 4);
	FIELD(rivet_av, sgid_index, 24, 1);
	FIELD(rivet_av, hop_limit, 25, 1);
	FIELD(rivet_av, traffic_class, 26, 1);
	FIELD(rivet_av, sl, 27, 1);
	FIELD(rivet_av, dlid, 28, 2);
	FIELD(rivet_av, path, 30, 1);
	FIELD(rivet_av, reserved, 31, 1);

	STRUCT(rivet_bind, 32);
	FIELD(rivet_bind, addr, 0, 8);
	FIELD(rivet_bind, rkey, 8, 4);
	FIELD(rivet_bind, reserved, 12, 4);
	FIELD(rivet_bind, length, 16, 8);
	FIELD(rivet_bind, lkey, 24, 4);
	FIELD(rivet_bind, access, 28, 4);

	STRUCT(rivet_swqe, 64);
	FIELD(rivet_swqe, wr_id, 0, 8);
	FIELD(rivet_swqe, opcode, 8, 1);
	FIELD(rivet_swqe, flags, 9, 1);
	FIELD(rivet_swqe, count, 10, 2);
	FIELD(rivet_swqe, imm_data, 12, 4);
	FIELD(rivet_swqe, invalidate_rkey, 12, 4);
	FIELD(rivet_swqe, srqn, 16, 4);
	FIELD(rivet_swqe, pkey_index, 16, 4);
	FIELD(rivet_swqe, site, 20, 4);
	FIELD(rivet_swqe, bind, 24, 32);
	FIELD(rivet_swqe, rdma, 24, 32);
	FIELD(rivet_swqe, rdma.addr, 24, 8);
	FIELD(rivet_swqe, rdma.rkey, 32, 4);
	FIELD(rivet_swqe, rdma.reserved, 36, 4);
	FIELD(rivet_swqe, rdma.compare_add, 40, 8);
	FIELD(rivet_swqe, rdma.swap, 48, 8);
	FIELD(rivet_swqe, ud, 24, 40);
	FIELD(rivet_swqe, ud.qpn, 24, 4);
	FIELD(rivet_swqe, ud.qkey, 28, 4);
	FIELD(rivet_swqe, ud.av, 32, 32);
	FIELD(rivet_swqe, sg_list[0], 64, 16);

	STRUCT(rivet_swq, 64);
	FIELD(rivet_swq, head, 0, 4);
	FIELD(rivet_swq, tail, 4, 4);
	FIELD(rivet_swq, reserved, 8, 56);
	FIELD(rivet_swq, wq[0], 64, 1);

	STRUCT(rivet_qp_ctl, 64);
	FIELD(rivet_qp_ctl, need_doorbell, 0, 4);
	FIELD(rivet_qp_ctl, state, 4, 4);
	FIELD(rivet_qp_ctl, sends_discarded, 8, 4);
	FIELD(rivet_qp_ctl, recvs_discarded, 12, 4);
	FIELD(rivet_qp_ctl, pulse, 16, 4);
	FIELD(rivet_qp_ctl, site, 20, 4);
	FIELD(rivet_qp_ctl, recv_site, 24, 4);
	FIELD(rivet_qp_ctl, reserved, 28, 36);

	STRUCT(rivet_release, 8);
	FIELD(rivet_release, tag, 0, 4);
	FIELD(rivet_release, number, 4, 4);

	STRUCT(rivet_cq_ctl, 128);
	FIELD(rivet_cq_ctl, consumed, 0, 8);
	FIELD(rivet_cq_ctl, reserved0, 8, 56);
	FIELD(rivet_cq_ctl, arm, 64, 4);
	FIELD(rivet_cq_ctl, generation, 68, 4);
	FIELD(rivet_cq_ctl, gone, 72, 4);
	FIELD(rivet_cq_ctl, reserved1, 76, 52);

	STRUCT(rivet_mmap_info, 16);
	FIELD(rivet_mmap_info, offset, 0, 8);
	FIELD(rivet_mmap_info, length, 8, 8);

	STRUCT(rivet_ring_memory, 16);
	FIELD(rivet_ring_memory, addr, 0, 8);
	FIELD(rivet_ring_memory, length, 8, 8);

	STRUCT(rivet_create_qp_req, 24);
	FIELD(rivet_create_qp_req, memory, 0, 16);
	FIELD(rivet_create_qp_req, send_tag, 16, 4);
	FIELD(rivet_create_qp_req, recv_tag, 20, 4);

	STRUCT(rivet_create_srq_req, 24);
	FIELD(rivet_create_srq_req, memory, 0, 16);
	FIELD(rivet_create_srq_req, tag, 16, 4);
	FIELD(rivet_create_srq_req, reserved, 20, 4);

	STRUCT(rivet_create_cq_req, 24);
	FIELD(rivet_create_cq_req, memory, 0, 16);
	FIELD(rivet_create_cq_req, flags, 16, 4);
	FIELD(rivet_create_cq_req, reserved, 20, 4);

	STRUCT(rivet_reg_mr_req, 8);
	FIELD(rivet_reg_mr_req, flags, 0, 4);
	FIELD(rivet_reg_mr_req, reserved, 4, 4);

	STRUCT(rivet_query_dm_resp, 24);
	FIELD(rivet_query_dm_resp, map, 0, 16);
	FIELD(rivet_query_dm_resp, length, 16, 8);

	STRUCT(rivet_ring_info, 16);
	FIELD(rivet_ring_info, ring_offset, 0, 4);
	FIELD(rivet_ring_info, state_offset, 4, 4);
	FIELD(rivet_ring_info, slots, 8, 4);
	FIELD(rivet_ring_info, stride, 12, 4);

	STRUCT(rivet_alloc_context_req, 16);
	FIELD(rivet_alloc_context_req, abi_version, 0, 4);
	FIELD(rivet_alloc_context_req, flags, 4, 4);
	FIELD(rivet_alloc_context_req, reserved, 8, 8);

	STRUCT(rivet_alloc_context_resp, 40);
	FIELD(rivet_alloc_context_resp, abi_version, 0, 4);
	FIELD(rivet_alloc_context_resp, max_qp, 4, 4);
	FIELD(rivet_alloc_context_resp, max_wr, 8, 4);
	FIELD(rivet_alloc_context_resp, max_sge, 12, 4);
	FIELD(rivet_alloc_context_resp, max_inline, 16, 4);
	FIELD(rivet_alloc_context_resp, max_cqe, 20, 4);
	FIELD(rivet_alloc_context_resp, max_sge_rd, 24, 4);
	FIELD(rivet_alloc_context_resp, send_errno, 28, 2);
	FIELD(rivet_alloc_context_resp, recv_errno, 30, 2);
	FIELD(rivet_alloc_context_resp, min_inline, 32, 4);
	FIELD(rivet_alloc_context_resp, watch_flags, 36, 4);

	STRUCT(rivet_create_ah_resp, 32);
	FIELD(rivet_create_ah_resp, av, 0, 32);

	STRUCT(rivet_create_cq_resp, 24);
	FIELD(rivet_create_cq_resp, map, 0, 16);
	FIELD(rivet_create_cq_resp, slots, 16, 4);
	FIELD(rivet_create_cq_resp, reserved, 20, 4);

	STRUCT(rivet_create_srq_resp, 32);
	FIELD(rivet_create_srq_resp, map, 0, 16);
	FIELD(rivet_create_srq_resp, ring, 16, 16);

	STRUCT(rivet_create_qp_resp, 56);
	FIELD(rivet_create_qp_resp, map, 0, 16);
	FIELD(rivet_create_qp_resp, sq, 16, 16);
	FIELD(rivet_create_qp_resp, rq, 32, 16);
	FIELD(rivet_create_qp_resp, opcodes, 48, 4);
	FIELD(rivet_create_qp_resp, inline_opcodes, 52, 4);
}

/* What rivet takes from the kernel's headers. */
static void pin_borrowed_structures(void)
{
	STRUCT(rvt_wqe_sge, 16);
	FIELD(rvt_wqe_sge, addr, 0, 8);
	FIELD(rvt_wqe_sge, length, 8, 4);
	FIELD(rvt_wqe_sge, lkey, 12, 4);

	STRUCT(rvt_cq_wc, 8);
	FIELD(rvt_cq_wc, head, 0, 4);
	FIELD(rvt_cq_wc, tail, 4, 4);
	FIELD(rvt_cq_wc, uqueue[0], 8, 48);

	STRUCT(rvt_rwqe, 16);
	FIELD(rvt_rwqe, wr_id, 0, 8);
	FIELD(rvt_rwqe, num_sge, 8, 1);
	FIELD(rvt_rwqe, padding, 9, 7);
	FIELD(rvt_rwqe, sg_list[0], 16, 16);

	STRUCT(rvt_rwq, 8);
	FIELD(rvt_rwq, head, 0, 4);
	FIELD(rvt_rwq, tail, 4, 4);
	FIELD(rvt_rwq, wq[0], 8, 16);

	STRUCT(ib_uverbs_wc, 48);
	FIELD(ib_uverbs_wc, wr_id, 0, 8);
	FIELD(ib_uverbs_wc, status, 8, 4);
	FIELD(ib_uverbs_wc, opcode, 12, 4);
	FIELD(ib_uverbs_wc, vendor_err, 16, 4);
	FIELD(ib_uverbs_wc, byte_len, 20, 4);
	FIELD(ib_uverbs_wc, ex, 24, 4);
	FIELD(ib_uverbs_wc, qp_num, 28, 4);
	FIELD(ib_uverbs_wc, src_qp, 32, 4);
	FIELD(ib_uverbs_wc, wc_flags, 36, 4);
	FIELD(ib_uverbs_wc, pkey_index, 40, 2);
	FIELD(ib_uverbs_wc, slid, 42, 2);
	FIELD(ib_uverbs_wc, sl, 44, 1);
	FIELD(ib_uverbs_wc, dlid_path_bits, 45, 1);
	FIELD(ib_uverbs_wc, port_num, 46, 1);
	FIELD(ib_uverbs_wc, reserved, 47, 1);
}

static void pin_constants(void)
{
	CONSTANT(RIVET_ABI_VERSION, 2);
	CONSTANT(RIVET_CQ_RELEASES, 1);
	CONSTANT(RIVET_DRIVER_ID, 0x72697674);
	CONSTANT(RIVET_POS_LAP_SHIFT, 16);
	CONSTANT(RIVET_POS_INDEX_MASK, 0xffff);
	CONSTANT(RIVET_POS_FIRST, 0x10000);
	CONSTANT(RIVET_SLOT_POS_SHIFT, 2);
	CONSTANT(RIVET_SLOT_TAG_MASK, 3);
	CONSTANT(RIVET_SLOT_SEALED, 0);
	CONSTANT(RIVET_SLOT_BUSY, 1);
	CONSTANT(RIVET_SLOT_PASSED, 2);
	CONSTANT(RIVET_SLOT_READY, 3);
	CONSTANT(RIVET_AV_PATH_BITS, 0x7f);
	CONSTANT(RIVET_AV_GLOBAL, 0x80);
	CONSTANT(RIVET_SEND_FENCE, 1);
	CONSTANT(RIVET_SEND_SIGNALED, 2);
	CONSTANT(RIVET_SEND_SOLICITED, 4);
	CONSTANT(RIVET_SEND_INLINE, 8);
	CONSTANT(RIVET_QP_STATE_GONE, 0xff);
	CONSTANT(RIVET_CQ_ARM_NEXT, 1);
	CONSTANT(RIVET_CQ_ARM_SOLICITED, 2);
	CONSTANT(RIVET_CONTEXT_POLL, 1);
	CONSTANT(RIVET_OBJECT_DOORBELL, 0x1000);
	CONSTANT(RIVET_OBJECT_RING, 0x1001);
	CONSTANT(RIVET_METHOD_DOORBELL_OPEN, 0x1000);
	CONSTANT(RIVET_ATTR_DOORBELL_FD, 0x1000);
	CONSTANT(RIVET_METHOD_STAGE_CQ, 0x1000);
	CONSTANT(RIVET_METHOD_STAGE_SRQ, 0x1001);
	CONSTANT(RIVET_ATTR_STAGE_HANDLE, 0x1000);
	CONSTANT(RIVET_ATTR_STAGE_DEPTH, 0x1001);
	CONSTANT(RIVET_ATTR_STAGE_RESP, 0x1002);
	CONSTANT(RIVET_ATTR_STAGE_MEMORY, 0x1003);
	CONSTANT(RIVET_OBJECT_CONTEXT, 0x1002);
	CONSTANT(RIVET_METHOD_CONTEXT_QUERY, 0x1000);
	CONSTANT(RIVET_METHOD_CONTEXT_HAS_PD, 0x1001);
	CONSTANT(RIVET_METHOD_DM_QUERY, 0x1000);
	CONSTANT(RIVET_METHOD_QP_KEEP_ORDER, 0x1000);
	CONSTANT(RIVET_ATTR_HANDLE, 0x1000);
	CONSTANT(RIVET_ATTR_RESP, 0x1001);
	CONSTANT(RIVET_FLUSH_TYPES, 3);
	CONSTANT(RIVET_FLUSH_WHOLE, 0x10);
	CONSTANT(RIVET_WC_WITH_INV, 8);
	CONSTANT(RIVET_RING_ALIGN, 64);
	CONSTANT(RIVET_REG_MR_NULL, 1);
	CONSTANT(RIVET_MAX_PREFETCH, 0x4000000);
	CONSTANT(RIVET_IOCTL_DOORBELL, 0x1bd0);
}

static void pin_netlink(void)
{
	pin("RIVET_NL_FAMILY", strcmp(RIVET_NL_FAMILY, "rivet"), 0, 0, 0);
	CONSTANT(RIVET_NL_VERSION, 1);
	CONSTANT(RIVET_NL_CMD_DUMP, 1);
	CONSTANT(RIVET_NL_CMD_CHANGE, 2);
	CONSTANT(RIVET_NL_A_PAD, 0);
	CONSTANT(RIVET_NL_A_CLIENT, 1);
	CONSTANT(RIVET_NL_A_OP, 2);
	CONSTANT(RIVET_NL_A_DEVICE, 3);
	CONSTANT(RIVET_NL_A_DATA, 4);
	CONSTANT(RIVET_NL_CONNECTIONS, 1);
	CONSTANT(RIVET_NL_COUNTERS, 2);
	CONSTANT(RIVET_NL_UNITS, 3);
	CONSTANT(RIVET_NL_DEVICES, 4);
	CONSTANT(RIVET_NL_FAULTS, 5);
	CONSTANT(RIVET_NL_FABRICS, 6);
	CONSTANT(RIVET_NL_FIRST_FOREIGN_CLIENT, 32);
	CONSTANT(RIVET_NL_CLIENT_LIMIT, 64);
	CONSTANT(RIVET_LIST_A_ENTRY, 1);
	CONSTANT(RIVET_ENTRY_A_NAME, 1);
	CONSTANT(RIVET_ENTRY_A_VALUE, 2);
	CONSTANT(RIVET_CONN_OP_LIST, 0);
	CONSTANT(RIVET_CONN_OP_FAILURES, 1);
	CONSTANT(RIVET_CONN_A_QPN, 1);
	CONSTANT(RIVET_CONN_A_TYPE, 2);
	CONSTANT(RIVET_CONN_A_PORT, 3);
	CONSTANT(RIVET_CONN_A_PID, 4);
	CONSTANT(RIVET_CONN_A_OWNER, 5);
	CONSTANT(RIVET_CONN_A_IFINDEX, 6);
	CONSTANT(RIVET_CONN_A_IFNAME, 7);
	CONSTANT(RIVET_CONN_A_SRC_GID, 8);
	CONSTANT(RIVET_CONN_A_DST_GID, 9);
	CONSTANT(RIVET_CONN_A_PEER_QPN, 10);
	CONSTANT(RIVET_CONN_A_FAILURE, 11);
	CONSTANT(RIVET_CONN_A_STATE, 12);
	CONSTANT(RIVET_CONN_A_TRANSPORT, 13);
	CONSTANT(RIVET_CONN_A_SQ_FILL, 14);
	CONSTANT(RIVET_CONN_A_RQ_FILL, 15);
	CONSTANT(RIVET_CONN_A_COUNTERS, 16);
	CONSTANT(RIVET_CONN_A_WAITING_FOR, 17);
	CONSTANT(RIVET_CONN_A_ENDLESS, 18);
	CONSTANT(RIVET_CONN_A_REFUSAL, 19);
	CONSTANT(RIVET_CONN_A_DST_LID, 20);
	CONSTANT(RIVET_INCIDENT_A_AGE_NS, 1);
	CONSTANT(RIVET_INCIDENT_A_REASON, 2);
	CONSTANT(RIVET_INCIDENT_A_DETAIL, 3);
	CONSTANT(RIVET_INCIDENT_A_PLACE, 4);
	CONSTANT(RIVET_INCIDENT_A_INCOMING, 5);
	CONSTANT(RIVET_INCIDENT_A_OPERATION, 6);
	CONSTANT(RIVET_INCIDENT_A_LENGTH, 7);
	CONSTANT(RIVET_INCIDENT_A_PSN, 8);
	CONSTANT(RIVET_INCIDENT_A_STATUS, 9);
	CONSTANT(RIVET_INCIDENT_A_SERIAL, 10);
	CONSTANT(RIVET_INCIDENT_A_SWITCH_LID, 11);
	CONSTANT(RIVET_INCIDENT_A_TIME_NS, 12);
	CONSTANT(RIVET_COUNTERS_OP_LIST, 0);
	CONSTANT(RIVET_COUNTERS_A_PORT, 1);
	CONSTANT(RIVET_COUNTERS_A_VALUES, 2);
	CONSTANT(RIVET_UNIT_OP_LIST, 0);
	CONSTANT(RIVET_UNIT_OP_CONTROLLERS, 1);
	CONSTANT(RIVET_UNIT_OP_ADD, 2);
	CONSTANT(RIVET_UNIT_OP_UPDATE, 3);
	CONSTANT(RIVET_UNIT_OP_DELETE, 4);
	CONSTANT(RIVET_UNIT_A_CHANGE_ID, 1);
	CONSTANT(RIVET_UNIT_A_SLOTS, 2);
	CONSTANT(RIVET_UNIT_A_CONTROLLERS, 3);
	CONSTANT(RIVET_IOC_A_GUID, 1);
	CONSTANT(RIVET_IOC_A_SLOT, 2);
	CONSTANT(RIVET_IOC_A_KERNEL, 3);
	CONSTANT(RIVET_IOC_A_ID, 4);
	CONSTANT(RIVET_IOC_A_SERVICES, 5);
	CONSTANT(RIVET_IOC_A_VENDOR_ID, 6);
	CONSTANT(RIVET_IOC_A_DEVICE_ID, 7);
	CONSTANT(RIVET_IOC_A_DEVICE_VERSION, 8);
	CONSTANT(RIVET_IOC_A_SUBSYS_VENDOR_ID, 9);
	CONSTANT(RIVET_IOC_A_SUBSYS_DEVICE_ID, 10);
	CONSTANT(RIVET_IOC_A_IO_CLASS, 11);
	CONSTANT(RIVET_IOC_A_IO_SUBCLASS, 12);
	CONSTANT(RIVET_IOC_A_PROTOCOL, 13);
	CONSTANT(RIVET_IOC_A_PROTOCOL_VERSION, 14);
	CONSTANT(RIVET_IOC_A_SEND_QUEUE_DEPTH, 15);
	CONSTANT(RIVET_IOC_A_RDMA_READ_DEPTH, 16);
	CONSTANT(RIVET_IOC_A_SEND_SIZE, 17);
	CONSTANT(RIVET_IOC_A_RDMA_SIZE, 18);
	CONSTANT(RIVET_IOC_A_OP_CAP_MASK, 19);

	CONSTANT(RIVET_DEVICE_OP_LIST, 0);
	CONSTANT(RIVET_DEVICE_OP_SET, 1);
	CONSTANT(RIVET_DIRECT_ON, 0);
	CONSTANT(RIVET_DIRECT_OFF, 1);
	CONSTANT(RIVET_DIRECT_CROSS_NETNS, 2);
	CONSTANT(RIVET_DEVICE_A_DIRECT, 1);
	CONSTANT(RIVET_DEVICE_A_STATE, 2);
	CONSTANT(RIVET_DEVICE_A_MTU, 3);
	CONSTANT(RIVET_DEVICE_A_IFNAME, 4);
	CONSTANT(RIVET_DEVICE_A_FAULTS, 5);
	CONSTANT(RIVET_DEVICE_A_UNPLUGGED, 6);
	CONSTANT(RIVET_DEVICE_A_ACK_DELAY, 7);
	CONSTANT(RIVET_MAX_ACK_DELAY, 31);
	CONSTANT(RIVET_DEVICE_A_MODEL, 8);
	CONSTANT(RIVET_DEVICE_A_ADDED, 9);
	CONSTANT(RIVET_DEVICE_A_HOST, 10);
	CONSTANT(RIVET_DEVICE_OP_ADD, 2);
}

static void pin_models(void)
{
	pin("RIVET_OWN_MODEL", !strcmp(RIVET_OWN_MODEL, "rivet"), 0, 1, 0);
	CONSTANT(RIVET_MAX_MODEL_NAME, 63);
	CONSTANT(RIVET_MODEL_A_NAME, 1);
	CONSTANT(RIVET_MODEL_A_CHANGED, 2);
	CONSTANT(RIVET_MODEL_A_LIMITS, 3);
}

static void pin_faults(void)
{
	CONSTANT(RIVET_MAX_FAULT_RULES, 64);
	CONSTANT(RIVET_FAULT_CERTAIN, 1000000000);
	CONSTANT(RIVET_FAULT_OP_LIST, 0);
	CONSTANT(RIVET_FAULT_OP_ADD, 1);
	CONSTANT(RIVET_FAULT_OP_DELETE, 2);
	CONSTANT(RIVET_FAULT_OP_CLEAR, 3);
	CONSTANT(RIVET_FAULT_OP_EVENT, 4);
	CONSTANT(RIVET_FAULT_FAIL, 1);
	CONSTANT(RIVET_FAULT_ERROR, 2);
	CONSTANT(RIVET_FAULT_DROP, 3);
	CONSTANT(RIVET_FAULT_DELAY, 4);
	CONSTANT(RIVET_FAULT_RNR, 5);
	CONSTANT(RIVET_FAULT_CORRUPT, 6);
	CONSTANT(RIVET_FAULT_RATE, 7);
	CONSTANT(RIVET_FAULT_STRICT, 8);
	CONSTANT(RIVET_FAULT_A_ID, 1);
	CONSTANT(RIVET_FAULT_A_ACTION, 2);
	CONSTANT(RIVET_FAULT_A_VERB, 3);
	CONSTANT(RIVET_FAULT_A_ERRNO, 4);
	CONSTANT(RIVET_FAULT_A_STATUS, 5);
	CONSTANT(RIVET_FAULT_A_TIME_NS, 6);
	CONSTANT(RIVET_FAULT_A_LIMIT, 7);
	CONSTANT(RIVET_FAULT_A_QPN, 8);
	CONSTANT(RIVET_FAULT_A_PID, 9);
	CONSTANT(RIVET_FAULT_A_OPCODE, 10);
	CONSTANT(RIVET_FAULT_A_PEER, 11);
	CONSTANT(RIVET_FAULT_A_AFTER, 12);
	CONSTANT(RIVET_FAULT_A_TIMES, 13);
	CONSTANT(RIVET_FAULT_A_PROBABILITY, 14);
	CONSTANT(RIVET_FAULT_A_SEED, 15);
	CONSTANT(RIVET_FAULT_A_MATCHES, 16);
	CONSTANT(RIVET_FAULT_A_HITS, 17);
	CONSTANT(RIVET_EVENT_PORT_DOWN, 1);
	CONSTANT(RIVET_EVENT_PORT_UP, 2);
	CONSTANT(RIVET_EVENT_FATAL, 3);
	CONSTANT(RIVET_EVENT_QP_ERROR, 4);
	CONSTANT(RIVET_EVENT_A_EVENT, 1);
	CONSTANT(RIVET_EVENT_A_QPN, 2);
}

static void pin_fabrics(void)
{
	CONSTANT(RIVET_MAX_FABRIC_NAME, 31);
	pin("RIVET_DEFAULT_FABRIC", !strcmp(RIVET_DEFAULT_FABRIC, "default"), 0, 1, 0);
	CONSTANT(RIVET_FABRIC_OP_LIST, 0);
	CONSTANT(RIVET_FABRIC_OP_ADD, 1);
	CONSTANT(RIVET_FABRIC_OP_NODES, 2);
	CONSTANT(RIVET_FABRIC_OP_EXTEND, 3);
	CONSTANT(RIVET_FABRIC_OP_PLUG, 4);
	CONSTANT(RIVET_FABRIC_A_NAME, 1);
	CONSTANT(RIVET_FABRIC_A_SWITCH_GUID, 2);
	CONSTANT(RIVET_FABRIC_A_SWITCH_LID, 3);
	CONSTANT(RIVET_FABRIC_A_SWITCH_PORT, 4);
	CONSTANT(RIVET_FABRIC_A_GUID, 5);
	CONSTANT(RIVET_FABRIC_A_LID, 6);
	CONSTANT(RIVET_FABRIC_A_SM_LID, 7);
	CONSTANT(RIVET_FABRIC_A_STATE, 8);
	CONSTANT(RIVET_FABRIC_A_LINK, 9);
	CONSTANT(RIVET_FABRIC_A_MANAGED, 10);
	CONSTANT(RIVET_FABRIC_A_MODEL, 11);
	CONSTANT(RIVET_FABRIC_A_HOST, 12);
	CONSTANT(RIVET_FABRIC_A_NODE, 13);
	CONSTANT(RIVET_FABRIC_A_NODES, 14);
	CONSTANT(RIVET_FABRIC_A_CABLES, 15);
	CONSTANT(RIVET_LINK_UP, 0);
	CONSTANT(RIVET_LINK_UNPLUGGED, 1);
	CONSTANT(RIVET_LINK_DISABLED, 2);
}

static void pin_topologies(void)
{
	CONSTANT(RIVET_NODE_A_TYPE, 1);
	CONSTANT(RIVET_NODE_A_PORTS, 2);
	CONSTANT(RIVET_NODE_A_PORT, 3);
	CONSTANT(RIVET_NODE_A_GUID, 4);
	CONSTANT(RIVET_NODE_A_PORT_GUID, 5);
	CONSTANT(RIVET_NODE_A_SYSTEM_GUID, 6);
	CONSTANT(RIVET_NODE_A_DESCRIPTION, 7);
	CONSTANT(RIVET_NODE_A_LID, 8);
	CONSTANT(RIVET_NODE_A_VENDOR_ID, 9);
	CONSTANT(RIVET_NODE_A_DEVICE_ID, 10);
	CONSTANT(RIVET_NODE_A_MTU, 11);
	CONSTANT(RIVET_NODE_A_NUMBER, 12);
	CONSTANT(RIVET_NODE_A_DEVICE, 13);
	CONSTANT(RIVET_NODE_A_CABLES, 14);
	CONSTANT(RIVET_CABLE_A_NODE, 1);
	CONSTANT(RIVET_CABLE_A_PORT, 2);
	CONSTANT(RIVET_CABLE_A_PEER_NODE, 3);
	CONSTANT(RIVET_CABLE_A_PEER_PORT, 4);
	CONSTANT(RIVET_CABLE_A_LINK, 5);
	CONSTANT(RIVET_MAX_NODE_PORTS, 254);
	CONSTANT(RIVET_MAX_SWITCHES, 512);
	CONSTANT(RIVET_MAX_SWITCH_PORTS, 20000);
	CONSTANT(RIVET_MAX_ADAPTER_PORTS, 4096);
}

static void pin_hosts(void)
{
	CONSTANT(RIVET_HOST_A_CLUSTER, 1);
	CONSTANT(RIVET_HOST_A_NUMBER, 2);
	CONSTANT(RIVET_HOST_A_CUT_FROM, 3);
	CONSTANT(RIVET_HOST_A_DELAY_NS, 4);
	CONSTANT(RIVET_HOST_A_LOSS, 5);
	CONSTANT(RIVET_HOST_A_RATE, 6);
	CONSTANT(RIVET_MAX_HOSTS, 64);
	CONSTANT(RIVET_MAX_LINK_DELAY_NS, 1000000000);
}

static void pin_watch_constants(void)
{
	CONSTANT(RIVET_MAX_RECORD, 16384);
	CONSTANT(RIVET_MAX_NOTE, 8192);
	CONSTANT(RIVET_IOCTL_SURVEY, 0x1be0);
	CONSTANT(RIVET_IOCTL_LOSSES, 0x80181be1);
	CONSTANT(RIVET_SPAN_RECV, 0xff);
	CONSTANT(RIVET_IOCTL_NOTE, 0x40601bd1);
	CONSTANT(RIVET_IOCTL_REFUSAL, 0xc1281bd2);
	CONSTANT(RIVET_IOCTL_QP_FACTS, 0xc0101bd3);
	CONSTANT(RIVET_IOCTL_MAY_POST, 0xc0101bd4);
	CONSTANT(RIVET_WATCH_PROGRAMS, 1);
	CONSTANT(RIVET_WATCH_PACKETS, 2);
	CONSTANT(RIVET_WATCH_TIMELINE, 4);
	CONSTANT(RIVET_WATCH_CALLS, 8);
	CONSTANT(RIVET_WATCH_POISON, 16);
	CONSTANT(RIVET_WATCH_SOURCES, 32);
	CONSTANT(RIVET_RECORD_NOTE, 1);
	CONSTANT(RIVET_RECORD_FINDING, 2);
	CONSTANT(RIVET_RECORD_PACKET, 3);
	CONSTANT(RIVET_RECORD_MARK, 4);
	CONSTANT(RIVET_RECORD_UNWATCHED, 5);
	CONSTANT(RIVET_CAPTURED_ROCE, 0);
	CONSTANT(RIVET_CAPTURED_IB, 1);
	CONSTANT(RIVET_CAPTURED_IB_GLOBAL, 2);
	CONSTANT(RIVET_NOTE_STACK, 1);
	CONSTANT(RIVET_NOTE_FINDING, 2);
	CONSTANT(RIVET_NOTE_RECOVERY, 3);
	CONSTANT(RIVET_NOTE_NEED, 4);
	CONSTANT(RIVET_NOTE_CALL, 5);
	CONSTANT(RIVET_NOTE_SPANS, 6);
	CONSTANT(RIVET_NOTE_WR_ID, 1);
	CONSTANT(RIVET_NOTE_UNSURE, 2);
	CONSTANT(RIVET_NOTE_MAY_BE_PROBE, 4);
	CONSTANT(RIVET_NOTE_PROBE, 8);
	CONSTANT(RIVET_NOTE_SRQ, 16);
	CONSTANT(RIVET_POST_SEND, 0);
	CONSTANT(RIVET_POST_RECV, 1);
	CONSTANT(RIVET_POST_SRQ_RECV, 2);

	CONSTANT(RIVET_NL_CMD_OPEN, 3);
	CONSTANT(RIVET_NL_WATCHES, 7);
	CONSTANT(RIVET_CONN_OP_JOURNAL, 2);
	CONSTANT(RIVET_CONN_A_FINDING, 21);
	CONSTANT(RIVET_CONN_A_AGE_NS, 22);
	CONSTANT(RIVET_CONN_A_TIMES, 23);
	CONSTANT(RIVET_CONN_A_CALL, 24);
	CONSTANT(RIVET_CONN_A_ERRNO, 25);
	CONSTANT(RIVET_CONN_A_TEXT, 26);
	CONSTANT(RIVET_CONN_A_RULE, 27);
	CONSTANT(RIVET_CONN_A_CM_PORT, 28);
	CONSTANT(RIVET_CONN_A_REJECT_REASON, 29);
	CONSTANT(RIVET_CONN_A_WAITED_NS, 30);
	CONSTANT(RIVET_CONN_A_WR_ID, 31);
	CONSTANT(RIVET_CONN_A_SITE, 32);
	CONSTANT(RIVET_CONN_A_QP_SITE, 33);
	CONSTANT(RIVET_CONN_A_TIME_NS, 34);
	CONSTANT(RIVET_FINDING_REFUSED, 1);
	CONSTANT(RIVET_FINDING_INJECTED, 2);
	CONSTANT(RIVET_FINDING_UNCONNECTED, 3);
	CONSTANT(RIVET_FINDING_STALLED, 4);
	CONSTANT(RIVET_FINDING_FAILED, 5);
	CONSTANT(RIVET_FINDING_LOSING, 6);
	CONSTANT(RIVET_FINDING_CONNECTED, 7);
	CONSTANT(RIVET_FAULT_A_DURATION_NS, 18);
	CONSTANT(RIVET_FAULT_A_PROCESS, 19);
	CONSTANT(RIVET_FAULT_A_CM_PORT, 20);
	CONSTANT(RIVET_FAULT_A_WATCHED, 21);
	CONSTANT(RIVET_WATCH_OP_OPEN, 0);
	CONSTANT(RIVET_WATCH_A_FLAGS, 1);
	CONSTANT(RIVET_WATCH_A_SNAPLEN, 2);
}

static void pin_watch_structures(void)
{
	STRUCT(rivet_record, 104);
	FIELD(rivet_record, size, 0, 4);
	FIELD(rivet_record, type, 4, 4);
	FIELD(rivet_record, time, 8, 8);
	FIELD(rivet_record, pid, 16, 4);
	FIELD(rivet_record, reserved, 20, 4);
	FIELD(rivet_record, process, 24, 16);
	FIELD(rivet_record, device, 40, 64);

	STRUCT(rivet_captured, 56);
	FIELD(rivet_captured, sgid, 0, 16);
	FIELD(rivet_captured, dgid, 16, 16);
	FIELD(rivet_captured, flow_label, 32, 4);
	FIELD(rivet_captured, length, 36, 4);
	FIELD(rivet_captured, slid, 40, 2);
	FIELD(rivet_captured, dlid, 42, 2);
	FIELD(rivet_captured, udp_port, 44, 2);
	FIELD(rivet_captured, link, 46, 1);
	FIELD(rivet_captured, traffic_class, 47, 1);
	FIELD(rivet_captured, hop_limit, 48, 1);
	FIELD(rivet_captured, sl, 49, 1);
	FIELD(rivet_captured, incoming, 50, 1);
	FIELD(rivet_captured, reserved, 51, 5);

	STRUCT(rivet_mark, 32);
	FIELD(rivet_mark, qpn, 0, 4);
	FIELD(rivet_mark, value, 4, 4);
	FIELD(rivet_mark, retry, 8, 24);

	STRUCT(rivet_watch_losses, 24);
	FIELD(rivet_watch_losses, findings, 0, 8);
	FIELD(rivet_watch_losses, packets, 8, 8);
	FIELD(rivet_watch_losses, marks, 16, 8);

	STRUCT(rivet_note, 96);
	FIELD(rivet_note, size, 0, 4);
	FIELD(rivet_note, kind, 4, 2);
	FIELD(rivet_note, flags, 6, 2);
	FIELD(rivet_note, err, 8, 4);
	FIELD(rivet_note, qpn, 12, 4);
	FIELD(rivet_note, site, 16, 4);
	FIELD(rivet_note, other_site, 20, 4);
	FIELD(rivet_note, value, 24, 8);
	FIELD(rivet_note, name, 32, 32);
	FIELD(rivet_note, call, 64, 32);
	FIELD(rivet_note, text[0], 96, 1);

	STRUCT(rivet_span_edge, 24);
	FIELD(rivet_span_edge, wr_id, 0, 8);
	FIELD(rivet_span_edge, number, 8, 4);
	FIELD(rivet_span_edge, length, 12, 4);
	FIELD(rivet_span_edge, opcode, 16, 1);
	FIELD(rivet_span_edge, ends, 17, 1);
	FIELD(rivet_span_edge, status, 18, 1);
	FIELD(rivet_span_edge, reserved, 19, 5);

	STRUCT(rivet_refusal, 296);
	FIELD(rivet_refusal, err, 0, 4);
	FIELD(rivet_refusal, qpn, 4, 4);
	FIELD(rivet_refusal, rule, 8, 4);
	FIELD(rivet_refusal, call, 12, 28);
	FIELD(rivet_refusal, text, 40, 256);

	STRUCT(rivet_qp_facts, 16);
	FIELD(rivet_qp_facts, qpn, 0, 4);
	FIELD(rivet_qp_facts, peer_read_depth, 4, 4);
	FIELD(rivet_qp_facts, incoming, 8, 8);

	STRUCT(rivet_post_question, 16);
	FIELD(rivet_post_question, kind, 0, 4);
	FIELD(rivet_post_question, qpn, 4, 4);
	FIELD(rivet_post_question, err, 8, 4);
	FIELD(rivet_post_question, rule, 12, 4);
}

static void pin_device_management(void)
{
	CONSTANT(RIVET_DM_STATUS_NO_IOC, 0x0100);
	CONSTANT(RIVET_DM_VENDOR_SHIFT, 8);
	CONSTANT(RIVET_DM_SERVICES_PER_MAD, 4);
	CONSTANT(RIVET_DM_CLASS_PORT_INFO, 0x01);
	CONSTANT(RIVET_DM_UNIT_INFO, 0x10);
	CONSTANT(RIVET_DM_PROFILE, 0x11);
	CONSTANT(RIVET_DM_SERVICES, 0x12);
	CONSTANT(RIVET_DM_SLOT_EMPTY, 0);
	CONSTANT(RIVET_DM_SLOT_USED, 1);
	CONSTANT(RIVET_DM_SLOT_ABSENT, 0xf);

	STRUCT(rivet_dm_unit_info, 132);
	FIELD(rivet_dm_unit_info, change_id, 0, 2);
	FIELD(rivet_dm_unit_info, max_controllers, 2, 1);
	FIELD(rivet_dm_unit_info, flags, 3, 1);
	FIELD(rivet_dm_unit_info, slots, 4, 128);

	STRUCT(rivet_dm_profile, 128);
	FIELD(rivet_dm_profile, guid, 0, 8);
	FIELD(rivet_dm_profile, vendor_id, 8, 4);
	FIELD(rivet_dm_profile, device_id, 12, 4);
	FIELD(rivet_dm_profile, device_version, 16, 2);
	FIELD(rivet_dm_profile, reserved0, 18, 2);
	FIELD(rivet_dm_profile, subsys_vendor_id, 20, 4);
	FIELD(rivet_dm_profile, subsys_device_id, 24, 4);
	FIELD(rivet_dm_profile, io_class, 28, 2);
	FIELD(rivet_dm_profile, io_subclass, 30, 2);
	FIELD(rivet_dm_profile, protocol, 32, 2);
	FIELD(rivet_dm_profile, protocol_version, 34, 2);
	FIELD(rivet_dm_profile, reserved1, 36, 4);
	FIELD(rivet_dm_profile, send_queue_depth, 40, 2);
	FIELD(rivet_dm_profile, reserved2, 42, 1);
	FIELD(rivet_dm_profile, rdma_read_depth, 43, 1);
	FIELD(rivet_dm_profile, send_size, 44, 4);
	FIELD(rivet_dm_profile, rdma_size, 48, 4);
	FIELD(rivet_dm_profile, op_cap_mask, 52, 1);
	FIELD(rivet_dm_profile, reserved3, 53, 1);
	FIELD(rivet_dm_profile, num_services, 54, 1);
	FIELD(rivet_dm_profile, reserved4, 55, 9);
	FIELD(rivet_dm_profile, id, 64, 64);

	STRUCT(rivet_dm_service, 48);
	FIELD(rivet_dm_service, name, 0, 40);
	FIELD(rivet_dm_service, id, 40, 8);
}

int main(void)
{
	printf("%zu\n", 8 * sizeof(void *));
	pin_own_structures();
	pin_borrowed_structures();
	pin_constants();
	pin_netlink();
	pin_models();
	pin_faults();
	pin_fabrics();
	pin_topologies();
	pin_hosts();
	pin_watch_constants();
	pin_watch_structures();
	pin_device_management();
	return 0;
}
