// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Writes a timeline in the Trace Event Format, which Perfetto opens. Each QP or SRQ is a process
 * of the trace. Requests overlap, so they are asynchronous events, and marks are instant ones.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "run/watch.h"
#include "text.h"

/* The names of so many tracks are remembered. Naming one again does no harm. */
#define KNOWN_TRACKS	4096
#define MAX_DEVICES	64

/* A track's number has the device above a bit for SRQs and the 24 bits of a QP number. */
#define SRQ_TRACK	(1 << 24)
#define DEVICE_SHIFT	25

struct timeline {
	FILE *file;
	const char *path;
	uint64_t start;
	bool empty;
	char devices[MAX_DEVICES][MAX_DEVICE_NAME + 1];
	uint32_t known[KNOWN_TRACKS];
};

static const struct name operations[] = {
	{ 0, "write" }, { 1, "write with immediate" }, { 2, "send" }, { 3, "send with immediate" },
	{ 4, "read" }, { 5, "compare-and-swap" }, { 6, "fetch-and-add" }, { 7, "invalidation" },
	{ 8, "binding" }, { 9, "send with invalidate" }, { 14, "flush" }, { 15, "atomic write" },
	{ RIVET_SPAN_RECV, "receive" }, {}
};

struct timeline *timeline_create(const char *path)
{
	struct timeline *timeline = allocated(calloc(1, sizeof(*timeline)));

	timeline->file = create_output(path);
	timeline->path = path;
	timeline->start = clock_now();
	timeline->empty = true;
	fputs("[", timeline->file);
	return timeline;
}

static void begin_event(struct timeline *timeline, uint32_t track, const char *phase, uint64_t time)
{
	time = time > timeline->start ? time - timeline->start : 0;
	fprintf(timeline->file, "%s\n{\"pid\":%u,\"tid\":%u,\"ph\":\"%s\",\"ts\":%" PRIu64 ".%03u",
		timeline->empty ? "" : ",", track, track, phase, time / 1000,
		(unsigned int)(time % 1000));
	timeline->empty = false;
}

/* Adds a member to the event. Names come from programs, so json-c quotes them. */
static void put_text(struct timeline *timeline, const char *key, const char *text)
{
	struct json_object *value = text_value(text, strlen(text));

	fprintf(timeline->file, "\"%s\":%s", key, json_object_to_json_string(value));
	json_object_put(value);
}

/* @number is a QP's, or has SRQ_TRACK. */
static uint32_t track_of(struct timeline *timeline, const struct rivet_record *record,
			 uint32_t number)
{
	uint32_t device = 0, track;
	char *name;

	while (device < MAX_DEVICES - 1 && *timeline->devices[device] &&
	       strcmp(timeline->devices[device], record->device))
		device++;
	memcpy(timeline->devices[device], record->device, MAX_DEVICE_NAME);
	track = device << DEVICE_SHIFT | number % (2 * SRQ_TRACK);
	if (timeline->known[track % KNOWN_TRACKS] == track)
		return track;

	timeline->known[track % KNOWN_TRACKS] = track;
	name = textf("%s %s %u (%s, pid %u)", record->device, number & SRQ_TRACK ? "SRQ" : "QP",
		     number % SRQ_TRACK, record->process, record->pid);
	begin_event(timeline, track, "M", 0);
	fputs(",\"name\":\"process_name\",\"args\":{", timeline->file);
	put_text(timeline, "name", name);
	fputs("}}", timeline->file);
	free(name);
	return track;
}

/* @size is that of the note's array. */
void timeline_add_spans(struct timeline *timeline, const struct rivet_record *record,
			const struct rivet_note *note, size_t size)
{
	uint32_t number = note->qpn % SRQ_TRACK | (note->flags & RIVET_NOTE_SRQ ? SRQ_TRACK : 0);
	uint32_t track = track_of(timeline, record, number);
	const struct rivet_span_edge *edge = (const void *)note->text;

	for (; size >= sizeof(*edge); size -= sizeof(*edge), edge++) {
		begin_event(timeline, track, edge->ends ? "e" : "b", record->time);
		/* SRQs of different processes can have the same handle. */
		fprintf(timeline->file,
			",\"cat\":\"request\",\"name\":\"%s\",\"id2\":{\"local\":\"%u.%c%u\"}",
			name_of(operations, edge->opcode), record->pid,
			edge->opcode == RIVET_SPAN_RECV ? 'r' : 's', edge->number);
		if (edge->ends)
			fprintf(timeline->file, ",\"args\":{\"status\":\"%s\"}}",
				edge->status ? name_of(status_names, edge->status) :
					       "IBV_WC_SUCCESS");
		else
			fprintf(timeline->file,
				",\"args\":{\"wr_id\":\"0x%" PRIx64 "\",\"length\":%u}}",
				(uint64_t)edge->wr_id, edge->length);
	}
}

/* Frees @name. */
static void add_instant(struct timeline *timeline, const struct rivet_record *record, uint32_t qpn,
			const char *category, char *name)
{
	begin_event(timeline, track_of(timeline, record, qpn % SRQ_TRACK), "i", record->time);
	fprintf(timeline->file, ",\"s\":\"t\",\"cat\":\"%s\",", category);
	put_text(timeline, "name", name);
	fputc('}', timeline->file);
	free(name);
}

void timeline_add_mark(struct timeline *timeline, const struct rivet_record *record,
		       const struct rivet_mark *mark)
{
	if (*mark->retry)
		add_instant(timeline, record, mark->qpn, "retry",
			    textf("retry of PSN %u: %s", mark->value, mark->retry));
	else
		add_instant(timeline, record, mark->qpn, "state",
			    textf("%s", name_of(qp_state_names, mark->value)));
}

void timeline_add_finding(struct timeline *timeline, const struct rivet_record *record,
			  uint32_t qpn, const char *check)
{
	add_instant(timeline, record, qpn, "finding", textf("%s", check));
}

/* Frees @timeline, and returns as close_output(). */
bool timeline_close(struct timeline *timeline)
{
	bool written;

	fputs("\n]\n", timeline->file);
	written = close_output(timeline->file, timeline->path);
	free(timeline);
	return written;
}
