// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
// Four processes add vectors with Gloo's ibverbs transport. Arguments: DEVICE GID_INDEX FOLDER
// With a rank as a further argument, this process is only that one of the four.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/barrier_all_to_all.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

constexpr int ranks = 4, count = 1 << 18;

// Gloo's algorithms return with sends in flight, and abort if they are destroyed like that.
// A QP completes in order, so the last send to each peer vouches for those before it.
struct Farewell : gloo::BarrierAllToAll {
	using BarrierAllToAll::BarrierAllToAll;

	void run() override
	{
		BarrierAllToAll::run();
		for (auto &buffer : sendBuffers_)
			buffer->waitSend();
	}
};

static bool take_part(int rank, char **argv)
{
	auto device = gloo::transport::ibverbs::CreateDevice({ argv[1], 1, std::stoi(argv[2]) });
	auto context = std::make_shared<gloo::rendezvous::Context>(rank, ranks);
	gloo::rendezvous::FileStore store(argv[3]);
	std::vector<int> values(count);

	context->connectFullMesh(store, device);
	gloo::AllreduceRingChunked<int> allreduce(context, { values.data() }, count);
	Farewell farewell(context);

	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < count; i++)
			values[i] = (i + round) << rank;
		allreduce.run();
		for (int i = 0; i < count; i++)
			if (values[i] != (i + round) * ((1 << ranks) - 1))
				return false;
	}
	farewell.run();
	std::printf("rank %d has the right sums\n", rank);
	return true;
}

int main(int argc, char **argv)
{
	int status, failures = 0;

	if (argc == 5)
		return !take_part(std::stoi(argv[4]), argv);
	if (argc != 4)
		return 2;
	for (int rank = 0; rank < ranks; rank++)
		if (!fork())
			return !take_part(rank, argv);
	while (wait(&status) > 0)
		failures += status != 0;
	return failures;
}
