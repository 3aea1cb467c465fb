/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A libibverbs, and rivet's provider as that library finds it. */
#ifndef RIVET_PROVIDER_H
#define RIVET_PROVIDER_H

#include <infiniband/verbs.h>

#include "modules.h"

#define LIBIBVERBS	"libibverbs.so.1"
#define INSTALL_FIX	"install rivet-provider, or run 'make install-provider' in rivet's source"

struct verbs_library {
	char *path;
	void *handle;			/* NULL if this process cannot load the library */
	char *trouble;			/* why it cannot */
	struct ibv_device **devices;	/* may be NULL */
};

struct provider {
	char *path;			/* NULL if no provider fits the library */
	unsigned int abi_version;	/* 0 if the library could not be loaded */
	struct finding finding;		/* why @path is NULL */
};

struct verbs_library load_verbs(const char *path);
void release_verbs(struct verbs_library *library);
int try_device(const struct verbs_library *library, struct ibv_device *device);
struct provider examine_provider(const struct verbs_library *library);
char *provider_command(const struct verbs_library *library);
char *provider_advice(const struct verbs_library *library);
struct ibv_device *device_named(struct ibv_device **list, const char *name);

#endif
