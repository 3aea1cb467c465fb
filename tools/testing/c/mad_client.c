// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A libibumad client: mad_client DEVICE GID_INDEX GID
 *
 * Each line of its input is a request in hexadecimal: class, class version,
 * method, attribute and modifier. It prints each answer's bytes, or "none".
 */
#include <arpa/inet.h>
#include <err.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAD_SIZE	256
#define PATIENCE_MS	20000

static void exchange(int port, const struct umad_hdr *request, const ib_mad_addr_t *path)
{
	int agent = umad_register(port, request->mgmt_class, request->class_version, 0, NULL);
	void *umad = umad_alloc(1, umad_size() + MAD_SIZE);
	int length = MAD_SIZE;

	if (agent < 0 || !umad)
		errx(1, "cannot register an agent: %s", strerror(-agent));

	memcpy(umad_get_mad(umad), request, sizeof(*request));
	umad_set_addr(umad, 0, 1, 0, UMAD_QKEY);
	umad_set_grh(umad, (void *)path);
	umad_get_mad_addr(umad)->gid_index = path->gid_index;
	if (umad_send(port, agent, umad, MAD_SIZE, PATIENCE_MS, 0) ||
	    umad_recv(port, umad, &length, -1) < 0)
		err(1, "exchange");

	if (umad_status(umad))
		printf("none");
	else
		for (int i = 0; i < length; i++)
			printf("%02x", ((uint8_t *)umad_get_mad(umad))[i]);
	printf("\n");
	fflush(stdout);

	umad_free(umad);
	umad_unregister(port, agent);
}

int main(int argc, char **argv)
{
	struct umad_hdr request = { .base_version = UMAD_BASE_VERSION };
	ib_mad_addr_t path = { .hop_limit = 64 };
	uint32_t attr, modifier, tid = 0;
	int port;

	if (argc != 4 || inet_pton(AF_INET6, argv[3], path.gid) != 1)
		errx(2, "usage: mad_client DEVICE GID_INDEX GID");
	path.gid_index = atoi(argv[2]);

	port = umad_open_port(argv[1], 1);
	if (port < 0)
		errx(1, "cannot open %s: %s", argv[1], strerror(-port));

	while (scanf("%hhx %hhx %hhx %x %x", &request.mgmt_class, &request.class_version,
		     &request.method, &attr, &modifier) == 5) {
		request.tid = htobe64(++tid);
		request.attr_id = htons(attr);
		request.attr_mod = htonl(modifier);
		exchange(port, &request, &path);
	}
	return umad_close_port(port);
}
