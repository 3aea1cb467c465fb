// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Loads any libibverbs, finds rivet's provider as that library does, and checks that it fits. */
#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "binary.h"
#include "provider.h"
#include "text.h"

#define STEM		"librivet-rdmav"
#define PATTERN		"/lib%s-rdmav"
#define REBUILD_FIX	"build it against this libibverbs, with 'make install-provider'"
#define PROVIDER_SOURCE	"providers/rivet"

/* The library's own copy of a function. */
#define FUNCTION(library, name) ((typeof(name) *)dlsym((library)->handle, #name))

static struct link_map *map_of(void *handle)
{
	struct link_map *map = NULL;

	dlinfo(handle, RTLD_DI_LINKMAP, &map);
	return map;
}

/*
 * @path is NULL for the tool's own libibverbs. Any other gets a namespace of its own, in which
 * it loads its providers. Libraries are never closed, since they hold pointers into each other.
 */
struct verbs_library load_verbs(const char *path)
{
	void *own = allocated(dlopen(LIBIBVERBS, RTLD_NOW | RTLD_NOLOAD));
	struct verbs_library library = {
		.path = allocated(realpath(map_of(own)->l_name, NULL)), .handle = own,
	};

	if (path && strcmp(path, library.path)) {
		free(library.path);
		library.path = textf("%s", path);
		library.handle = dlmopen(LM_ID_NEWLM, path, RTLD_NOW);
	}
	if (library.handle)
		library.devices = FUNCTION(&library, ibv_get_device_list)(NULL);
	else
		library.trouble = textf("%s", dlerror());
	return library;
}

void release_verbs(struct verbs_library *library)
{
	if (library->devices)
		FUNCTION(library, ibv_free_device_list)(library->devices);
	free(library->trouble);
	free(library->path);
}

/* Opens and closes one of the library's devices. Returns 0 or an errno. */
int try_device(const struct verbs_library *library, struct ibv_device *device)
{
	struct ibv_context *context = FUNCTION(library, ibv_open_device)(device);

	/* Each namespace has a C library, and so an errno, of its own. */
	if (!context)
		return *FUNCTION(library, __errno_location)();
	FUNCTION(library, ibv_close_device)(context);
	return 0;
}

/* Returns the provider that the library has loaded, wherever it has found that. */
static char *find_loaded(const struct verbs_library *library)
{
	for (struct link_map *map = library->handle ? map_of(library->handle) : NULL; map;
	     map = map->l_next)
		if (strstr(map->l_name, "/" STEM))
			return textf("%s", map->l_name);
	return NULL;
}

static char *folder_of(const char *path)
{
	return textf("%.*s", (int)(strrchr(path, '/') - path), path);
}

/*
 * Returns the name under which the library looks for rivet's provider. The library has that as
 * a format, which ends with the number of its private ABI.
 */
static char *expected_path(const struct verbs_library *library)
{
	char *format = string_with(library->path, PATTERN), *split, *path;

	if (!format)
		fail("%s loads no providers, so it is not rdma-core's.", library->path);
	split = strstr(format, PATTERN);
	path = textf("%.*s/" STEM "%s", (int)(split - format), format, split + strlen(PATTERN));
	free(format);
	return path;
}

static bool has_driver_file(const struct verbs_library *library, struct finding *finding)
{
	char *folder = string_with(library->path, "/libibverbs.d");
	char *path = textf("%s/rivet.driver", folder ?: "/etc/libibverbs.d");
	bool found = !access(path, R_OK);

	if (!found)
		*finding = (struct finding){ textf("%s: %m", path), textf(INSTALL_FIX) };
	free(path);
	free(folder);
	return found;
}

static struct finding explain_missing(const char *path)
{
	char *folder = folder_of(path), *pattern = textf("%s/" STEM "*.so", folder);
	struct finding finding;
	glob_t others = {};

	if (glob(pattern, 0, NULL, &others))
		finding = (struct finding){
			textf("%s holds no %s", folder, basename(path)), textf(INSTALL_FIX)
		};
	else
		finding = (struct finding){
			textf("%s is for another rdma-core: this one loads %s", others.gl_pathv[0],
			      basename(path)),
			textf(REBUILD_FIX)
		};
	globfree(&others);
	free(pattern);
	free(folder);
	return finding;
}

/* Returns the file that the library would load, or NULL with the cause and a fix in @finding. */
static char *find_installed(const struct verbs_library *library, struct finding *finding)
{
	char *path = expected_path(library);

	if (access(path, F_OK))
		*finding = explain_missing(path);
	else if (has_driver_file(library, finding))
		return path;
	free(path);
	return NULL;
}

struct provider examine_provider(const struct verbs_library *library)
{
	struct provider provider = { .path = find_loaded(library) };
	const unsigned int *version;
	bool (*fits)(void);
	Lmid_t namespace;
	void *handle;

	if (!provider.path)
		provider.path = find_installed(library, &provider.finding);
	if (!provider.path || !library->handle)
		return provider;

	dlinfo(library->handle, RTLD_DI_LMID, &namespace);
	handle = dlmopen(namespace, provider.path, RTLD_NOW);
	if (!handle) {
		provider.finding.cause = textf("it is for another rdma-core or system: %s",
					       dlerror());
	} else {
		version = dlsym(handle, "rivet_abi_version");
		fits = dlsym(handle, "rivet_fits_libibverbs");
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

static bool has_source(void)
{
	return !access(SOURCEDIR "/" PROVIDER_SOURCE, F_OK);
}

/* Returns the shell command that builds the provider for the library, and installs it. */
char *provider_command(const struct verbs_library *library)
{
	char *folder = folder_of(library->path), *packages = textf("%s/pkgconfig", folder);
	char *where = shell_word(packages);
	char *source = shell_word(has_source() ? SOURCEDIR "/" PROVIDER_SOURCE : PROVIDER_SOURCE);
	char *command = textf("%sPKG_CONFIG_PATH=%s make -C %s O=\"$(mktemp -d)\" install",
			      access(folder, W_OK) ? "sudo env " : "", where, source);

	free(source);
	free(where);
	free(packages);
	free(folder);
	return command;
}

/* Returns the phrase that leads up to provider_command(). */
char *provider_advice(const struct verbs_library *library)
{
	char *folder = folder_of(library->path);
	char *package = textf("%s/pkgconfig/libibverbs.pc", folder);
	char *first = !access(package, F_OK) ? textf("%s", "") :
		      textf("install the development files that have %s, and then ", package);
	char *advice = textf("%sbuild it for this libibverbs%s", first,
			     has_source() ? "" : " in rivet's source folder");

	free(first);
	free(package);
	free(folder);
	return advice;
}

/* @list is from any library's ibv_get_device_list(), and may be NULL. */
struct ibv_device *device_named(struct ibv_device **list, const char *name)
{
	for (; list && *list; list++)
		if (!strcmp((*list)->name, name))
			return *list;
	return NULL;
}
