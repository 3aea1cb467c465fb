/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The devices that `rivet bench` makes for itself. */
#ifndef RIVET_TESTBED_H
#define RIVET_TESTBED_H

#include <net/if.h>
#include <stdbool.h>

/* A device on a dummy netdev of its own. A name is "" while its object does not exist. */
struct testbed {
	char device[32];
	char netdev[IF_NAMESIZE];
	int gid_index;
	int netns;		/* a private namespace, in which to run programs */
	int netdev_netns;	/* the same, unless the driver works only in the initial one */
};

struct testbeds {
	struct testbed rivet, rxe;
	char *why_no_rxe;	/* NULL if @rxe can be used */
};

const struct testbeds *make_testbeds(bool with_rxe);
bool remove_testbeds(void);

#endif
