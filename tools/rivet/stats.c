// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet stats: prints each port's counters as a table, as JSON, or for Prometheus. */
#include <stdio.h>

#include "netlink.h"
#include "prometheus.h"
#include "text.h"

static void print_plain(struct json_object *ports, bool nonzero)
{
	static const struct column columns[] = {
		{ "DEVICE", "device" }, { "COUNTER", "name" }, { "VALUE", "value", true }, {}
	};
	struct json_object *rows = allocated(json_object_new_array());
	struct json_object_iter counter;
	struct json_object *port, *row;

	for_each_row(port, ports) {
		json_object_object_foreachC(value_at(port, "counters"), counter) {
			if (nonzero && !json_object_get_uint64(counter.val))
				continue;
			row = new_row(rows);
			copy_value(row, "device", port, "device");
			set_text(row, "name", counter.key);
			set_number(row, "value", json_object_get_uint64(counter.val));
		}
	}
	print_table(rows, columns, SIZE_MAX);
	json_object_put(rows);
}

static int run(const struct args *args)
{
	bool prometheus = setting_of(args, "prometheus"), nonzero = setting_of(args, "nonzero");
	struct json_object *ports;

	if (prometheus + nonzero + args->json > 1)
		fail_usage("choose one of --nonzero, --json and --prometheus");

	ports = dump_ports(args->device);
	if (prometheus)
		print_prometheus(ports, args->device);
	else if (args->json)
		print_json(args, ports);
	else
		print_plain(ports, nonzero);
	json_object_put(ports);
	return 0;
}

const struct command stats_command = {
	.name = "stats",
	.summary = "one snapshot of each port's counters",
	.help = "[DEV] [--nonzero | --json | --prometheus]\n\n"
		"Prints each port's counters, since its device was made.\n\n"
		"  --nonzero      leave out those that are 0\n"
		"  --prometheus   use Prometheus' text format, and add gauges for the port's\n"
		"                 state, the objects in use, and stalled or failed QPs\n\n"
		"Examples:\n"
		"  rivet stats rivet0 --nonzero\n"
		"  rivet stats --prometheus > rivet.prom\n",
	.options = "nonzero prometheus ",
	.most_words = 1,
	.run = run,
};
