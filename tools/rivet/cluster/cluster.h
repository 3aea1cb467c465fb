/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A cluster: hosts that are network namespaces, and the network that joins them. */
#ifndef RIVET_CLUSTER_H
#define RIVET_CLUSTER_H

#include <netinet/in.h>
#include <rdma/rivet-netlink.h>

#include "model.h"

#define CLUSTERS_FOLDER	"/run/rivet-clusters"
#define NETNS_FOLDER	"/run/netns"
#define STATE_FILE	"cluster.json"
#define DEFAULT_CLUSTER	"default"

/* libibumad cuts a device's name after 19 characters, and "_host64_7" has nine. */
#define MAX_CLUSTER_NAME	10
#define MAX_CLUSTERS		100
#define MAX_HOST_DEVICES	8
#define MAX_CLUSTER_DEVICES	256

/* The number that stands for the namespace of the bridge, or of the subnet manager. */
#define SWITCH 0

/* `rivet cluster up` stores this before it makes anything else. */
struct cluster {
	char name[MAX_CLUSTER_NAME + 1];
	uint64_t id;			/* what the kernel knows it by */
	unsigned int number;		/* from 0, unique among this machine's clusters */
	unsigned int hosts;
	unsigned int devices;		/* of each host */
	unsigned int manager;		/* the host that the subnet manager runs on, or SWITCH */
	bool infiniband, wire, kernel;
	bool made_netns_folder;
	bool ready;
	uint64_t cut_from[RIVET_MAX_HOSTS + 1];	/* by host; outlasts a device that is removed */
};

/* A name or a path, which is returned by value so that nobody has to free it. */
struct label {
	char text[96];
};

/* See enum rivet_host_attr. */
struct link_settings {
	uint64_t cut_from, delay_ns, loss, rate;
};

struct topology;

/* What `rivet cluster up` needs besides, and does not store. */
struct cluster_options {
	struct model model;
	unsigned int mtu;		/* in bytes */
	struct topology *topology;
	const char *routing;
};

static inline uint64_t bit_of(unsigned int host)
{
	return 1ULL << (host - 1);
}

/* names.c */
__printf(1, 2) struct label labelf(const char *format, ...);
struct label host_name(unsigned int host);
struct label netns_name(const struct cluster *cluster, unsigned int host);
struct label device_name(const struct cluster *cluster, unsigned int host, unsigned int device);
struct label netdev_name(const struct cluster *cluster, unsigned int device);
struct label port_name(unsigned int host, unsigned int device);
struct label cluster_file(const struct cluster *cluster, const char *name);
struct label host_file(const struct cluster *cluster, unsigned int host, const char *kind);
in_addr_t host_address(unsigned int host, unsigned int device);
in_addr_t kernel_address(const struct cluster *cluster, unsigned int host);
struct label address_text(in_addr_t address);
unsigned int parse_host(const struct cluster *cluster, const char *word);

/* state.c */
void name_cluster(struct cluster *cluster, const struct args *args);
bool load_cluster(struct cluster *cluster);
void store_cluster(const struct cluster *cluster);
void find_cluster(struct cluster *cluster, const struct args *args);
struct cluster *all_clusters(size_t *count);

/* hosts.c */
int outside_netns(void);
int open_host(const struct cluster *cluster, unsigned int host);
void enter_host(const struct cluster *cluster, unsigned int host);
void leave_hosts(void);
void check_host_names(const struct cluster *cluster);
void make_hosts(const struct cluster *cluster);
void remove_host_names(const struct cluster *cluster);

/* devices.c */
struct json_object *dump_members(uint32_t unused, const char *device);
struct json_object *dump_cluster(const struct cluster *cluster, connection_dump_t *dump,
				 uint32_t op);
struct link_settings settings_in(struct json_object *member);
void set_link_settings(const char *device, const struct link_settings *link);
bool await_port(const char *device, bool active, double seconds);
bool await_carrier(const char *netdev, double seconds);

/* view.c */
void move_into_host(const struct cluster *cluster, unsigned int host);

/* ethernet.c */
#define FIRST_PORT_INDEX 1024
unsigned int switch_port_index(unsigned int host, unsigned int device);
void make_ethernet(const struct cluster *cluster, const struct cluster_options *options);
void remove_ethernet(void);

/* traffic.c */
void filter_port(unsigned int ifindex, uint64_t cut_from);
void shape_netdev(unsigned int ifindex, const struct link_settings *link);

/* infiniband.c */
void require_ipoib_memory(const struct cluster *cluster);
void make_infiniband(const struct cluster *cluster, const struct cluster_options *options);

/* opensm.c */
void start_opensm(const struct cluster *cluster, const struct cluster_options *options);
void await_subnet(const struct cluster *cluster, const char *routing);
void stop_opensm(const struct cluster *cluster);

/* show.c */
void list_hosts(const struct args *args, const struct cluster *clusters, size_t count);

/* down.c */
void remove_cluster(struct cluster *cluster);

#endif
