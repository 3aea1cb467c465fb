/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The UDP and TCP ports of the caller's network namespace, over both IPv4 and IPv6. */
#ifndef RIVET_PORTS_H
#define RIVET_PORTS_H

#include <stdbool.h>

#define ROCE_PORT 4791

bool udp_port_is_taken(unsigned int port);
bool tcp_port_listens(unsigned int port);

#endif
