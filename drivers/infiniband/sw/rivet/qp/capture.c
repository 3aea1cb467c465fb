// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Writes packets and marks into the records of watches. */
#include "objects/memory/resolve.h"
#include "objects/port/av.h"
#include "objects/port/gids.h"
#include "qp/capture.h"

/*
 * Whether the program of @qp may see a packet that names the QP: only if it comes from the QP's
 * peer, or on UD has its Q_Key. The attributes are read without a lock, since a packet that
 * races with a change of them may be judged either way.
 */
static bool is_meant_for(const struct rivet_qp *qp, const struct rivet_gid *dest,
			 const struct rivet_packet *pkt, const union ib_gid *sgid, u16 slid)
{
	const struct rivet_qp_attrs *attrs = &qp->attrs;

	if (!rivet_gid_is_within(dest, qp->history->nets))
		return false;
	if (qp->service == RIVET_UD)
		return pkt->service == RIVET_UD && pkt->qkey == READ_ONCE(attrs->qkey);
	/* A packet on the wire has no source QPN, and leaves it 0. */
	if (pkt->src_qpn && pkt->src_qpn != READ_ONCE(attrs->dest_qpn))
		return false;
	return dest->ndev ? rivet_addr_equal(sgid, attrs->av.dgid) :
			    slid == READ_ONCE(attrs->av.dlid);
}

/* The taps for a packet that has arrived at @dest for @qp, which is NULL if there is no such QP. */
struct rivet_taps rivet_receivers_taps(const struct rivet_qp *qp, const struct rivet_gid *dest,
				       const struct rivet_packet *pkt, const union ib_gid *sgid,
				       u16 slid)
{
	if (qp && is_meant_for(qp, dest, pkt, sgid, slid))
		return rivet_qp_taps(qp);
	return (struct rivet_taps){
		.port = dest->port,
		.of_port = rcu_dereference(dest->port->capture),
	};
}

/*
 * The addresses of a segment that has been through its transport. @dest is where it has
 * arrived, or NULL to describe it as its sender sees it.
 */
struct rivet_captured rivet_segment_ends(const struct rivet_port *port,
					 const struct rivet_segment *seg,
					 const struct rivet_gid *dest)
{
	const struct rivet_av *av = seg->av;
	struct rivet_captured ends = { .incoming = !!dest, .hop_limit = IPDEFTTL };

	memcpy(ends.sgid, seg->sgid, sizeof(ends.sgid));
	memcpy(ends.dgid, av ? av->dgid : dest->addr.raw, sizeof(ends.dgid));
	if (av) {
		ends.flow_label = av->flow_label & IB_GRH_FLOWLABEL_MASK;
		ends.traffic_class = av->traffic_class;
		ends.hop_limit = av->hop_limit;
		ends.sl = av->sl & RIVET_MAX_SL;
	}
	if (port->ops->ah_type == RDMA_AH_ATTR_TYPE_ROCE) {
		ends.udp_port = rdma_get_udp_sport(ends.flow_label, seg->src_qpn, seg->dest_qpn);
	} else if (av) {
		ends.link = rivet_av_is_global(av) ? RIVET_CAPTURED_IB_GLOBAL : RIVET_CAPTURED_IB;
		ends.slid = seg->slid;
		ends.dlid = av->dlid;
	}
	return ends;
}

/* Like rivet_gather(), but gives zeros for what has been written to a null region. */
void rivet_capture_bytes(void *to, struct rivet_cursor from, u32 length)
{
	u32 chunk;

	for (; length; length -= chunk, to += chunk) {
		chunk = length;
		rivet_cursor_peek(&from, &chunk);
		if (rivet_span_is_sink(from.span)) {
			memset(to, 0, chunk);
			from.offset += chunk;
		} else {
			rivet_gather(to, &from, chunk);
		}
	}
}

