// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Writes and parses the BTH and the extended transport headers, from one table of opcodes. */
#include <linux/bitfield.h>
#include <linux/unaligned.h>

#include "qp/packet.h"

/* The base transport header. */
#define BTH_SERVICE		GENMASK(7, 5)
#define BTH_SOLICITED		BIT(7)
#define BTH_MIGRATED		BIT(6)
#define BTH_PADDING		GENMASK(5, 4)
#define BTH_VERSION		GENMASK(3, 0)
#define BTH_BECN		BIT(30)
#define BTH_CNP_OPCODE		0x81
#define BTH_XRC			0xa0

/* A flush's placement types and level. */
#define FETH_FIELDS		GENMASK(5, 0)

/* The acknowledgment header's syndrome. */
#define AETH_CLASS		GENMASK(7, 5)
#define AETH_VALUE		GENMASK(4, 0)
#define AETH_ACK		0x00
#define AETH_RNR		0x20
#define AETH_NAK		0x60
#define AETH_NO_CREDITS		0x1f

#define RETH_BYTES		16
#define ATOMIC_BYTES		28
#define AETH_BYTES		4
#define WORD_BYTES		4	/* immediate data, an IETH or an FETH */
#define CNP_BYTES		16

enum {
	FIRST		= BIT(0),
	LAST		= BIT(1),
	ONLY		= FIRST | LAST,
	PAYLOAD		= BIT(2),
	RETH		= BIT(3),
	ATOMIC		= BIT(4),
	IMMEDIATE	= BIT(5),
	AETH		= BIT(6),
	IETH		= BIT(7),
	FETH		= BIT(8),
	OPAQUE		= BIT(9),	/* everything after the BTH counts as payload */
};

struct layout {
	u8 type;
	u8 wr_opcode;	/* for a request */
	u16 parts;	/* none if there is no such opcode */
	u8 size;	/* of its headers on RC */
};

/* @more is the size of the headers that follow the BTH. */
#define LAYOUT(type, wr_opcode, parts, more) { type, wr_opcode, parts, IB_BTH_BYTES + (more) }
#define REQUEST(wr, parts, more) LAYOUT(RIVET_REQUEST, IB_WR_##wr, parts, more)
#define RESPONSE(parts, more) LAYOUT(RIVET_READ_RESPONSE, 0, parts, more)

