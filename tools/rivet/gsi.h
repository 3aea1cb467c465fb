/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Management datagrams to a port's QP1. */
#ifndef RIVET_GSI_H
#define RIVET_GSI_H

#include <infiniband/verbs.h>

#define MAD_DATA_SIZE 192

struct gsi;

struct gsi *gsi_open(const char *device, const union ibv_gid *peer, const char *peer_name);
void gsi_close(struct gsi *gsi);

/* Sends a Get, and returns the response's MAD status. @data receives MAD_DATA_SIZE bytes. */
uint16_t gsi_get(struct gsi *gsi, uint8_t class, uint16_t attr, uint32_t modifier, void *data);

#endif
