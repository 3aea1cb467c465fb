// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Sends one netlink request, and reads the kernel's replies and extended ack. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "netlink.h"
#include "text.h"

/* Allocates a request with room for NETLINK_BUFFER bytes. netlink_exchange() frees it. */
struct nlmsghdr *netlink_request(uint16_t type, uint16_t flags)
{
	struct nlmsghdr *request = mnl_nlmsg_put_header(allocated(calloc(1, NETLINK_BUFFER)));

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | flags;
	return request;
}

static const struct nlattr *find(const void *start, const void *end, uint16_t type)
{
	for (const struct nlattr *attr = start; mnl_attr_ok(attr, end - (const void *)attr);
	     attr = mnl_attr_next(attr))
		if (mnl_attr_get_type(attr) == type)
			return attr;
	return NULL;
}

const struct nlattr *find_in_message(const struct nlmsghdr *message, size_t header,
				     uint16_t type)
{
	return find(mnl_nlmsg_get_payload_offset(message, header),
		    mnl_nlmsg_get_payload_tail(message), type);
}

const struct nlattr *find_in_nest(const struct nlattr *nest, uint16_t type)
{
	const void *start = nest ? mnl_attr_get_payload(nest) : NULL;

	return nest ? find(start, start + mnl_attr_get_payload_len(nest), type) : NULL;
}

/* Both an ack and the end of a dump start with an errno. */
static void read_end(const struct nlmsghdr *end, struct refusal *refusal)
{
	size_t header = end->nlmsg_type == NLMSG_ERROR ? sizeof(struct nlmsgerr) : sizeof(int);
	const struct nlattr *reason = NULL, *cookie = NULL;

	refusal->error = -*(const int *)mnl_nlmsg_get_payload(end);
	if (end->nlmsg_flags & NLM_F_ACK_TLVS) {
		reason = find_in_message(end, header, NLMSGERR_ATTR_MSG);
		cookie = find_in_message(end, header, NLMSGERR_ATTR_COOKIE);
	}
	refusal->cookie = attr_number(cookie);
	snprintf(refusal->reason, sizeof(refusal->reason), "%s",
		 reason ? mnl_attr_get_str(reason) : strerror(refusal->error));
}

/* Returns 0 once the kernel has finished, or -1 with errno set. */
static int converse(struct mnl_socket *socket, struct nlmsghdr *buffer, mnl_cb_t take,
		    void *data, struct refusal *refusal)
{
	int on = 1, left;

	if (mnl_socket_setsockopt(socket, NETLINK_EXT_ACK, &on, sizeof(on)) ||
	    mnl_socket_setsockopt(socket, NETLINK_CAP_ACK, &on, sizeof(on)) ||
	    mnl_socket_sendto(socket, buffer, buffer->nlmsg_len) < 0)
		return -1;

	while ((left = mnl_socket_recvfrom(socket, buffer, NETLINK_BUFFER)) >= 0) {
		for (struct nlmsghdr *message = buffer; mnl_nlmsg_ok(message, left);
		     message = mnl_nlmsg_next(message, &left)) {
			if (message->nlmsg_type == NLMSG_ERROR ||
			    message->nlmsg_type == NLMSG_DONE) {
				read_end(message, refusal);
				return 0;
			}
			if (take)
				take(message, data);
		}
	}
	return -1;
}

/*
 * Sends @request, frees it, and calls @take for each reply. Returns false if the kernel
 * refuses the request. @request must have NLM_F_DUMP or NLM_F_ACK, or no final message
 * would come and this function would wait for ever.
 */
bool netlink_exchange(int bus, struct nlmsghdr *request, mnl_cb_t take, void *data,
		      struct refusal *refusal)
{
	struct mnl_socket *socket = mnl_socket_open(bus);

	if (!socket || converse(socket, request, take, data, refusal))
		fail("cannot talk to the kernel over netlink: %s", strerror(errno));
	mnl_socket_close(socket);
	free(request);
	return !refusal->error;
}