/* Indexed by the low five bits of the BTH opcode. The upper three bits give the service. */
static const struct layout layouts[] = {
	[IB_OPCODE_SEND_FIRST]		= REQUEST(SEND, FIRST | PAYLOAD, 0),
	[IB_OPCODE_SEND_MIDDLE]		= REQUEST(SEND, PAYLOAD, 0),
	[IB_OPCODE_SEND_LAST]		= REQUEST(SEND, LAST | PAYLOAD, 0),
	[IB_OPCODE_SEND_LAST_WITH_IMMEDIATE] =
		REQUEST(SEND_WITH_IMM, LAST | IMMEDIATE | PAYLOAD, WORD_BYTES),
	[IB_OPCODE_SEND_ONLY]		= REQUEST(SEND, ONLY | PAYLOAD, 0),
	[IB_OPCODE_SEND_ONLY_WITH_IMMEDIATE] =
		REQUEST(SEND_WITH_IMM, ONLY | IMMEDIATE | PAYLOAD, WORD_BYTES),
	[IB_OPCODE_RDMA_WRITE_FIRST]	= REQUEST(RDMA_WRITE, FIRST | RETH | PAYLOAD, RETH_BYTES),
	[IB_OPCODE_RDMA_WRITE_MIDDLE]	= REQUEST(RDMA_WRITE, PAYLOAD, 0),
	[IB_OPCODE_RDMA_WRITE_LAST]	= REQUEST(RDMA_WRITE, LAST | PAYLOAD, 0),
	[IB_OPCODE_RDMA_WRITE_LAST_WITH_IMMEDIATE] =
		REQUEST(RDMA_WRITE_WITH_IMM, LAST | IMMEDIATE | PAYLOAD, WORD_BYTES),
	[IB_OPCODE_RDMA_WRITE_ONLY]	= REQUEST(RDMA_WRITE, ONLY | RETH | PAYLOAD, RETH_BYTES),
	[IB_OPCODE_RDMA_WRITE_ONLY_WITH_IMMEDIATE] =
		REQUEST(RDMA_WRITE_WITH_IMM, ONLY | RETH | IMMEDIATE | PAYLOAD,
			RETH_BYTES + WORD_BYTES),
	[IB_OPCODE_RDMA_READ_REQUEST]	= REQUEST(RDMA_READ, ONLY | RETH, RETH_BYTES),
	[IB_OPCODE_RDMA_READ_RESPONSE_FIRST]  = RESPONSE(FIRST | AETH | PAYLOAD, AETH_BYTES),
	[IB_OPCODE_RDMA_READ_RESPONSE_MIDDLE] = RESPONSE(PAYLOAD, 0),
	[IB_OPCODE_RDMA_READ_RESPONSE_LAST]   = RESPONSE(LAST | AETH | PAYLOAD, AETH_BYTES),
	[IB_OPCODE_RDMA_READ_RESPONSE_ONLY]   = RESPONSE(ONLY | AETH | PAYLOAD, AETH_BYTES),
	[IB_OPCODE_ACKNOWLEDGE]		= LAYOUT(RIVET_ACKNOWLEDGE, 0, ONLY | AETH, AETH_BYTES),
	[IB_OPCODE_ATOMIC_ACKNOWLEDGE] =
		LAYOUT(RIVET_ATOMIC_RESPONSE, 0, ONLY | AETH, AETH_BYTES + RIVET_ATOMIC_SIZE),
	[IB_OPCODE_COMPARE_SWAP]	= REQUEST(ATOMIC_CMP_AND_SWP, ONLY | ATOMIC, ATOMIC_BYTES),
	[IB_OPCODE_FETCH_ADD] =
		REQUEST(ATOMIC_FETCH_AND_ADD, ONLY | ATOMIC, ATOMIC_BYTES),
	[IB_OPCODE_SEND_LAST_WITH_INVALIDATE] =
		REQUEST(SEND_WITH_INV, LAST | IETH | PAYLOAD, WORD_BYTES),
	[IB_OPCODE_SEND_ONLY_WITH_INVALIDATE] =
		REQUEST(SEND_WITH_INV, ONLY | IETH | PAYLOAD, WORD_BYTES),
	[IB_OPCODE_FLUSH] =
		REQUEST(FLUSH, ONLY | FETH | RETH, WORD_BYTES + RETH_BYTES),
	[IB_OPCODE_ATOMIC_WRITE]	= REQUEST(ATOMIC_WRITE, ONLY | RETH | PAYLOAD, RETH_BYTES),
};

static const struct layout congestion_layout = LAYOUT(RIVET_CONGESTION, 0, ONLY, CNP_BYTES);
static const struct layout unknown_layout = LAYOUT(RIVET_REQUEST, 0, ONLY | OPAQUE, 0);

static const u8 service_bits[] = {
	[RIVET_RC] = IB_OPCODE_RC,
	[RIVET_XRC] = BTH_XRC,
	[RIVET_UC] = IB_OPCODE_UC,
	[RIVET_UD] = IB_OPCODE_UD,
};

/* Indexed by the NAK code in the AETH syndrome. */
static const u8 nak_verdicts[] = {
	RIVET_BAD_SEQUENCE, RIVET_NAK_INVALID, RIVET_NAK_ACCESS, RIVET_NAK_OPERATION,
};

static bool names_srq(enum rivet_packet_type type, enum rivet_service service)
{
	return service == RIVET_XRC && type == RIVET_REQUEST;
}

static u32 size_of(const struct layout *layout, enum rivet_service service)
{
	if (service == RIVET_RC || layout->type != RIVET_REQUEST || (layout->parts & OPAQUE))
		return layout->size;
	return layout->size + (service == RIVET_UD ? IB_DETH_BYTES : 0) +
	       (names_srq(layout->type, service) ? sizeof(__be32) : 0);
}

