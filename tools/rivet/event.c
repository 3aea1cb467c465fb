// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet event: takes a port down or up, or makes a device or a QP fail, on demand. */
#include <rdma/rivet-netlink.h>

#include "netlink.h"

/* @qpn is the argument of --qpn as the user typed it, or NULL. */
void raise_event(const char *device, uint32_t event, const char *qpn)
{
	struct nlmsghdr *request = family_request(RIVET_NL_CMD_CHANGE, RIVET_NL_FAULTS,
						  RIVET_FAULT_OP_EVENT, device);
	struct nlattr *data = mnl_attr_nest_start(request, RIVET_NL_A_DATA);

	mnl_attr_put_u32(request, RIVET_EVENT_A_EVENT, event);
	if (qpn)
		mnl_attr_put_u32(request, RIVET_EVENT_A_QPN,
				 parse_number("--qpn", qpn, MAX_QPN));
	mnl_attr_nest_end(request, data);
	family_change(request, device, NULL);
}

static int run(const struct args *args)
{
	static const struct name events[] = {
		{ RIVET_EVENT_PORT_DOWN, "port-down" }, { RIVET_EVENT_PORT_UP, "port-up" },
		{ RIVET_EVENT_FATAL, "fatal" }, { RIVET_EVENT_QP_ERROR, "qp-error" }, {}
	};
	const struct name *event = find_name(events, args->operand);
	const char *qpn = setting_of(args, "qpn");

	if (!event)
		fail_usage("the event is port-down, port-up, fatal or qp-error");
	if (event->number == RIVET_EVENT_QP_ERROR ? !qpn : !!qpn)
		fail_usage("qp-error needs --qpn, and no other event takes it");

	raise_event(args->device, event->number, qpn);
	return 0;
}

const struct command event_command = {
	.name = "event",
	.summary = "take a port down, or stop a device or a QP",
	.help = "DEV port-down|port-up|fatal|qp-error [--qpn N]\n\n"
		"Raises the real event, with all that follows from it. Needs root.\n\n"
		"  port-down   the port loses its link until port-up; the netdev keeps its own\n"
		"  port-up     the port follows its netdev again, or has its cable back\n"
		"  fatal       every QP fails, and the device then takes new work\n"
		"  qp-error    the QP that --qpn names fails\n\n"
		"Examples:\n"
		"  rivet event rivet0 port-down\n"
		"  rivet event rivet0 qp-error --qpn 17\n",
	.options = "qpn= ",
	.least_words = 1,
	.most_words = 2,
	.run = run,
};
