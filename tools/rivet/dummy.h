/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The dummy netdevs of `rivet up`. The tool keeps no state, and recognizes them by name. */
#ifndef RIVET_DUMMY_H
#define RIVET_DUMMY_H

#include <stdbool.h>

#define MAX_DUMMIES 254

char *dummy_name(unsigned int number);
bool is_dummy_name(const char *netdev);
bool dummy_address_is_taken(unsigned int number);
void dummy_set_up(const char *netdev);
void dummy_delete(const char *netdev);

#endif
