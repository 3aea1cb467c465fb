// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Writes captured packets as pcapng, with an interface for each device. */
#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "run/watch.h"
#include "text.h"
#include "version.h"

enum block { INTERFACE = 1, STATISTICS = 5, PACKET = 6, SECTION = 0x0a0d0d0a };

enum option {
	END_OF_OPTIONS = 0,
	INTERFACE_NAME = 2,
	PACKET_FLAGS = 2,
	APPLICATION = 4,
	DROPPED_BY_SYSTEM = 7,
	TIME_RESOLUTION = 9,
};

#define BYTE_ORDER_MAGIC	0x1a2b3c4d
#define LINKTYPE_RAW		101
#define LINKTYPE_ERF		197
#define INBOUND			1
#define OUTBOUND		2

/*
 * Wireshark does not read LINKTYPE_INFINIBAND. It reads InfiniBand packets in records of the
 * Extensible Record Format (ERF).
 */
#define ERF_INFINIBAND		21
#define ERF_VARYING_LENGTH	0x04

struct erf_header {
	uint64_t time;			/* little endian, in units of 2^-32 seconds */
	uint8_t type;
	uint8_t flags;
	uint16_t record_length;		/* this and the rest are big endian */
	uint16_t lost;
	uint16_t wire_length;
};

struct pcapng {
	FILE *file;
	const char *path;
	struct json_object *interfaces;		/* their numbers, by name and link type */
	uint64_t packets;
	size_t size;				/* of the block that is being built */
	uint8_t block[MAX_FRAME + 128];
};

/* Adds bytes to the block, and pads them to a multiple of four. */
static void put(struct pcapng *pcap, const void *data, size_t size)
{
	memcpy(pcap->block + pcap->size, data, size);
	for (pcap->size += size; pcap->size % 4;)
		pcap->block[pcap->size++] = 0;
}

static void put32(struct pcapng *pcap, uint32_t value)
{
	put(pcap, &value, sizeof(value));
}

static void put_halves(struct pcapng *pcap, uint16_t first, uint16_t second)
{
	put(pcap, (uint16_t[]){ first, second }, sizeof(uint32_t));
}

static void put_time(struct pcapng *pcap, uint32_t interface, uint64_t time)
{
	put32(pcap, interface);
	put32(pcap, time >> 32);
	put32(pcap, time);
}

static void put_option(struct pcapng *pcap, enum option code, const void *value, size_t size)
{
	put_halves(pcap, code, size);
	put(pcap, value, size);
}

static void end_block(struct pcapng *pcap, enum block type)
{
	uint32_t head[] = { type, pcap->size + 4 * sizeof(uint32_t) };

	put_halves(pcap, END_OF_OPTIONS, 0);
	put32(pcap, head[1]);
	fwrite(head, sizeof(head), 1, pcap->file);
	fwrite(pcap->block, pcap->size, 1, pcap->file);
	pcap->size = 0;
}

/* A @path of "-" is standard output. */
struct pcapng *pcapng_create(const char *path)
{
	static const char application[] = "rivet " RIVET_VERSION;
	struct pcapng *pcap = allocated(calloc(1, sizeof(*pcap)));
	const int64_t unknown_length = -1;

	pcap->file = create_output(strcmp(path, "-") ? path : "/dev/stdout");
	pcap->path = path;
	pcap->interfaces = allocated(json_object_new_object());

	put32(pcap, BYTE_ORDER_MAGIC);
	put_halves(pcap, 1, 0);
	put(pcap, &unknown_length, sizeof(unknown_length));
	put_option(pcap, APPLICATION, application, strlen(application));
	end_block(pcap, SECTION);
	return pcap;
}

static uint32_t interface_of(struct pcapng *pcap, const char *device, uint16_t link_type)
{
	struct json_object *number = index_find(pcap->interfaces, device, link_type);
	uint32_t count = json_object_object_length(pcap->interfaces);
	const uint8_t nanoseconds = 9;
	char *name;

	if (number)
		return json_object_get_int(number);

	number = allocated(json_object_new_int(count));
	index_add(pcap->interfaces, device, link_type, number);
	json_object_put(number);

	name = valid_utf8(device, MAX_DEVICE_NAME);
	put_halves(pcap, link_type, 0);
	put32(pcap, 0);
	put_option(pcap, INTERFACE_NAME, name, strlen(name));
	put_option(pcap, TIME_RESOLUTION, &nanoseconds, sizeof(nanoseconds));
	end_block(pcap, INTERFACE);
	free(name);
	return count;
}

static void put_erf_header(struct pcapng *pcap, uint64_t time, size_t kept, size_t whole)
{
	uint64_t seconds = time / NS_PER_SECOND, rest = time % NS_PER_SECOND;
	const struct erf_header header = {
		.time = htole64(seconds << 32 | (rest << 32) / NS_PER_SECOND),
		.type = ERF_INFINIBAND,
		.flags = ERF_VARYING_LENGTH,
		.record_length = htobe16(sizeof(header) + kept),
		.wire_length = htobe16(whole),
	};

	put(pcap, &header, sizeof(header));
}

/* Takes a RIVET_RECORD_PACKET. */
void pcapng_add(struct pcapng *pcap, const struct rivet_record *record, const void *data,
		size_t size)
{
	const struct rivet_captured *packet = data;
	uint32_t interface, flags = packet->incoming ? INBOUND : OUTBOUND;
	bool roce = packet->link == RIVET_CAPTURED_ROCE;
	size_t header = roce ? 0 : sizeof(struct erf_header);
	uint8_t frame[MAX_FRAME];
	size_t whole, kept = build_frame(frame, packet, size - sizeof(*packet), &whole);

	interface = interface_of(pcap, record->device, roce ? LINKTYPE_RAW : LINKTYPE_ERF);
	put_time(pcap, interface, record->time);
	put32(pcap, header + kept);
	put32(pcap, header + whole);
	if (!roce)
		put_erf_header(pcap, record->time, kept, whole);
	put(pcap, frame, kept);
	put_option(pcap, PACKET_FLAGS, &flags, sizeof(flags));
	end_block(pcap, PACKET);
	pcap->packets++;
}

/* For a reader that follows the file. Exits if that reader is gone, or the disk is full. */
void pcapng_flush(struct pcapng *pcap)
{
	if (fflush(pcap->file) && !close_output(pcap->file, pcap->path))
		exit(EXIT_FAILURE);
}

/*
 * Records and says how many packets the kernel has @lost, and frees @pcap. The kernel counts them
 * for all devices together, so the first interface gets that count. Returns as close_output().
 */
bool pcapng_close(struct pcapng *pcap, uint64_t lost)
{
	bool written;

	/* Some readers refuse a file that has no interface. */
	if (!pcap->packets)
		interface_of(pcap, "rivet", LINKTYPE_RAW);
	put_time(pcap, 0, clock_now());
	put_option(pcap, DROPPED_BY_SYSTEM, &lost, sizeof(lost));
	end_block(pcap, STATISTICS);

	written = close_output(pcap->file, pcap->path);
	if (lost)
		remark("'%s' has %" PRIu64 " packets, and %" PRIu64 " more were lost. %s",
		       pcap->path, pcap->packets, lost,
		       "They came too fast; --snaplen keeps less of each.");
	json_object_put(pcap->interfaces);
	free(pcap);
	return written;
}
