/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Tracepoints. Documentation/observing.md says when each fires. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rivet

#if !defined(RIVET_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define RIVET_TRACE_H

#include <linux/tracepoint.h>
#include <rdma/ib_verbs.h>

#ifndef RIVET_TRACE_NAME_SIZE
/* Records hold copies of names, not pointers, so they stay readable after the module is gone. */
#define RIVET_TRACE_NAME_SIZE 24

#define rivet_trace_state(state) \
	__print_symbolic(state, { IB_QPS_RESET, "RESET" }, { IB_QPS_INIT, "INIT" }, \
			 { IB_QPS_RTR, "RTR" }, { IB_QPS_RTS, "RTS" }, \
			 { IB_QPS_SQD, "SQD" }, { IB_QPS_SQE, "SQE" }, \
			 { IB_QPS_ERR, "ERR" })
#endif

TRACE_DEFINE_ENUM(IB_QPS_RESET);
TRACE_DEFINE_ENUM(IB_QPS_INIT);
TRACE_DEFINE_ENUM(IB_QPS_RTR);
TRACE_DEFINE_ENUM(IB_QPS_RTS);
TRACE_DEFINE_ENUM(IB_QPS_SQD);
TRACE_DEFINE_ENUM(IB_QPS_SQE);
TRACE_DEFINE_ENUM(IB_QPS_ERR);

TRACE_EVENT(rivet_post,
	    TP_PROTO(const struct ib_qp *qp, const char *op, u64 wr_id, u64 length),
	    TP_ARGS(qp, op, wr_id, length),
	    TP_STRUCT__entry(__array(char, dev, IB_DEVICE_NAME_MAX)
			     __array(char, op, RIVET_TRACE_NAME_SIZE)
			     __field(u64, wr_id)
			     __field(u64, length)
			     __field(u32, qpn)),
	    TP_fast_assign(strscpy_pad(__entry->dev, qp->device->name, IB_DEVICE_NAME_MAX);
			   strscpy_pad(__entry->op, op, RIVET_TRACE_NAME_SIZE);
			   __entry->wr_id = wr_id;
			   __entry->length = length;
			   __entry->qpn = qp->qp_num;),
	    TP_printk("dev=%s qpn=%u op=%s wr_id=0x%llx length=%llu",
		      __entry->dev, __entry->qpn, __entry->op, __entry->wr_id,
		      __entry->length));

TRACE_EVENT(rivet_completion,
	    TP_PROTO(const struct ib_wc *wc),
	    TP_ARGS(wc),
	    TP_STRUCT__entry(__array(char, dev, IB_DEVICE_NAME_MAX)
			     __field(u64, wr_id)
			     __field(u32, qpn)
			     __field(u32, opcode)
			     __field(u32, status)
			     __field(u32, length)),
	    TP_fast_assign(strscpy_pad(__entry->dev, wc->qp->device->name, IB_DEVICE_NAME_MAX);
			   __entry->wr_id = wc->wr_id;
			   __entry->qpn = wc->qp->qp_num;
			   __entry->opcode = wc->opcode;
			   __entry->status = wc->status;
			   __entry->length = wc->byte_len;),
	    TP_printk("dev=%s qpn=%u wr_id=0x%llx opcode=%u status=%u length=%u",
		      __entry->dev, __entry->qpn, __entry->wr_id,
		      __entry->opcode, __entry->status, __entry->length));

TRACE_EVENT(rivet_verdict,
	    TP_PROTO(const struct ib_qp *qp, u32 dest_qpn, u32 psn, u32 length,
		     const char *verdict, const char *reason),
	    TP_ARGS(qp, dest_qpn, psn, length, verdict, reason),
	    TP_STRUCT__entry(__array(char, dev, IB_DEVICE_NAME_MAX)
			     __array(char, verdict, RIVET_TRACE_NAME_SIZE)
			     __array(char, reason, RIVET_TRACE_NAME_SIZE)
			     __field(u32, qpn)
			     __field(u32, dest_qpn)
			     __field(u32, psn)
			     __field(u32, length)),
	    TP_fast_assign(strscpy_pad(__entry->dev, qp->device->name, IB_DEVICE_NAME_MAX);
			   strscpy_pad(__entry->verdict, verdict, RIVET_TRACE_NAME_SIZE);
			   strscpy_pad(__entry->reason, reason, RIVET_TRACE_NAME_SIZE);
			   __entry->qpn = qp->qp_num;
			   __entry->dest_qpn = dest_qpn;
			   __entry->psn = psn;
			   __entry->length = length;),
	    TP_printk("dev=%s qpn=%u dest_qpn=%u psn=%u length=%u verdict=%s reason=%s",
		      __entry->dev, __entry->qpn, __entry->dest_qpn, __entry->psn,
		      __entry->length, __entry->verdict, __entry->reason));

TRACE_EVENT(rivet_retry,
	    TP_PROTO(const struct ib_qp *qp, u32 psn, const char *reason),
	    TP_ARGS(qp, psn, reason),
	    TP_STRUCT__entry(__array(char, dev, IB_DEVICE_NAME_MAX)
			     __array(char, reason, RIVET_TRACE_NAME_SIZE)
			     __field(u32, qpn)
			     __field(u32, psn)),
	    TP_fast_assign(strscpy_pad(__entry->dev, qp->device->name, IB_DEVICE_NAME_MAX);
			   strscpy_pad(__entry->reason, reason, RIVET_TRACE_NAME_SIZE);
			   __entry->qpn = qp->qp_num;
			   __entry->psn = psn;),
	    TP_printk("dev=%s qpn=%u psn=%u reason=%s",
		      __entry->dev, __entry->qpn, __entry->psn, __entry->reason));

TRACE_EVENT(rivet_state,
	    TP_PROTO(const struct ib_qp *qp, enum ib_qp_state from, enum ib_qp_state to),
	    TP_ARGS(qp, from, to),
	    TP_STRUCT__entry(__array(char, dev, IB_DEVICE_NAME_MAX)
			     __field(u32, qpn)
			     __field(u8, from)
			     __field(u8, to)),
	    TP_fast_assign(strscpy_pad(__entry->dev, qp->device->name, IB_DEVICE_NAME_MAX);
			   __entry->qpn = qp->qp_num;
			   __entry->from = from;
			   __entry->to = to;),
	    TP_printk("dev=%s qpn=%u from=%s to=%s", __entry->dev, __entry->qpn,
		      rivet_trace_state(__entry->from),
		      rivet_trace_state(__entry->to)));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH base
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