/* The index of a packet's layout. */
static u8 operation_of(const struct rivet_packet *pkt)
{
	static const u8 in_message[] = {
		[0]	= IB_OPCODE_SEND_MIDDLE,
		[FIRST]	= IB_OPCODE_SEND_FIRST,
		[LAST]	= IB_OPCODE_SEND_LAST,
		[ONLY]	= IB_OPCODE_SEND_ONLY,
	};
	static const u8 in_response[] = {
		[0]	= IB_OPCODE_RDMA_READ_RESPONSE_MIDDLE,
		[FIRST]	= IB_OPCODE_RDMA_READ_RESPONSE_FIRST,
		[LAST]	= IB_OPCODE_RDMA_READ_RESPONSE_LAST,
		[ONLY]	= IB_OPCODE_RDMA_READ_RESPONSE_ONLY,
	};
	u8 place = (pkt->first ? FIRST : 0) | (pkt->last ? LAST : 0);

	if (pkt->type == RIVET_READ_RESPONSE)
		return in_response[place];
	if (pkt->type != RIVET_REQUEST)
		return pkt->type == RIVET_ACKNOWLEDGE ? IB_OPCODE_ACKNOWLEDGE :
							IB_OPCODE_ATOMIC_ACKNOWLEDGE;

	switch (pkt->op->action) {
	case RIVET_READ:
		return IB_OPCODE_RDMA_READ_REQUEST;
	case RIVET_COMPARE_SWAP:
		return IB_OPCODE_COMPARE_SWAP;
	case RIVET_FETCH_ADD:
		return IB_OPCODE_FETCH_ADD;
	case RIVET_FLUSH:
		return IB_OPCODE_FLUSH;
	case RIVET_ATOMIC_WRITE:
		return IB_OPCODE_ATOMIC_WRITE;
	default:
		if (pkt->last && pkt->op->invalidates)
			return IB_OPCODE_SEND_LAST_WITH_INVALIDATE + pkt->first;
		/* Write opcodes are in the same order as sends. An immediate adds one. */
		return in_message[place] + (pkt->last && pkt->op->immediate) +
		       (pkt->op->action == RIVET_WRITE ? IB_OPCODE_RDMA_WRITE_FIRST : 0);
	}
}

static u8 syndrome_of(const struct rivet_packet *pkt)
{
	u8 code;

	if (pkt->verdict == RIVET_NOT_READY)
		return AETH_RNR | pkt->rnr_timer;
	for (code = 0; code < ARRAY_SIZE(nak_verdicts); code++)
		if (pkt->verdict == nak_verdicts[code])
			return AETH_NAK | code;
	return AETH_ACK | AETH_NO_CREDITS;
}

static void put32(u8 **at, u32 value)
{
	put_unaligned_be32(value, *at);
	*at += sizeof(value);
}

static void put64(u8 **at, u64 value)
{
	put_unaligned_be64(value, *at);
	*at += sizeof(value);
}

static void write_extensions(const struct rivet_packet *pkt, u16 parts, u8 *at)
{
	if (pkt->service == RIVET_UD) {
		put32(&at, pkt->qkey);
		put32(&at, pkt->src_qpn);
	}
	if (names_srq(pkt->type, pkt->service))
		put32(&at, pkt->srqn & RIVET_QPN_MASK);
	if (parts & FETH)
		put32(&at, pkt->swap);
	if (parts & (RETH | ATOMIC)) {
		put64(&at, pkt->remote.addr);
		put32(&at, pkt->remote.lkey);
	}
	if (parts & RETH)
		put32(&at, parts & FETH ? pkt->compare_add : pkt->remote.length);
	if (parts & ATOMIC) {
		put64(&at, pkt->op->action == RIVET_FETCH_ADD ? pkt->compare_add : pkt->swap);
		put64(&at, pkt->op->action == RIVET_FETCH_ADD ? 0 : pkt->compare_add);
	}
	if (parts & IMMEDIATE)
		put32(&at, be32_to_cpu(pkt->imm_data));
	if (parts & IETH)
		put32(&at, pkt->invalidate_rkey);
	if (parts & AETH)
		put32(&at, (u32)syndrome_of(pkt) << 24 | (pkt->msn & RIVET_PSN_MASK));
	if (pkt->type == RIVET_ATOMIC_RESPONSE)
		put64(&at, pkt->original);
}

