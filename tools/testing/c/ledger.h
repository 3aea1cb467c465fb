/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Numbered messages and receives, each with a buffer of its own, and a record
 * of what became of them. Threads may share a ledger, and it orders nothing
 * between them that the kernel does not.
 */
#ifndef LEDGER_H
#define LEDGER_H

#include "fixture.h"

struct ledger {
	struct ibv_mr *mr;
	struct ledger_entry *entries;
	unsigned int size;
};

/* A request with room for its scatter list. */
struct send {
	struct ibv_send_wr wr;
	struct ibv_sge sge[MAX_SGE];
};

struct recv {
	struct ibv_recv_wr wr;
	struct ibv_sge sge[MAX_SGE];
};

void ledger_create(struct ledger *ledger, unsigned int size);
void ledger_send(struct ledger *ledger, unsigned int id, struct send *send);
void ledger_recv(struct ledger *ledger, unsigned int id, struct recv *recv);
void ledger_record(struct ledger *ledger, const struct ibv_wc *wc);
void ledger_close(struct ledger *ledger, unsigned int used);

/* Shorthands for a thread that has @pair to itself. */
void ledger_post_send(struct ledger *ledger, const struct pair *pair,
		      unsigned int id);
void ledger_post_recv(struct ledger *ledger, const struct pair *pair,
		      unsigned int id);
void ledger_collect(struct ledger *ledger, const struct pair *pair,
		    unsigned int completions);
void ledger_exchange(struct ledger *ledger, const struct pair *pair,
		     unsigned int id);

#endif
