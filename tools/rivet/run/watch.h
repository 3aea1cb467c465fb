/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Opening a watch and reading its records, and the files that records are written to. */
#ifndef RIVET_WATCH_H
#define RIVET_WATCH_H

#include <rdma/rivet-watch.h>
#include <signal.h>

#include "netlink.h"

#define MAX_SNAPLEN 4096

/* The data behind a record's header has @size bytes, and the header's texts end in NULs. */
typedef void take_record_fn(void *state, const struct rivet_record *record, const void *data,
			    size_t size);

/* watch.c */
int watch_open(const char *device, uint32_t flags, const struct args *args);
int watch_read(int watch, take_record_fn *take, void *state);
struct rivet_watch_losses watch_losses(int watch);
int catch_signals(sigset_t *before);
FILE *create_output(const char *path);
bool close_output(FILE *file, const char *path);

/* pcapng.c */
struct pcapng *pcapng_create(const char *path);
void pcapng_add(struct pcapng *pcap, const struct rivet_record *record, const void *data,
		size_t size);
void pcapng_flush(struct pcapng *pcap);
bool pcapng_close(struct pcapng *pcap, uint64_t lost);

/* frames.c */
#define MAX_FRAME (MAX_SNAPLEN + 256)
size_t build_frame(uint8_t frame[MAX_FRAME], const struct rivet_captured *packet, size_t kept,
		   size_t *whole);

/* timeline.c */
struct timeline *timeline_create(const char *path);
void timeline_add_spans(struct timeline *timeline, const struct rivet_record *record,
			const struct rivet_note *note, size_t size);
void timeline_add_mark(struct timeline *timeline, const struct rivet_record *record,
		       const struct rivet_mark *mark);
void timeline_add_finding(struct timeline *timeline, const struct rivet_record *record,
			  uint32_t qpn, const char *check);
bool timeline_close(struct timeline *timeline);

#endif