/* Returns the headers' size. @to has room for RIVET_MAX_HEADERS bytes. */
u32 rivet_packet_write(const struct rivet_packet *pkt, u8 *to)
{
	bool congestion = pkt->type == RIVET_CONGESTION;
	u8 operation, *at = to + 4;

	to[1] = (pkt->solicited ? BTH_SOLICITED : 0) | (congestion ? 0 : BTH_MIGRATED) |
		FIELD_PREP(BTH_PADDING, rivet_padding(pkt->length));
	put_unaligned_be16(pkt->pkey, to + 2);
	put32(&at, pkt->dest_qpn | (congestion ? BTH_BECN : 0));
	put32(&at, (pkt->psn & RIVET_PSN_MASK) | (pkt->ack_req ? RIVET_BTH_ACK_REQ : 0));

	if (congestion) {
		to[0] = BTH_CNP_OPCODE;
		memset(at, 0, CNP_BYTES);
		return size_of(&congestion_layout, pkt->service);
	}

	if (unlikely(pkt->op == &rivet_unknown_opcode)) {
		to[0] = pkt->bth_opcode;
		return size_of(&unknown_layout, pkt->service);
	}

	operation = operation_of(pkt);
	to[0] = service_bits[pkt->service] | operation;
	write_extensions(pkt, layouts[operation].parts, at);
	return size_of(&layouts[operation], pkt->service);
}

/*
 * An RC or XRC responder must send a NAK for a reserved or unsupported opcode, so such a packet
 * is passed on as a request. On UC and UD it is dropped silently.
 */
static const struct layout *parse_unknown(struct rivet_packet *pkt)
{
	pkt->type = RIVET_REQUEST;
	pkt->op = &rivet_unknown_opcode;
	return rivet_is_reliable(pkt->service) ? &unknown_layout : NULL;
}

/* Sets the type, the service and the operation. NULL if the packet is to be dropped. */
static const struct layout *parse_opcode(struct rivet_packet *pkt, u8 opcode)
{
	u8 service = 0, operation = opcode & ~BTH_SERVICE;
	const struct layout *layout;

	if (opcode == BTH_CNP_OPCODE) {
		pkt->type = RIVET_CONGESTION;
		return &congestion_layout;
	}

	while (service < ARRAY_SIZE(service_bits) &&
	       service_bits[service] != (opcode & BTH_SERVICE))
		service++;
	if (service == ARRAY_SIZE(service_bits))
		return NULL;
	pkt->service = service;
	if (operation >= ARRAY_SIZE(layouts) || !layouts[operation].parts)
		return parse_unknown(pkt);

	layout = &layouts[operation];
	pkt->type = layout->type;
	if (layout->type != RIVET_REQUEST)
		return rivet_is_reliable(service) ? layout : NULL;

	pkt->op = rivet_opcode_find(layout->wr_opcode, service);
	if (!pkt->op || (service == RIVET_UD && (layout->parts & ONLY) != ONLY))
		return parse_unknown(pkt);
	return layout;
}

static u32 longest_payload(const struct layout *layout)
{
	if (layout->parts & PAYLOAD)
		return RIVET_MAX_PAYLOAD;
	return layout->parts & OPAQUE ? RIVET_MAX_HEADERS - IB_BTH_BYTES + RIVET_MAX_PAYLOAD : 0;
}

static u32 get32(const u8 **at)
{
	*at += sizeof(u32);
	return get_unaligned_be32(*at - sizeof(u32));
}

static u64 get64(const u8 **at)
{
	*at += sizeof(u64);
	return get_unaligned_be64(*at - sizeof(u64));
}

