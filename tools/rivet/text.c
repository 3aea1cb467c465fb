// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Formats strings, and makes untrusted text safe for JSON and for a terminal. */
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "text.h"

void *allocated(void *memory)
{
	if (!memory) {
		fputs("rivet: out of memory\n", stderr);
		exit(EXIT_FAILURE);
	}
	return memory;
}

char *vtextf(const char *format, va_list values)
{
	char *text;

	return allocated(vasprintf(&text, format, values) < 0 ? NULL : text);
}

char *textf(const char *format, ...)
{
	va_list values;
	char *text;

	va_start(values, format);
	text = vtextf(format, values);
	va_end(values);
	return text;
}

void list_add(char **list, const char *format, ...)
{
	char *old = *list, *item;
	va_list values;

	va_start(values, format);
	item = vtextf(format, values);
	va_end(values);
	*list = old ? textf("%s, %s", old, item) : textf("%s", item);
	free(item);
	free(old);
}

/* The length of the character at @s, or 0 if it is not well formed. */
static size_t utf8_length(const unsigned char *s, size_t left)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	size_t length = *s >= 0xf0 ? 4 : *s >= 0xe0 ? 3 : 2;
	uint32_t code = *s & (0x7f >> length);

	if (*s < 0x80)
		return 1;
	if (*s < 0xc0 || *s >= 0xf8 || length > left)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((s[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (s[i] & 0x3f);
	}
	if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
		return 0;
	return length;
}

/* Copies @bytes up to a NUL or @size, with U+FFFD for each byte that is not valid UTF-8. */
char *valid_utf8(const char *bytes, size_t size)
{
	const char *end = bytes + strnlen(bytes, size);
	char *text = allocated(malloc(3 * (end - bytes) + 1));
	char *to = text;

	while (bytes < end) {
		size_t length = utf8_length((const unsigned char *)bytes, end - bytes);

		to = length ? mempcpy(to, bytes, length) : stpcpy(to, "\xef\xbf\xbd");
		bytes += length ?: 1;
	}
	*to = '\0';
	return text;
}

/* Unicode's bidirectional controls are invisible, and can reorder the rest of a line. */
static bool changes_direction(wchar_t c)
{
	return c == 0x061c || c == 0x200e || c == 0x200f || (c >= 0x202a && c <= 0x202e) ||
	       (c >= 0x2066 && c <= 0x2069);
}

/*
 * Prints @text, but writes as \xNN each byte that a terminal could take for a command.
 * Returns how many columns the output takes. If @out is NULL, it only measures.
 */
int print_text(FILE *out, const char *text)
{
	const char *end = text + strlen(text);
	int columns = 0;

	while (text < end) {
		mbstate_t state = {};
		wchar_t c;
		size_t length = mbrtowc(&c, text, end - text, &state);

		if (length > (size_t)(end - text) || wcwidth(c) < 0 || changes_direction(c)) {
			if (out)
				fprintf(out, "\\x%02x", (unsigned char)*text);
			columns += 4;
			text++;
			continue;
		}
		if (out)
			fwrite(text, 1, length, out);
		columns += wcwidth(c);
		text += length;
	}
	return columns;
}

char *duration_text(uint64_t nanoseconds)
{
	double seconds = nanoseconds / 1e9;

	if (seconds < 1)
		return textf("%.0f ms", seconds * 1000);
	if (seconds < 120)
		return textf("%.1f s", seconds);
	if (seconds < 7200)
		return textf("%.0f min", seconds / 60);
	return textf("%.0f h", seconds / 3600);
}

/* Quotes @text, unless a shell would read it as one plain word anyway. */
char *shell_word(const char *text)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-";
	char *word, *end;

	if (*text && !text[strspn(text, plain)])
		return textf("%s", text);
	word = allocated(malloc(4 * strlen(text) + 3));
	end = stpcpy(word, "'");
	for (; *text; text++)
		end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
	stpcpy(end, "'");
	return word;
}

/*
 * Reads and closes @file, which is NULL if opening @path has failed. Returns its bytes, followed
 * by a NUL, or NULL if it has more than @most. The file may be a pipe, whose size is not known
 * in advance, so the buffer has the largest size that is accepted.
 */
char *read_at_most(FILE *file, const char *path, size_t most, size_t *size)
{
	char *text = file ? allocated(malloc(most + 1)) : NULL;

	*size = file ? fread(text, 1, most + 1, file) : 0;
	if (!file || ferror(file))
		fail("cannot read %s: %m", path);
	fclose(file);
	if (*size > most) {
		free(text);
		return NULL;
	}
	text[*size] = '\0';
	return text;
}