static void add_packet(struct rivet_watch *watch, const struct rivet_port *port,
		       const struct rivet_captured *ends, const struct rivet_packet *pkt,
		       struct rivet_cursor payload)
{
	u8 headers[RIVET_MAX_HEADERS];
	u32 size = rivet_packet_write(pkt, headers), kept = min(pkt->length, watch->snaplen);
	struct rivet_watch_record *record;
	struct rivet_captured *captured;

	record = rivet_watch_begin(watch, port, RIVET_RECORD_PACKET, sizeof(*ends) + size + kept);
	if (!record)
		return;

	captured = (void *)record->data;
	*captured = *ends;
	captured->length = size + pkt->length;
	memcpy(record->data + sizeof(*ends), headers, size);
	rivet_capture_bytes(record->data + sizeof(*ends) + size, payload, kept);
	rivet_watch_add(watch, record);
}

static void skip(struct rivet_cursor *cursor, u32 length)
{
	u32 chunk;

	for (; length; length -= chunk) {
		chunk = length;
		rivet_cursor_peek(cursor, &chunk);
		cursor->offset += chunk;
	}
}

/**
 * rivet_capture() - give packets to the watches that want them
 * @taps: those watches
 * @ends: the packets' addresses
 * @whole: their headers, in the form that rivet_packet_of() returns
 * @mtu: the most payload in one packet
 * @payload: the start of the payload
 */
void rivet_capture(const struct rivet_taps *taps, const struct rivet_captured *ends,
		   const struct rivet_packet *whole, u32 mtu, struct rivet_cursor payload)
{
	struct rivet_packet pkt = *whole;
	u32 left = whole->length;

	do {
		pkt.length = min(left, mtu);
		left -= pkt.length;
		pkt.last = !left && whole->last;
		pkt.solicited = !left && whole->solicited;
		pkt.ack_req = !left && whole->ack_req;
		if (taps->of_program)
			add_packet(taps->of_program, taps->port, ends, &pkt, payload);
		if (taps->of_port)
			add_packet(taps->of_port, taps->port, ends, &pkt, payload);
		skip(&payload, pkt.length);
		pkt.first = false;
		pkt.psn++;
	} while (left);
}

/* Captures the request packets of a segment. @dest is as for rivet_segment_ends(). */
void rivet_capture_segment(const struct rivet_taps *taps, const struct rivet_segment *seg,
			   const struct rivet_gid *dest)
{
	struct rivet_captured ends;
	struct rivet_packet pkt;

	if (!rivet_taps_any(taps))
		return;

	ends = rivet_segment_ends(taps->port, seg, dest);
	pkt = rivet_packet_of(seg);
	/* Without packets, each segment gets its verdict at once, as if it had asked for one. */
	pkt.ack_req = rivet_is_reliable(seg->service);
	/* A multicast datagram is delivered with the number of one member after another. */
	if (seg->service == RIVET_UD && seg->members)
		pkt.dest_qpn = RIVET_MULTICAST_QPN;
	rivet_capture(taps, &ends, &pkt, rivet_mtu_bytes(seg->mtu),
		      (struct rivet_cursor){ .span = seg->data });
}

/* Adds a mark to the QP's timeline: a retry for the reason @retry, or with "" a new state. */
void rivet_qp_mark(const struct rivet_qp *qp, const char *retry, u32 value)
{
	struct rivet_watch *watch = rivet_watch_with(qp->history->watch, RIVET_WATCH_TIMELINE);
	struct rivet_watch_record *record;
	struct rivet_mark *mark;

	if (!watch)
		return;
	record = rivet_watch_begin(watch, qp->port, RIVET_RECORD_MARK, sizeof(*mark));
	if (!record)
		return;

	rivet_watch_sign(record, &qp->history->owner);
	mark = (void *)record->data;
	mark->qpn = qp->ibqp.qp_num;
	mark->value = value;
	strscpy_pad(mark->retry, retry, sizeof(mark->retry));
	rivet_watch_add(watch, record);
}
