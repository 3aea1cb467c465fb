// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The parser reads only what it is given, and what it takes survives being written again. */
#include "fuzz.h"
#include "qp/packet.h"

static void require_same(const struct rivet_packet *a, const struct rivet_packet *b)
{
	require(a->type == b->type && a->service == b->service && a->op == b->op);
	require(a->bth_opcode == b->bth_opcode);
	require(a->first == b->first && a->last == b->last);
	require(a->solicited == b->solicited && a->ack_req == b->ack_req);
	require(a->pkey == b->pkey && a->dest_qpn == b->dest_qpn && a->psn == b->psn);
	require(a->src_qpn == b->src_qpn && a->qkey == b->qkey && a->srqn == b->srqn);
	require(a->imm_data == b->imm_data && !memcmp(&a->remote, &b->remote, sizeof(a->remote)));
	require(a->compare_add == b->compare_add && a->swap == b->swap);
	require(a->verdict == b->verdict && a->rnr_timer == b->rnr_timer && a->msn == b->msn);
	require(a->original == b->original && a->headers == b->headers && a->length == b->length);
}

/* The first two bytes are the packet's size, and the rest its start. */
int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct rivet_packet pkt, again;
	u32 length, given;
	u8 *in, *out;

	if (size < 2)
		return -1;
	length = get_unaligned_le16(data) % (2 * RIVET_MAX_PAYLOAD);
	given = min_t(u32, length, RIVET_MAX_HEADERS);
	in = calloc(1, given);
	memcpy(in, data + 2, min_t(size_t, given, size - 2));

	if (!rivet_packet_parse(&pkt, in, length)) {
		require(pkt.headers <= RIVET_MAX_HEADERS);
		if (pkt.op == &rivet_unknown_opcode)
			require(rivet_is_reliable(pkt.service) && pkt.headers == IB_BTH_BYTES &&
				pkt.headers + pkt.length <= RIVET_MAX_HEADERS + RIVET_MAX_PAYLOAD);
		else
			require(pkt.length <= RIVET_MAX_PAYLOAD);
		require(pkt.headers + ALIGN(pkt.length, 4) + IB_ICRC_BYTES == length);
		require(!pkt.op == (pkt.type != RIVET_REQUEST));

		out = calloc(1, pkt.headers);
		require(rivet_packet_write(&pkt, out) == pkt.headers);
		require(!rivet_packet_parse(&again, out, length));
		require_same(&pkt, &again);
		free(out);
	}
	free(in);
	return 0;
}
