/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The transport to a peer in this kernel. */
#ifndef RIVET_DIRECT_H
#define RIVET_DIRECT_H

#include "qp/segment.h"

extern const struct rivet_transport rivet_direct;

#endif
