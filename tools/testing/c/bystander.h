/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Another process on the device, whose traffic must come to no harm. */
#ifndef BYSTANDER_H
#define BYSTANDER_H

/* Call it before the device is opened. */
void bystander_start(void);
void bystander_stop(void);

#endif
