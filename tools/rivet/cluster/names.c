// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The names, files and addresses of a cluster's parts, which all follow from their numbers. */
#include <arpa/inet.h>
#include <stdarg.h>
#include <string.h>

#include "cluster/cluster.h"

/* In 198.18.0.0/16 of RFC 2544, above the /24 of `rivet up`. */
#define HOSTS_NETWORK	0xc6120100
#define KERNEL_NETWORK	0xc6128000

struct label labelf(const char *format, ...)
{
	struct label label;
	va_list values;

	va_start(values, format);
	vsnprintf(label.text, sizeof(label.text), format, values);
	va_end(values);
	return label;
}

struct label host_name(unsigned int host)
{
	return host == SWITCH ? labelf("switch") : labelf("host%u", host);
}

/* Namespaces and devices have names that the whole machine shares. */
struct label netns_name(const struct cluster *cluster, unsigned int host)
{
	if (!strcmp(cluster->name, DEFAULT_CLUSTER))
		return host_name(host);
	return labelf("%s_%s", cluster->name, host_name(host).text);
}

struct label device_name(const struct cluster *cluster, unsigned int host, unsigned int device)
{
	return labelf("%s_%u", netns_name(cluster, host).text, device);
}

struct label netdev_name(const struct cluster *cluster, unsigned int device)
{
	return labelf("%s%u", cluster->infiniband ? "ib" : "eth", device);
}

/* The bridge's port that leads to the device. */
struct label port_name(unsigned int host, unsigned int device)
{
	return labelf("%s_%u", host_name(host).text, device);
}

struct label cluster_file(const struct cluster *cluster, const char *name)
{
	return labelf(CLUSTERS_FOLDER "/%s/%s", cluster->name, name);
}

struct label host_file(const struct cluster *cluster, unsigned int host, const char *kind)
{
	return cluster_file(cluster, labelf("%s.%s", host_name(host).text, kind).text);
}

/* The devices of one number share a /24. All clusters use the same ones, and never meet. */
in_addr_t host_address(unsigned int host, unsigned int device)
{
	return htonl(HOSTS_NETWORK + (device << 8) + host);
}

in_addr_t kernel_address(const struct cluster *cluster, unsigned int host)
{
	return htonl(KERNEL_NETWORK + (cluster->number << 8) + host);
}

struct label address_text(in_addr_t address)
{
	struct label label;

	inet_ntop(AF_INET, &address, label.text, sizeof(label.text));
	return label;
}

/* Takes a host's name, the name of its namespace, its first address or its bare number. */
unsigned int parse_host(const struct cluster *cluster, const char *word)
{
	for (unsigned int host = 1; host <= cluster->hosts; host++)
		if (!strcasecmp(word, host_name(host).text) ||
		    !strcmp(word, netns_name(cluster, host).text) ||
		    !strcmp(word, address_text(host_address(host, 0)).text) ||
		    !strcmp(word, labelf("%u", host).text))
			return host;
	fail("the cluster '%s' has host1 to host%u, and no '%s'.", cluster->name, cluster->hosts,
	     word);
}
