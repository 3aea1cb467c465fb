// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* An agent answers with the request's own header, and with data only if all is well. */
#include "fuzz.h"
#include "manage/agents/agents.h"

/* Two bytes say which slots are used and one how many services each has. The MAD follows. */
int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static struct rivet_port port;
	const struct rivet_pma pma = rivet_roce_pma(&port);
	struct ib_mad request = {}, reply, again = {};
	struct rivet_unit unit = {};
	struct rivet_ioc ioc = {};
	int i;

	if (size < 3)
		return -1;
	ioc.profile.num_services = data[2];
	ioc.services = calloc(data[2], sizeof(*ioc.services));
	for (i = 0; i < RIVET_UNIT_SLOTS; i++) {
		unit.slots[i] = data[i / 8] & BIT(i % 8) ? &ioc : NULL;
		unit.count += !!unit.slots[i];
	}
	memcpy(&request, data + 3, min(size - 3, sizeof(request)));
	memset(&reply, 0xee, sizeof(reply));

	if (rivet_agents_respond(&pma, &unit, &request, &reply) & IB_MAD_RESULT_REPLY) {
		require(reply.mad_hdr.tid == request.mad_hdr.tid);
		require(reply.mad_hdr.method & ~request.mad_hdr.method & IB_MGMT_METHOD_RESP);
		for (i = 0; reply.mad_hdr.status && i < sizeof(reply.data); i++)
			require(!reply.data[i]);
		/* A byte that it does not set would differ. */
		rivet_agents_respond(&pma, &unit, &request, &again);
		require(!memcmp(&reply, &again, sizeof(reply)));
	}
	require(!locks_held);
	free(ioc.services);
	return 0;
}
