// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Parses arriving packets, checks their ICRCs, and joins the middle packets of a batch. */
#include <linux/unaligned.h>
#include <net/ip.h>

#include "transport/wire/unpack.h"

/*
 * Returns the bytes' address if they are all in the skb's head or all in one fragment, and
 * otherwise NULL. They are, for a sender on this host.
 */
static const u8 *in_one_piece(const struct sk_buff *skb, u32 offset, u32 length)
{
	const skb_frag_t *frag = skb_shinfo(skb)->frags, *end = frag + skb_shinfo(skb)->nr_frags;
	u32 head = skb_headlen(skb);

	if (offset + length <= head)
		return skb->data + offset;
	if (offset < head)
		return NULL;

	for (offset -= head; frag < end && offset >= skb_frag_size(frag); frag++)
		offset -= skb_frag_size(frag);
	if (frag == end || !skb_frag_page(frag) || offset + length > skb_frag_size(frag))
		return NULL;
	return skb_frag_address(frag) + offset;
}

static bool copy_out(const struct sk_buff *skb, u32 offset, void *to, u32 length)
{
	const u8 *data = in_one_piece(skb, offset, length);

	if (!data)
		return !skb_copy_bits(skb, offset, to, length);
	memcpy(to, data, length);
	return true;
}

/* Lists the pieces of @length bytes from @offset. False if they are too many. */
static bool find_spans(struct sk_buff *skb, u32 offset, u32 length, struct rivet_span *spans)
{
	const u8 *data = in_one_piece(skb, offset, length);
	struct skb_seq_state state;
	u32 done = 0, count, part;

	if (data) {
		*spans = rivet_linear_span(data, length);
		return true;
	}

	/*
	 * Without highmem, the addresses from skb_seq_read() stay valid after the walk has
	 * ended.
	 */
	skb_prepare_seq_read(skb, offset, offset + length, &state);
	for (count = 0; done < length && count < RIVET_BATCH_PACKETS; count++) {
		part = min(skb_seq_read(done, &data, &state), length - done);
		if (!part)
			break;
		spans[count] = rivet_linear_span(data, part);
		done += part;
	}
	skb_abort_seq_read(&state);
	return done == length;
}

/* Segmentation would give the packets of a batch consecutive identifications. */
static u16 next_ip_id(const struct rivet_batch *batch)
{
	return ntohs(ip_hdr(batch->skb)->id) + batch->index;
}

static const void *ip_header_of_next(const struct rivet_batch *batch, struct rivet_unpacked *out,
				     bool ipv4, u32 size)
{
	if (!skb_is_gso(batch->skb))
		return skb_network_header(batch->skb);

	memcpy(&out->own_headers, skb_network_header(batch->skb), rivet_ip_udp_size(ipv4));
	rivet_ip_udp_set(&out->own_headers, ipv4, size, next_ip_id(batch));
	if (ipv4)
		ip_send_check(&out->own_headers.v4.ip);
	return &out->own_headers;
}

/* Checks the next packet, which is in @out, has @size bytes, and starts with @headers. */
static bool icrc_holds(const struct rivet_batch *batch, const struct rivet_unpacked *out, bool ipv4,
		       const u8 *headers, u32 size)
{
	u32 crc = rivet_icrc_begin(out->ip_header, ipv4, headers, out->pkt.headers);
	u32 left = ALIGN(out->pkt.length, 4);
	const struct rivet_span *span;
	__le32 sent;

	for (span = out->spans; left; left -= span++->length)
		crc = rivet_icrc_add(crc, rivet_span_addr(span, 0), span->length);
	return copy_out(batch->skb, batch->offset + size - sizeof(sent), &sent, sizeof(sent)) &&
	       sent == rivet_icrc_end(crc);
}

static bool parse(struct rivet_packet *pkt, const u8 *headers, u32 size, enum rivet_counter *drop)
{
	int err = rivet_packet_parse(pkt, headers, size);

	*drop = !err ? RIVET_C_drop_bad_icrc :
		err == -ENODATA ? RIVET_C_drop_truncated : RIVET_C_drop_malformed;
	return !err;
}

/* For a packet that is all of a linear skb which has no clones. */
static bool unpack_in_place(struct sk_buff *skb, struct rivet_unpacked *out, bool ipv4, u32 size,
			    enum rivet_counter *drop)
{
	const u8 *data = skb->data + sizeof(struct udphdr);

	if (!parse(&out->pkt, data, size, drop))
		return false;

