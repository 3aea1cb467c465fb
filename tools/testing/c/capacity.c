// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The QPs are never mapped: a process may have fewer mappings than max_qp. */
#include "ledger.h"
#include "raw.h"

static void max_qp_can_be_made_and_no_more(void)
{
	struct pair pair = { .send_depth = 1, .recv_depth = 1 };
	struct rivet_create_qp_resp response;
	struct ibv_device_attr device;
	struct ledger ledger;
	int made;

	open_device(false);
	CHECK_OK(ibv_query_device(context, &device));
	CHECK(device.max_qp >= 262144);
	pair_create(&pair);
	ledger_create(&ledger, 1);

	for (made = 2; made < device.max_qp; made++)
		CHECK_OK(raw_create_qp(pair.cq, NO_BYTES, BYTES(response)));
	CHECK_EQ(raw_create_qp(pair.cq, NO_BYTES, BYTES(response)), ENOMEM);

	ledger_exchange(&ledger, &pair, 0);
	ledger_close(&ledger, 1);

	CHECK_OK(ibv_destroy_qp(pair.sender));
	CHECK_OK(raw_create_qp(pair.cq, NO_BYTES, BYTES(response)));
	CHECK_EQ(raw_create_qp(pair.cq, NO_BYTES, BYTES(response)), ENOMEM);
}

const struct test_case cases[] = {
	CASE(max_qp_can_be_made_and_no_more),
	{}
};
