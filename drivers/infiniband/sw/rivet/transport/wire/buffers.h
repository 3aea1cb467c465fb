/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The memory of outgoing packets. All but rivet_buffers_exit() must be called in a section. */
#ifndef RIVET_BUFFERS_H
#define RIVET_BUFFERS_H

#include <linux/skbuff.h>

struct sk_buff *rivet_buffer_alloc(u32 size);
bool rivet_buffer_can_extend(u32 size);
u8 *rivet_buffer_extend(struct sk_buff *skb, u32 size);
void rivet_buffers_exit(void);

#endif
