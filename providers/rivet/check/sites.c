// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Gives call stacks their numbers, which are called sites, and describes each new one to the
 * watch. A site is a hash of files and offsets, so it is the same in every process.
 */
#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#include "check/check.h"

#define MAX_FRAMES	16
#define OWN_FRAMES	8
#define CACHED		4096

/* Unwinding costs as much as ten posts. After so many from one place, it is given up there. */
#define UNWOUND_POSTS	256

/* Each word has the hash of a stack's addresses in its upper half, and its site in the lower. */
static atomic_ullong known[CACHED];
static atomic_uint posts[CACHED];

static uint32_t hash(const void *data, size_t size)
{
	const unsigned char *byte = data;
	uint32_t value = 2166136261;

	while (size--)
		value = (value ^ *byte++) * 16777619;
	return value ?: 1;
}

static uint64_t mix(uint64_t value, const void *address)
{
	return (value ^ (uintptr_t)address) * 0x9e3779b97f4a7c15;
}

struct frame {
	uintptr_t address;
	uintptr_t base;		/* of the file that holds the address, or 0 */
	char path[PATH_MAX];
};

/* Unlike dladdr(), this works in a static program too. */
static int find_file(struct dl_phdr_info *file, size_t size, void *data)
{
	struct frame *frame = data;

	for (int i = 0; i < file->dlpi_phnum; i++) {
		uintptr_t start = file->dlpi_addr + file->dlpi_phdr[i].p_vaddr;

		if (file->dlpi_phdr[i].p_type != PT_LOAD ||
		    frame->address - start >= file->dlpi_phdr[i].p_memsz)
			continue;
		if (realpath(*file->dlpi_name ? file->dlpi_name : "/proc/self/exe", frame->path))
			frame->base = file->dlpi_addr;
		else
			*frame->path = '\0';
		return true;
	}
	return false;
}

static void write_frame(FILE *out, void *address)
{
	struct frame frame = { .address = (uintptr_t)address };

	dl_iterate_phdr(find_file, &frame);
	fprintf(out, "%" PRIxPTR " %.*s\n", frame.address - frame.base,
		(int)strcspn(frame.path, "\n"), frame.path);
}

static noinline uint32_t describe(struct ibv_context *context, void *const *frames, int count)
{
	struct rivet_note note = { .kind = RIVET_NOTE_STACK };
	int saved = errno;
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	for (int i = 0; out && i < count; i++)
		write_frame(out, frames[i]);
	if (out && !fclose(out)) {
		note.site = hash(text, size);
		size = size < RIVET_MAX_NOTE - sizeof(note) ? size : RIVET_MAX_NOTE - sizeof(note);
		rivet_note(context, &note, text, size);
	}
	free(text);
	errno = saved;
	return note.site;
}

static uint32_t site_of(struct ibv_context *context, void *const *frames, int count)
{
	uint64_t key = 0, word;
	atomic_ullong *slot;

	for (int i = 0; i < count; i++)
		key = mix(key >> 29 ^ key, frames[i]);
	slot = &known[key >> 20 & (CACHED - 1)];
	word = atomic_load(slot);
	if (word >> 32 != key >> 32 || !(uint32_t)word) {
		word = key >> 32 << 32 | describe(context, frames, count);
		atomic_store(slot, word);
	}
	return word;
}

/* The site of the current stack, from the frame on that a wrapper returns to at @caller. */
uint32_t rivet_site(struct ibv_context *context, void *caller)
{
	void *frames[OWN_FRAMES + MAX_FRAMES];
	int count = backtrace(frames, ARRAY_SIZE(frames));

	for (int i = 0; i < count && i < OWN_FRAMES; i++)
		if (frames[i] == caller)
			return site_of(context, frames + i,
				       count - i < MAX_FRAMES ? count - i : MAX_FRAMES);
	return site_of(context, &caller, 1);
}

uint32_t rivet_post_site(struct ibv_context *context, void *caller)
{
	atomic_uint *count = &posts[mix(0, caller) >> 40 & (CACHED - 1)];

	if (atomic_load_explicit(count, memory_order_relaxed) >= UNWOUND_POSTS)
		return site_of(context, &caller, 1);
	atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
	return rivet_site(context, caller);
}