	size -= IB_ICRC_BYTES;
	out->spans[0] = rivet_linear_span(data + out->pkt.headers, out->pkt.length);
	return get_unaligned((const __le32 *)(data + size)) ==
	       rivet_icrc_in_place(skb_network_header(skb), ipv4, rivet_ip_udp_size(ipv4) + size);
}

static noinline bool unpack_pieces(const struct rivet_batch *batch, struct rivet_unpacked *out,
				   bool ipv4, u32 size, enum rivet_counter *drop)
{
	struct sk_buff *skb = batch->skb;
	u8 headers[RIVET_MAX_HEADERS];
	u32 offset, padded;

	if (!copy_out(skb, batch->offset, headers, min_t(u32, size, sizeof(headers))) ||
	    !parse(&out->pkt, headers, size, drop))
		return false;

	offset = batch->offset + out->pkt.headers;
	padded = ALIGN(out->pkt.length, 4);
	if (!find_spans(skb, offset, padded, out->spans) &&
	    (skb_linearize(skb) || !find_spans(skb, offset, padded, out->spans))) {
		*drop = RIVET_C_drop_malformed;
		return false;
	}
	out->ip_header = ip_header_of_next(batch, out, ipv4, size);
	return icrc_holds(batch, out, ipv4, headers, size);
}

/* Whether @pkt is from the middle of an RC message, and has no header but its BTH. */
static bool can_be_joined(const struct rivet_packet *pkt)
{
	return pkt->service == RIVET_RC && !pkt->first && !pkt->last && !pkt->ack_req &&
	       pkt->headers == IB_BTH_BYTES && pkt->length;
}

/*
 * Joins to the packet in @out, which @batch has just left, those that differ from it only in
 * having the next PSN, up to the first with AckReq. They need no parsing, and their ICRCs start
 * alike. It stops before a packet with a bad ICRC, which the next round then counts.
 */
static noinline void
join_following(struct rivet_batch *batch, struct rivet_unpacked *out, bool ipv4)
{
	u32 size = batch->size, length = out->pkt.length, covered = size - IB_ICRC_BYTES;
	const u8 *packet, *first = in_one_piece(batch->skb, batch->offset - size, size);
	u32 start, crc, word;

	if (!first)
		return;
	out->spans[0].length = length;
	start = rivet_icrc_begin(out->ip_header, ipv4, first, RIVET_BTH_COMMON);

	while (out->packets < RIVET_BATCH_PACKETS && out->pkt.length + length <= RIVET_MAX_PART &&
	       !out->pkt.ack_req && (packet = in_one_piece(batch->skb, batch->offset, size))) {
		word = get_unaligned_be32(packet + RIVET_BTH_COMMON);
		if (get_unaligned((const u64 *)packet) != get_unaligned((const u64 *)first) ||
		    ((word - out->pkt.psn) & RIVET_PSN_MASK) != out->packets)
			return;

		start = rivet_icrc_next_packet(start, ipv4, next_ip_id(batch) - 1);
		crc = rivet_icrc_add(start, packet + RIVET_BTH_COMMON, covered - RIVET_BTH_COMMON);
		if (get_unaligned((const __le32 *)(packet + covered)) != rivet_icrc_end(crc))
			return;

		out->spans[out->packets++] = rivet_linear_span(packet + IB_BTH_BYTES, length);
		out->pkt.length += length;
		out->pkt.ack_req = word & RIVET_BTH_ACK_REQ;
		rivet_batch_skip(batch);
	}
}

/**
 * rivet_unpack() - read the next packet of an skb, and those that can be joined to it
 * @batch: is advanced behind them, whatever the result
 * @out: receives them
 * @ipv4: their version of IP
 * @drop: after a failure, the counter for that one packet
 *
 * Return: whether they are whole RoCE packets, with good ICRCs.
 */
bool rivet_unpack(struct rivet_batch *batch, struct rivet_unpacked *out, bool ipv4,
		  enum rivet_counter *drop)
{
	struct sk_buff *skb = batch->skb;
	u32 size = min(batch->size, skb->len - batch->offset);
	bool good;

	*drop = RIVET_C_drop_malformed;
	out->packets = 1;
	out->ip_header = skb_network_header(skb);
	if (skb_network_header_len(skb) + sizeof(struct udphdr) != rivet_ip_udp_size(ipv4))
		good = false;
	else if (!skb_is_gso(skb) && !skb_is_nonlinear(skb) && !skb_cloned(skb))
		good = unpack_in_place(skb, out, ipv4, size, drop);
	else
		good = unpack_pieces(batch, out, ipv4, size, drop);

	rivet_batch_skip(batch);
	if (good && batch->offset < skb->len && can_be_joined(&out->pkt))
		join_following(batch, out, ipv4);
	return good;
}
