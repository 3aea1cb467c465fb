/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Describes an incident (why a request failed, waits or was dropped) in English. */
#ifndef RIVET_WORDS_H
#define RIVET_WORDS_H

#include <stdio.h>

#include "rows.h"

/* The reason in a REJ message that a program has asked for. */
#define REJECTED_BY_PROGRAM 28

/* explain.c */
char *explain_finding(struct json_object *row);

/* words.c */
void write_request(FILE *out, struct json_object *incident);
void write_reason(FILE *out, struct json_object *incident);

#endif
