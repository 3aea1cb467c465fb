// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet capture: writes all that crosses a device's port as pcapng. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "clock.h"
#include "run/watch.h"
#include "units.h"

struct capture {
	struct pcapng *pcap;
	uint64_t left;			/* how many more packets are wanted */
	uint64_t end;			/* the time from which on none is */
};

static void take(void *state, const struct rivet_record *record, const void *data, size_t size)
{
	struct capture *capture = state;

	if (record->time >= capture->end)
		capture->left = 0;
	if (record->type == RIVET_RECORD_PACKET && capture->left) {
		pcapng_add(capture->pcap, record, data, size);
		capture->left--;
	}
}

/* Packets from before the end are still written, however long they have waited in the kernel. */
static void follow(struct capture *capture, int watch, int signals)
{
	struct pollfd fds[] = { { watch, POLLIN }, { signals, POLLIN } };
	uint64_t now;
	int got;

	while (capture->left) {
		now = clock_now();
		got = watch_read(watch, take, capture);
		if (got < 0)
			remark("the device is gone");
		if (got < 0 || (!got && now >= capture->end))
			return;
		if (!got)
			pcapng_flush(capture->pcap);
		if (poll(fds, ARRAY_SIZE(fds), got ? 0 : 100) < 0 && errno != EINTR)
			fail("cannot wait for packets: %s", strerror(errno));
		if (fds[1].revents && capture->end > now)
			capture->end = clock_now();
	}
}

static int run(const struct args *args)
{
	const char *count = setting_of(args, "count"), *duration = setting_of(args, "duration");
	const char *path = args->operand ?: setting_of(args, "pcap") ?: "-";
	uint64_t time = duration ? parse_quantity("--duration", duration, &long_time_quantity) : 0;
	struct capture capture = {
		.left = count ? parse_between("--count", count, 1, UINT64_MAX) : UINT64_MAX,
	};
	sigset_t before;
	int watch, signals;

	if (!strcmp(path, "-") && isatty(STDOUT_FILENO))
		fail_usage("'capture' needs a file to write, or a pipe");

	signals = catch_signals(&before);
	watch = watch_open(args->device, RIVET_WATCH_PACKETS, args);
	capture.pcap = pcapng_create(path);
	capture.end = time ? clock_now() + time : UINT64_MAX;
	remark("capturing on %s", args->device);
	follow(&capture, watch, signals);
	return !pcapng_close(capture.pcap, watch_losses(watch).packets);
}

const struct command capture_command = {
	.name = "capture",
	.summary = "a device's packets, for Wireshark",
	.help = "DEV [FILE] [OPTIONS]\n\n"
		"Writes all that the device sends and receives as pcapng, until it is\n"
		"interrupted. On the direct path and on a fabric, those are the packets that\n"
		"would have been sent. Without FILE it writes to standard output. Needs root.\n\n"
		"  --pcap FILE    the same as FILE\n"
		"  --count N      stop after N packets\n"
		"  --duration T   stop after so long: 500ms, 30s, 10min\n"
		"  --snaplen N    keep only N bytes of each payload\n\n"
		"Examples:\n"
		"  rivet capture rivet0 rdma.pcapng\n"
		"  rivet capture rivet0 --count 20 | tshark -r -\n",
	.options = "pcap= count= duration= snaplen= ",
	.least_words = 1,
	.most_words = 2,
	.run = run,
};
