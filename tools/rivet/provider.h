/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The provider, as the libibverbs of this machine finds it. */
#ifndef RIVET_PROVIDER_H
#define RIVET_PROVIDER_H

#include <infiniband/verbs.h>

#include "modules.h"

#define INSTALL_FIX "install rivet-provider, or run 'make install-provider' in rivet's source"

struct provider {
	char *path;			/* NULL if no provider fits the library */
	unsigned int abi_version;
	struct finding finding;		/* why @path is NULL */
};

struct provider examine_provider(void);
struct ibv_device *device_named(struct ibv_device **list, const char *name);

#endif
