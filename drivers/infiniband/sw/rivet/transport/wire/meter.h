/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* How much of a stream waits in the netdev's queue. */
#ifndef RIVET_METER_H
#define RIVET_METER_H

#include <linux/skbuff.h>

#include "base/engine.h"

struct rivet_meter;

struct rivet_meter *rivet_meter_open(struct rivet_task *task);
void rivet_meter_close(struct rivet_meter *meter);
bool rivet_meter_has_room(struct rivet_meter *meter);
void rivet_meter_charge(struct rivet_meter *meter, struct sk_buff *skb);
void rivet_meters_wait(void);

#endif
