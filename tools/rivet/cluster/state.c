// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The record of each cluster, in its folder under /run. Anyone may read it. */
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cluster/cluster.h"
#include "text.h"

/* The name is part of each device's, and libfabric cannot open a device that has a '-' there. */
static bool is_good_name(const char *name)
{
	const char *end = name;

	while (isascii(*end) && (isalnum(*end) || *end == '_'))
		end++;
	return !*end && end != name && end - name <= MAX_CLUSTER_NAME;
}

/* Starts @cluster with only its name. Inside a host, the default is that host's cluster. */
void name_cluster(struct cluster *cluster, const struct args *args)
{
	const char *name = setting_of(args, "name") ?: getenv("RIVET_CLUSTER") ?: DEFAULT_CLUSTER;

	if (!is_good_name(name))
		fail_usage("a cluster's name has 1 to %d letters, digits and '_', not '%s'",
			   MAX_CLUSTER_NAME, name);
	*cluster = (struct cluster){};
	snprintf(cluster->name, sizeof(cluster->name), "%s", name);
}

/* Fills in the cluster that has this name. Returns false if there is no record of it. */
bool load_cluster(struct cluster *cluster)
{
	struct json_object *state = json_object_from_file(cluster_file(cluster, STATE_FILE).text);

	if (!state)
		return false;
	cluster->id = number_at(state, "id");
	cluster->number = number_at(state, "number");
	cluster->hosts = number_at(state, "hosts");
	cluster->devices = number_at(state, "devices");
	cluster->manager = number_at(state, "manager");
	cluster->infiniband = number_at(state, "infiniband");
	cluster->wire = number_at(state, "wire");
	cluster->kernel = number_at(state, "kernel");
	cluster->made_netns_folder = number_at(state, "made_netns_folder");
	cluster->ready = number_at(state, "ready");
	if (cluster->hosts > RIVET_MAX_HOSTS || !cluster->id)
		fail("%s is damaged.", cluster_file(cluster, STATE_FILE).text);
	for (unsigned int host = 1; host <= cluster->hosts; host++)
		cluster->cut_from[host] = number_at(value_at(state, "cut_from"),
						    host_name(host).text);
	json_object_put(state);
	return true;
}

/* The record is replaced by a rename, so it is whole even if this process is killed. */
void store_cluster(const struct cluster *cluster)
{
	struct label draft = cluster_file(cluster, STATE_FILE ".new");
	struct json_object *state = allocated(json_object_new_object());
	struct json_object *cuts = allocated(json_object_new_object());
	mode_t mask = umask(022);

	set_number(state, "id", cluster->id);
	set_number(state, "number", cluster->number);
	set_number(state, "hosts", cluster->hosts);
	set_number(state, "devices", cluster->devices);
	set_number(state, "manager", cluster->manager);
	set_flag(state, "infiniband", cluster->infiniband);
	set_flag(state, "wire", cluster->wire);
	set_flag(state, "kernel", cluster->kernel);
	set_flag(state, "made_netns_folder", cluster->made_netns_folder);
	set_flag(state, "ready", cluster->ready);
	for (unsigned int host = 1; host <= cluster->hosts; host++)
		set_number(cuts, host_name(host).text, cluster->cut_from[host]);
	json_object_object_add(state, "cut_from", cuts);
	if (json_object_to_file(draft.text, state) ||
	    rename(draft.text, cluster_file(cluster, STATE_FILE).text))
		fail("cannot write %s: %m", draft.text);
	umask(mask);
	json_object_put(state);
}

/* Loads the cluster that the command is about, and exits unless it is up. */
void find_cluster(struct cluster *cluster, const struct args *args)
{
	name_cluster(cluster, args);
	if (!load_cluster(cluster))
		fail("there is no cluster '%s'. %s", cluster->name,
		     "'rivet cluster up' makes one, and 'rivet cluster list' shows them.");
	if (!cluster->ready)
		fail("the cluster '%s' has not come up. If nothing is starting it, run %s'.",
		     cluster->name, labelf("'rivet cluster down --name %s", cluster->name).text);
}

/* Returns every cluster that has a record, by name. The caller frees the array. */
struct cluster *all_clusters(size_t *count)
{
	struct dirent **entries = NULL;
	int found = scandir(CLUSTERS_FOLDER, &entries, NULL, alphasort);
	struct cluster *clusters;

	if (found < 0 && errno != ENOENT)
		fail("cannot read %s: %m", CLUSTERS_FOLDER);
	clusters = allocated(calloc(found > 0 ? found : 1, sizeof(*clusters)));
	*count = 0;
	for (int i = 0; i < found; i++) {
		if (is_good_name(entries[i]->d_name)) {
			snprintf(clusters[*count].name, sizeof(clusters->name), "%.*s",
				 MAX_CLUSTER_NAME, entries[i]->d_name);
			*count += load_cluster(&clusters[*count]);
		}
		free(entries[i]);
	}
	free(entries);
	return clusters;
}
