// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Builds and searches rows of JSON values, and prints them as JSON or as a table. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "rows.h"
#include "text.h"

struct json_object *value_at(struct json_object *row, const char *path)
{
	const char *dot = strchr(path, '.');
	char *key;

	if (!dot)
		return json_object_object_get(row, path);

	key = allocated(strndup(path, dot - path));
	row = json_object_object_get(row, key);
	free(key);
	return value_at(row, dot + 1);
}

const char *text_at(struct json_object *row, const char *path)
{
	return json_object_get_string(value_at(row, path));
}

uint64_t number_at(struct json_object *row, const char *path)
{
	return json_object_get_uint64(value_at(row, path));
}

bool text_is(struct json_object *row, const char *path, const char *text)
{
	return !strcmp(text_at(row, path) ?: "", text);
}

struct json_object *new_row(struct json_object *rows)
{
	struct json_object *row = allocated(json_object_new_object());

	json_object_array_add(rows, row);
	return row;
}

/* Makes a JSON string of any bytes. json-c would pass invalid UTF-8 on, so it is replaced. */
struct json_object *text_value(const char *bytes, size_t size)
{
	char *text = valid_utf8(bytes, size);
	struct json_object *value = allocated(json_object_new_string(text));

	free(text);
	return value;
}

void set_text(struct json_object *row, const char *key, const char *text)
{
	json_object_object_add(row, key, text ? text_value(text, strlen(text)) : NULL);
}

void set_textf(struct json_object *row, const char *key, const char *format, ...)
{
	va_list values;
	char *text;

	va_start(values, format);
	text = vtextf(format, values);
	va_end(values);
	set_text(row, key, text);
	free(text);
}

void set_number(struct json_object *row, const char *key, uint64_t number)
{
	json_object_object_add(row, key, allocated(json_object_new_uint64(number)));
}

void set_flag(struct json_object *row, const char *key, bool flag)
{
	json_object_object_add(row, key, allocated(json_object_new_boolean(flag)));
}

void copy_value(struct json_object *to, const char *key, struct json_object *from,
		const char *path)
{
	json_object_object_add(to, key, json_object_get(value_at(from, path)));
}

static char *index_key(const char *text, uint64_t number)
{
	return textf("%" PRIu64 " %s", number, text ?: "");
}

void index_add(struct json_object *index, const char *text, uint64_t number,
	       struct json_object *row)
{
	char *key = index_key(text, number);

	json_object_object_add(index, key, json_object_get(row));
	free(key);
}

struct json_object *index_rows(struct json_object *rows, const char *text_key,
			       const char *number_key)
{
	struct json_object *index = allocated(json_object_new_object());
	struct json_object *row;

	for_each_row(row, rows)
		index_add(index, text_at(row, text_key), number_at(row, number_key), row);
	return index;
}

struct json_object *index_find(struct json_object *index, const char *text, uint64_t number)
{
	char *key = index_key(text, number);
	struct json_object *row = json_object_object_get(index, key);

	free(key);
	return row;
}

/* Returns a cell's text for the caller to free. A NULL @row stands for the line of titles. */
static char *cell_text(struct json_object *row, const struct column *column)
{
	struct json_object *value = row ? value_at(row, column->path) : NULL;

	if (!value)
		return textf("%s", row ? "-" : column->title);
	return column->format ? column->format(value) : textf("%s", json_object_get_string(value));
}

static void measure(struct json_object *row, const struct column *columns, int *widths)
{
	for (; columns->title; columns++, widths++) {
		char *text = cell_text(row, columns);
		int width = print_text(NULL, text);

		if (width > *widths)
			*widths = width;
		free(text);
	}
}

static void print_row(struct json_object *row, const struct column *columns,
		      const int *widths)
{
	int gap = 0;

	for (; columns->title; columns++, widths++) {
		char *text = cell_text(row, columns);
		int spare = *widths - print_text(NULL, text);

		printf("%*s", gap + (columns->numeric ? spare : 0), "");
		print_text(stdout, text);
		gap = 2 + (columns->numeric ? 0 : spare);
		free(text);
	}
	putchar('\n');
}

void print_table(struct json_object *rows, const struct column *columns, size_t most_rows)
{
	size_t count = json_object_array_length(rows), across = 0;
	size_t shown = count < most_rows ? count : most_rows;
	int *widths;

	while (columns[across].title)
		across++;
	widths = allocated(calloc(across + 1, sizeof(*widths)));

	measure(NULL, columns, widths);
	for (size_t i = 0; i < shown; i++)
		measure(json_object_array_get_idx(rows, i), columns, widths);
	print_row(NULL, columns, widths);
	for (size_t i = 0; i < shown; i++)
		print_row(json_object_array_get_idx(rows, i), columns, widths);
	if (shown < count)
		printf("(%zu more)\n", count - shown);
	free(widths);
}

/*
 * JSON allows DEL and the C1 control characters unescaped, but a terminal may act on
 * them. Names come from other users, so this function escapes those characters too.
 */
void write_json(FILE *out, bool pretty, struct json_object *value)
{
	int flags = JSON_C_TO_STRING_NOSLASHESCAPE;
	const unsigned char *s;

	if (pretty)
		flags |= JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED;
	for (s = (const void *)json_object_to_json_string_ext(value, flags); *s; s++) {
		if (*s == 0xc2 && s[1] < 0xa0)
			fprintf(out, "\\u%04x", *++s);
		else if (*s == 0x7f)
			fprintf(out, "\\u%04x", *s);
		else
			fputc(*s, out);
	}
	fputc('\n', out);
}

void print_json(const struct args *args, struct json_object *value)
{
	write_json(stdout, args->pretty, value);
}

/* Prints @rows as JSON or as a table, and drops the caller's reference to them. */
void print_listing(const struct args *args, struct json_object *rows,
		   const struct column *columns)
{
	if (args->json)
		print_json(args, rows);
	else
		print_table(rows, columns, SIZE_MAX);
	json_object_put(rows);
}
