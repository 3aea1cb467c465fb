// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Prints counters and gauges in Prometheus' text format. A metric's samples must be adjacent. */
#include <inttypes.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "netlink.h"
#include "prometheus.h"
#include "sysfs.h"
#include "text.h"

#define NS_PER_SECOND 1000000000

static void print_head(const char *metric, const char *type, const char *help)
{
	printf("# HELP rivet_%s %s\n# TYPE rivet_%s %s\n", metric, help, metric, type);
}

static void print_label(const char *before, const char *name, const char *text)
{
	printf("%s%s=\"", before, name);
	for (; *text; text++) {
		if (*text == '\n')
			fputs("\\n", stdout);
		else if (*text == '"' || *text == '\\')
			printf("\\%c", *text);
		else
			putchar(*text);
	}
	putchar('"');
}

/* Prints a sample up to its value. @label is a further label, or NULL. */
static void begin_sample(const char *metric, struct json_object *port, const char *label,
			 const char *text)
{
	printf("rivet_%s", metric);
	print_label("{", "device", text_at(port, "device"));
	print_label(",", "port", text_at(port, "port_num"));
	if (label)
		print_label(",", label, text);
	fputs("} ", stdout);
}

/* Prometheus wants times in seconds. */
static void print_counter(struct json_object *ports, const char *name)
{
	int stem = (int)strlen(name) - (int)strlen("_ns");
	bool is_time = stem > 0 && !strcmp(name + stem, "_ns");
	char *metric = is_time ? textf("%.*s_seconds_total", stem, name) : textf("%s_total", name);
	char *help = counter_meaning(name);
	struct json_object *port, *value;

	print_head(metric, "counter", help);
	for_each_row(port, ports) {
		uint64_t count;

		value = value_at(value_at(port, "counters"), name);
		if (!value)
			continue;
		count = json_object_get_uint64(value);
		begin_sample(metric, port, NULL, NULL);
		if (is_time)
			printf("%" PRIu64 ".%09" PRIu64 "\n", count / NS_PER_SECOND,
			       count % NS_PER_SECOND);
		else
			printf("%" PRIu64 "\n", count);
	}
	free(help);
	free(metric);
}

/* Ports differ in which optional counters are on, so the names come from all ports. */
static void print_counters(struct json_object *ports)
{
	struct json_object *printed = allocated(json_object_new_object());
	struct json_object_iter counter;
	struct json_object *port;

	for_each_row(port, ports) {
		json_object_object_foreachC(value_at(port, "counters"), counter) {
			if (!value_at(printed, counter.key))
				print_counter(ports, counter.key);
			set_number(printed, counter.key, 1);
		}
	}
	json_object_put(printed);
}

static void print_states(struct json_object *ports)
{
	static const char *const states[] = { "down", "init", "armed", "active" };
	struct json_object *port;

	print_head("port_state", "gauge",
		   "1 for the state that the port is in, and 0 for the others.");
	for_each_row(port, ports) {
		const char *state = port_state(text_at(port, "device"));

		for (size_t i = 0; *state && i < ARRAY_SIZE(states); i++) {
			begin_sample("port_state", port, "state", states[i]);
			printf("%d\n", !strcasecmp(state, states[i]));
		}
	}
}

static void print_objects(struct json_object *ports)
{
	struct json_object *port, *count, *counts = nldev_object_counts();

	print_head("objects", "gauge", "Objects in use on the device, the kernel's own included.");
	for_each_row(port, ports) {
		for_each_row(count, counts) {
			if (!text_is(count, "device", text_at(port, "device")))
				continue;
			begin_sample("objects", port, "kind", text_at(count, "kind"));
			printf("%" PRIu64 "\n", number_at(count, "count"));
		}
	}
	json_object_put(counts);
}

static bool is_stalled(struct json_object *qp)
{
	return value_at(qp, "waiting_for") && !value_at(qp, "failure");
}

/* Every disconnect moves a QP to ERR, and is no failure. */
static bool has_failed(struct json_object *qp)
{
	return value_at(qp, "failure") && !text_is(qp, "failure.reason", "modify_qp");
}

static void print_qps(struct json_object *ports, struct json_object *qps, const char *metric,
		      bool (*counts)(struct json_object *qp), const char *help)
{
	struct json_object *port, *qp;

	print_head(metric, "gauge", help);
	for_each_row(port, ports) {
		unsigned int count = 0;

		for_each_row(qp, qps)
			count += counts(qp) && text_is(qp, "device", text_at(port, "device"));
		begin_sample(metric, port, NULL, NULL);
		printf("%u\n", count);
	}
}

void print_prometheus(struct json_object *ports, const char *device)
{
	struct json_object *qps = dump_connections(RIVET_CONN_OP_LIST, device);

	print_counters(ports);
	print_states(ports);
	print_objects(ports);
	print_qps(ports, qps, "stalled_qps", is_stalled,
		  "QPs whose oldest request is waiting. 'rivet why' says for what.");
	print_qps(ports, qps, "failed_qps", has_failed,
		  "QPs that an error has put in SQE or ERR. 'rivet why' says which error.");
	json_object_put(qps);
}
