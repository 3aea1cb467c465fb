// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Finds rivet's libibverbs provider, and checks that it fits the installed library. */
#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "provider.h"
#include "text.h"

#define STEM		"librivet-rdmav"
#define DRIVER_FILE	SYSCONFDIR "/libibverbs.d/rivet.driver"
#define REBUILD_FIX	"build it against this libibverbs, with 'make install-provider'"
#define MAX_VERBS_ABI	999

/*
 * Returns libibverbs' private ABI number, or 0. The library loads only providers that
 * have this number in their file names, and reveals it in the name of a symbol.
 */
static int library_abi(void)
{
	char symbol[32];

	for (int abi = 1; abi <= MAX_VERBS_ABI; abi++) {
		snprintf(symbol, sizeof(symbol), "verbs_register_driver_%d", abi);
		if (dlsym(RTLD_DEFAULT, symbol))
			return abi;
	}
	return 0;
}

static int find_loaded(struct dl_phdr_info *object, __attribute__((unused)) size_t size,
		       void *path)
{
	if (!strstr(object->dlpi_name, "/" STEM))
		return 0;
	*(char **)path = textf("%s", object->dlpi_name);
	return 1;
}

/* Returns the file that libibverbs would load, or NULL with the cause and a fix in @finding. */
static char *find_installed(struct finding *finding)
{
	int abi = library_abi();
	char *path = textf("%s/" STEM "%d.so", PROVIDERDIR, abi);
	glob_t others = {};

	if (!access(path, F_OK)) {
		if (!access(DRIVER_FILE, R_OK))
			return path;
		*finding = (struct finding){ textf("%s: %m", DRIVER_FILE), textf(INSTALL_FIX) };
	} else if (glob(PROVIDERDIR "/" STEM "*.so", 0, NULL, &others)) {
		*finding = (struct finding){
			textf("%s holds no " STEM "%d.so", PROVIDERDIR, abi), textf(INSTALL_FIX)
		};
	} else {
		*finding = (struct finding){
			textf("%s is for another rdma-core: this one loads " STEM "%d.so",
			      others.gl_pathv[0], abi),
			textf(REBUILD_FIX)
		};
	}
	globfree(&others);
	free(path);
	return NULL;
}

/* Call this after ibv_get_device_list(), because libibverbs loads no provider before that. */
struct provider examine_provider(void)
{
	struct provider provider = {};
	const unsigned int *version;
	bool (*fits)(void);
	void *library;

	dl_iterate_phdr(find_loaded, &provider.path);
	if (!provider.path)
		provider.path = find_installed(&provider.finding);
	if (!provider.path)
		return provider;

	/* The provider is never closed: its constructor gives libibverbs pointers into it. */
	library = dlopen(provider.path, RTLD_NOW);
	if (!library) {
		provider.finding.cause = textf("it is for another rdma-core or system: %s",
					       dlerror());
	} else {
		version = dlsym(library, "rivet_abi_version");
		fits = dlsym(library, "rivet_fits_libibverbs");
		if (version && fits && fits()) {
			provider.abi_version = *version;
			return provider;
		}
		provider.finding.cause = textf("%s is for another rdma-core", provider.path);
	}
	provider.finding.fix = textf(REBUILD_FIX);
	free(provider.path);
	provider.path = NULL;
	return provider;
}

/* @list is from ibv_get_device_list(), and may be NULL. */
struct ibv_device *device_named(struct ibv_device **list, const char *name)
{
	for (; list && *list; list++)
		if (!strcmp(ibv_get_device_name(*list), name))
			return *list;
	return NULL;
}
