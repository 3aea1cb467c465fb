// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Writes notes to the context's watch, and builds the text in them. */
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>

#include "check/check.h"

/* Sends @head with @size bytes of @data, which must fit. It keeps errno. */
void rivet_note(struct ibv_context *context, const struct rivet_note *head, const void *data,
		size_t size)
{
	uint64_t room[(sizeof(*head) + size) / sizeof(uint64_t) + 1];
	struct rivet_note *note = (void *)room;
	int saved = errno;

	memcpy(note, head, sizeof(*head));
	memcpy(note->text, data, size);
	note->size = sizeof(*head) + size;
	/* Any other failure means that the tool or the device is gone, or is counted as a loss. */
	while (ioctl(to_context(context)->doorbell_fd, RIVET_IOCTL_NOTE, note) && errno == EINTR)
		;
	errno = saved;
}

void rivet_note_text(struct ibv_context *context, const struct rivet_note *head, const char *name,
		     const char *call, const char *text)
{
	struct rivet_note note = *head;

	snprintf(note.name, sizeof(note.name), "%s", name);
	snprintf(note.call, sizeof(note.call), "%s", call);
	rivet_note(context, &note, text, strlen(text) + 1);
}

/*
 * Says that the program needs @value of a model's @limit, if that is more than so far. The caller
 * holds the lock.
 */
void rivet_need(struct rivet_check *check, uint32_t site, const char *limit, uint64_t value)
{
	struct rivet_note note = { .kind = RIVET_NOTE_NEED, .site = site, .value = value };
	struct need *need = check->needs;

	while (need < check->needs + MAX_NAMES - 1 && need->limit && strcmp(need->limit, limit))
		need++;
	need->limit = limit;
	if (value <= need->value)
		return;
	need->value = value;
	rivet_note_text(check->context, &note, limit, "", "");
}

void rivet_append(char text[MAX_TEXT], const char *format, ...)
{
	size_t used = strlen(text);
	va_list values;

	va_start(values, format);
	vsnprintf(text + used, MAX_TEXT - used, format, values);
	va_end(values);
}

/* Writes @flags as in C. @names has the name of each bit, or NULL. Returns @text. */
const char *rivet_flag_names(char text[MAX_TEXT], const char *const names[32], uint32_t flags)
{
	uint32_t unnamed = 0;

	*text = '\0';
	for (int bit = 0; bit < 32; bit++) {
		if (flags >> bit & 1 && names[bit])
			rivet_append(text, "%s%s", *text ? "|" : "", names[bit]);
		else
			unnamed |= flags & 1U << bit;
	}
	if (unnamed || !flags)
		rivet_append(text, "%s%#x", *text ? "|" : "", unnamed);
	return text;
}