static bool parse_aeth(struct rivet_packet *pkt, u32 aeth)
{
	u8 class = (aeth >> 24) & AETH_CLASS, value = (aeth >> 24) & AETH_VALUE;

	pkt->msn = aeth & RIVET_PSN_MASK;
	if (class == AETH_RNR) {
		pkt->verdict = RIVET_NOT_READY;
		pkt->rnr_timer = value;
	} else if (class == AETH_NAK && value < ARRAY_SIZE(nak_verdicts)) {
		pkt->verdict = nak_verdicts[value];
	} else if (class != AETH_ACK) {
		return false;
	}
	return !pkt->verdict || pkt->type == RIVET_ACKNOWLEDGE;
}

static bool parse_extensions(struct rivet_packet *pkt, u16 parts, const u8 *at)
{
	if (pkt->service == RIVET_UD) {
		pkt->qkey = get32(&at);
		pkt->src_qpn = get32(&at) & RIVET_QPN_MASK;
	}
	if (names_srq(pkt->type, pkt->service))
		pkt->srqn = get32(&at) & RIVET_QPN_MASK;
	if (parts & FETH)
		pkt->swap = get32(&at) & FETH_FIELDS;
	if (parts & (RETH | ATOMIC)) {
		pkt->remote.addr = get64(&at);
		pkt->remote.lkey = get32(&at);
		pkt->remote.length = parts & RETH ? get32(&at) : RIVET_ATOMIC_SIZE;
	}
	if (parts & FETH) {
		pkt->compare_add = pkt->remote.length;
		pkt->remote.length = 0;
	}
	if (parts & ATOMIC) {
		pkt->swap = get64(&at);
		pkt->compare_add = pkt->op->action == RIVET_FETCH_ADD ? pkt->swap : get64(&at);
	}
	if (parts & IMMEDIATE)
		pkt->imm_data = cpu_to_be32(get32(&at));
	if (parts & IETH)
		pkt->invalidate_rkey = get32(&at);
	if ((parts & AETH) && !parse_aeth(pkt, get32(&at)))
		return false;
	if (pkt->type == RIVET_ATOMIC_RESPONSE)
		pkt->original = get64(&at);
	return true;
}

/**
 * rivet_packet_parse() - read a packet's headers
 * @pkt: receives them
 * @from: the UDP payload's first @size bytes, or RIVET_MAX_HEADERS if that is less
 * @size: the length of the whole UDP payload
 *
 * Return: 0, -ENODATA if the packet is too short for its headers, or -EPROTO.
 */
int rivet_packet_parse(struct rivet_packet *pkt, const u8 *from, u32 size)
{
	const struct layout *layout;
	const u8 *at = from + 4;
	u32 padding, word;

	*pkt = (struct rivet_packet){};
	if (size < IB_BTH_BYTES + IB_ICRC_BYTES)
		return -ENODATA;
	layout = parse_opcode(pkt, from[0]);
	if (!layout || (from[1] & BTH_VERSION))
		return -EPROTO;

	padding = FIELD_GET(BTH_PADDING, from[1]);
	pkt->headers = size_of(layout, pkt->service);
	if (size < pkt->headers + padding + IB_ICRC_BYTES)
		return -ENODATA;
	pkt->length = size - pkt->headers - padding - IB_ICRC_BYTES;
	if (padding != rivet_padding(pkt->length) || pkt->length > longest_payload(layout))
		return -EPROTO;

	pkt->bth_opcode = from[0];
	pkt->first = layout->parts & FIRST;
	pkt->last = layout->parts & LAST;
	pkt->solicited = from[1] & BTH_SOLICITED;
	pkt->pkey = get_unaligned_be16(from + 2);
	pkt->dest_qpn = get32(&at) & RIVET_QPN_MASK;
	word = get32(&at);
	pkt->ack_req = word & RIVET_BTH_ACK_REQ;
	pkt->psn = word & RIVET_PSN_MASK;
	return (layout->parts & OPAQUE) || parse_extensions(pkt, layout->parts, at) ? 0 : -EPROTO;
}
