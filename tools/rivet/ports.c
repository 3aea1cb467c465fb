// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Looks for a port in the tables of /proc/net, which also list the kernel's own sockets. */
#include <netinet/tcp.h>
#include <stdio.h>

#include "ports.h"

#define ANY_STATE 0

static bool has_socket(const char *table, unsigned int port, unsigned int state)
{
	FILE *file = fopen(table, "re");
	unsigned int its_port, its_state;
	bool found = false;
	char line[256];

	while (file && !found && fgets(line, sizeof(line), file))
		if (sscanf(line, " %*u: %*[0-9A-F]:%x %*s %x", &its_port, &its_state) == 2)
			found = its_port == port && (state == ANY_STATE || its_state == state);
	if (file)
		fclose(file);
	return found;
}

bool udp_port_is_taken(unsigned int port)
{
	return has_socket("/proc/net/udp", port, ANY_STATE) ||
	       has_socket("/proc/net/udp6", port, ANY_STATE);
}

bool tcp_port_listens(unsigned int port)
{
	return has_socket("/proc/net/tcp", port, TCP_LISTEN) ||
	       has_socket("/proc/net/tcp6", port, TCP_LISTEN);
}
