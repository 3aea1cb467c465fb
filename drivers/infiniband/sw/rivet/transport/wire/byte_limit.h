/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Limits how many bytes of a stream wait in the netdev's queue. */
#ifndef RIVET_BYTE_LIMIT_H
#define RIVET_BYTE_LIMIT_H

#include <linux/skbuff.h>

#include "base/engine.h"

struct rivet_byte_limit;

struct rivet_byte_limit *rivet_byte_limit_open(struct rivet_task *task);
void rivet_byte_limit_close(struct rivet_byte_limit *limit);
bool rivet_byte_limit_has_room(struct rivet_byte_limit *limit);
void rivet_byte_limit_charge(struct rivet_byte_limit *limit, struct sk_buff *skb);
void rivet_byte_limits_wait(void);

#endif
