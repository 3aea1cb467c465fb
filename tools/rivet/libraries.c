// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The checks of `rivet doctor` that ask whether a libibverbs has rivet's provider. */
#include <stdlib.h>
#include <string.h>

#include "binary.h"
#include "doctor.h"
#include "text.h"

/* Parts of messages that every libibverbs has, and every provider of rivet. */
#define MARK_OF_VERBS		"fork()-safety requested"
#define MARK_OF_PROVIDER	"rivet: the provider is for another rdma-core"

/* Notes what @library has for a provider, with the command that builds one. */
static struct provider note_provider(struct visit *v, const char *check, const char *status,
				     const struct verbs_library *library)
{
	struct provider provider = examine_provider(library);
	char *command = provider_command(library), *advice = provider_advice(library);
	struct json_object *row;

	if (!provider.path)
		row = note(v, check, status, advice, "%s", provider.finding.cause);
	else if (library->handle)
		row = note(v, check, "ok", NULL, "%s loads %s", library->path, provider.path);
	else
		row = note(v, check, "warn", NULL, "%s is there, but could not be tried: %s",
			   provider.path, library->trouble);
	set_text(row, "command", command);
	free(provider.finding.cause);
	free(provider.finding.fix);
	free(advice);
	free(command);
	return provider;
}

/* The programs of a conda environment use its libibverbs, which has folders of its own. */
static void check_conda(struct visit *v)
{
	const char *prefix = getenv("CONDA_PREFIX");
	struct verbs_library library;
	char *name, *path;

	if (!prefix || !*prefix)
		return;
	name = textf("%s/lib/" LIBIBVERBS, prefix);
	path = realpath(name, NULL);
	if (!path) {
		note(v, "conda", "ok", NULL, "the environment %s has no libibverbs of its own",
		     prefix);
	} else {
		library = load_verbs(path);
		free(note_provider(v, "conda", "warn", &library).path);
		release_verbs(&library);
	}
	free(path);
	free(name);
}

void check_own_library(struct visit *v)
{
	v->library = load_verbs(NULL);
	v->provider = examine_provider(&v->library);
	if (v->provider.path)
		note(v, "provider", "ok", NULL, "libibverbs loads %s", v->provider.path);
	else
		note_finding(v, "provider", "fail", v->provider.finding);
	check_conda(v);
}

/* A static libibverbs loads no providers, so the program must have been linked with rivet's. */
static void check_static(struct visit *v, const char *program)
{
	note(v, "libibverbs", "ok", NULL, "%s is linked with a static libibverbs", program);
	if (has_string(program, MARK_OF_PROVIDER))
		note(v, "provider", "ok", NULL, "the provider is linked in too");
	else
		note(v, "provider", "fail",
		     "run 'make install-static', and link with 'pkg-config --static --libs librivet'",
		     "the provider is not linked in, and a static libibverbs loads none");
}

static void check_shared(struct visit *v, const char *program, char *path, const char *verb)
{
	note(v, "libibverbs", "ok", NULL, "%s %s %s", program, verb, path);
	v->library = load_verbs(path);
	v->provider = note_provider(v, "provider", "fail", &v->library);
	free(path);
}

void check_program(struct visit *v, const char *path)
{
	char *program = executable_of(path), *library = library_of(program, LIBIBVERBS, false);

	v->for_program = true;
	if (library) {
		check_shared(v, program, library, "loads");
	} else if (has_string(program, MARK_OF_VERBS)) {
		check_static(v, program);
	} else {
		/* Interpreters, and libraries such as UCX, load libibverbs only on demand. */
		library = library_of(program, LIBIBVERBS, true);
		if (library)
			check_shared(v, program, library, "is not linked with it, but would find");
		else
			note(v, "libibverbs", "fail", "install libibverbs, or name another program",
			     "%s is not linked with libibverbs, and would find none", program);
	}
	free(program);
}
