/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Dummy netdevs. `rivet up` keeps no state, and recognizes its own by name. */
#ifndef RIVET_DUMMY_H
#define RIVET_DUMMY_H

#include <netinet/in.h>
#include <stdbool.h>

#define MAX_DUMMIES 254

struct refusal;

char *dummy_name(unsigned int number);
bool is_dummy_name(const char *netdev);
bool dummy_address_is_taken(unsigned int number);
void dummy_set_up(const char *netdev);
void dummy_delete(const char *netdev);
void dummy_extend(const char *netdev, const char *device, int netns);

bool dummy_add(const char *netdev, in_addr_t address, int bits, struct refusal *refusal);
bool dummy_remove(const char *netdev, struct refusal *refusal);
bool dummies_exist(void);
void loopback_set_up(void);

#endif
