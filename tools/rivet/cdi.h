/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The hook that a Container Device Interface file has the container's runtime call. */
#ifndef RIVET_CDI_H
#define RIVET_CDI_H

char *nodes_of(const char *device);
void prepare_container(const char *device, const char *nodes);

#endif
