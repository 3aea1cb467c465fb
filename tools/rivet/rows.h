/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Every listing is an array of JSON objects, which is printed as it is or as a table. */
#ifndef RIVET_ROWS_H
#define RIVET_ROWS_H

#include <json.h>
#include <stdio.h>

#include "command.h"

#define for_each_row(row, rows) \
	for (size_t row##_at = 0; (row = json_object_array_get_idx(rows, row##_at)); row##_at++)

/* A path is a key, or "key.key". What is missing reads as NULL, 0 or false. */
struct json_object *value_at(struct json_object *row, const char *path);
const char *text_at(struct json_object *row, const char *path);
uint64_t number_at(struct json_object *row, const char *path);
bool text_is(struct json_object *row, const char *path, const char *text);

struct json_object *new_row(struct json_object *rows);
struct json_object *text_value(const char *bytes, size_t size);
void set_text(struct json_object *row, const char *key, const char *text);
__printf(3, 4) void set_textf(struct json_object *row, const char *key, const char *format, ...);
void set_number(struct json_object *row, const char *key, uint64_t number);
void set_flag(struct json_object *row, const char *key, bool flag);
void copy_value(struct json_object *to, const char *key, struct json_object *from,
		const char *path);

/*
 * An index finds a row by a text and a number, such as a device's name and a QP number.
 * Release an index with json_object_put().
 */
struct json_object *index_rows(struct json_object *rows, const char *text_key,
			       const char *number_key);
void index_add(struct json_object *index, const char *text, uint64_t number,
	       struct json_object *row);
struct json_object *index_find(struct json_object *index, const char *text, uint64_t number);

struct column {
	const char *title;
	const char *path;
	bool numeric;
	char *(*format)(struct json_object *value);	/* optional; never gets NULL */
};

/* @columns ends with a NULL title. */
void print_table(struct json_object *rows, const struct column *columns, size_t most_rows);
void write_json(FILE *out, bool pretty, struct json_object *value);
void print_json(const struct args *args, struct json_object *value);
void print_listing(const struct args *args, struct json_object *rows,
		   const struct column *columns);

#endif
