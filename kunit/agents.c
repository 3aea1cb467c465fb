// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The management agents' responses to valid and invalid MADs. */
#include <linux/prandom.h>
#include <rdma/ib_pma.h>
#include <rdma/rivet-dm.h>

#include "fixture.h"
#include "manage/agents/agents.h"

#define PASSED_ON	-1
#define SERVICES	6
#define INVALID		IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE

struct fixture {
	struct rivet_port *port;
	struct rivet_unit unit;
	struct ib_mad request, reply;
};

static void close_unit(void *unit)
{
	rivet_unit_close(unit);
}

static struct fixture *empty_unit(struct kunit *test, u8 class)
{
	struct fixture *f = rivet_test_alloc(test, sizeof(*f));

	f->port = rivet_test_port(test);
	rivet_unit_init(&f->unit);
	rivet_test_defer(test, close_unit, &f->unit);
	f->request.mad_hdr = (struct ib_mad_hdr){
		.base_version = 1,
		.mgmt_class = class,
		.class_version = 1,
		.method = IB_MGMT_METHOD_GET,
	};
	return f;
}

static struct fixture *one_controller(struct kunit *test)
{
	struct fixture *f = empty_unit(test, IB_MGMT_CLASS_DEVICE_MGMT);
	struct rivet_ioc_profile profile = { .guid = 1, .num_services = SERVICES };
	struct rivet_ioc_service services[SERVICES];
	struct rivet_ioc *ioc;
	int i;

	/* Fill the names with junk after their NUL, which the agent must not send. */
	memset(services, 'x', sizeof(services));
	for (i = 0; i < SERVICES; i++) {
		services[i].name[1] = 0;
		services[i].id = i;
	}
	mutex_lock(&f->unit.lock);
	ioc = rivet_unit_add(&f->unit, &profile, services, NULL);
	mutex_unlock(&f->unit.lock);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, ioc);
	return f;
}

/* Gives the agents a request. Returns the response's status, or PASSED_ON if none took it. */
static int query(struct fixture *f, u16 attr, u32 modifier)
{
	const struct rivet_pma pma = rivet_roce_pma(f->port);

	f->request.mad_hdr.attr_id = cpu_to_be16(attr);
	f->request.mad_hdr.attr_mod = cpu_to_be32(modifier);
	memset(&f->reply, 0xee, sizeof(f->reply));
	if (rivet_agents_respond(&pma, &f->unit, &f->request, &f->reply) ==
	    IB_MAD_RESULT_SUCCESS)
		return PASSED_ON;
	return be16_to_cpu(f->reply.mad_hdr.status);
}

static void *data_of(struct ib_mad *mad)
{
	return (void *)mad + RIVET_AGENT_DATA;
}

static void an_empty_unit_leaves_the_class_to_others(struct kunit *test)
{
	struct fixture *f = empty_unit(test, IB_MGMT_CLASS_DEVICE_MGMT);

	KUNIT_EXPECT_EQ(test, query(f, RIVET_DM_UNIT_INFO, 0), PASSED_ON);
}

static void only_requests_get_a_response(struct kunit *test)
{
	struct fixture *f = one_controller(test);
	int method, status;

	for (method = 0; method <= U8_MAX; method++) {
		status = IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD;
		if (method == 1)
			status = 0;
		else if (method == 2)
			status = IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
		else if (method == 3 || (method >= 5 && method <= 7) || method >= 0x80)
			status = PASSED_ON;

		f->request.mad_hdr.method = method;
		KUNIT_EXPECT_EQ_MSG(test, query(f, RIVET_DM_UNIT_INFO, 0), status, "%#x", method);
	}
}

static void a_range_of_services_must_exist_and_fit(struct kunit *test)
{
	struct fixture *f = one_controller(test);
	const struct rivet_dm_service *entries = data_of(&f->reply);
	u32 first, last, range;
	bool good;

	for (first = 0; first <= U8_MAX; first++) {
		for (last = 0; last <= U8_MAX; last += last < 2 * SERVICES ? 1 : 27) {
			good = first <= last && last < SERVICES && last - first < 4;
			range = 1 << 16 | last << 8 | first;
			KUNIT_ASSERT_EQ(test, query(f, RIVET_DM_SERVICES, range),
					good ? 0 : INVALID);
			if (!good)
				continue;
			KUNIT_EXPECT_EQ(test, be64_to_cpu(entries[last - first].id), last);
			KUNIT_EXPECT_NULL(test, memchr_inv(entries->name + 1, 0, 39));
		}
	}
}

static void a_slot_is_used_empty_or_invalid(struct kunit *test)
{
	struct fixture *f = one_controller(test);

	KUNIT_EXPECT_EQ(test, query(f, RIVET_DM_PROFILE, 0), INVALID);
	KUNIT_EXPECT_EQ(test, query(f, RIVET_DM_PROFILE, 1), 0);
	KUNIT_EXPECT_EQ(test, query(f, RIVET_DM_PROFILE, 2), RIVET_DM_STATUS_NO_IOC);
	KUNIT_EXPECT_EQ(test, query(f, RIVET_DM_PROFILE, 16), RIVET_DM_STATUS_NO_IOC);
	KUNIT_EXPECT_EQ(test, query(f, RIVET_DM_PROFILE, 17), INVALID);
	KUNIT_EXPECT_EQ(test, query(f, RIVET_DM_PROFILE, 0x10001), INVALID);
	KUNIT_EXPECT_EQ(test, query(f, RIVET_DM_SERVICES, 0), INVALID);
	KUNIT_EXPECT_EQ(test, query(f, RIVET_DM_SERVICES, 2 << 16), RIVET_DM_STATUS_NO_IOC);
	KUNIT_EXPECT_EQ(test, query(f, RIVET_DM_SERVICES, 0xffff << 16), INVALID);
}

static void a_refusal_carries_no_data(struct kunit *test)
{
	struct fixture *f = one_controller(test);
	struct rnd_state random;
	u32 modifier;
	int i;

	prandom_seed_state(&random, 1);
	for (i = 0; i < 1000; i++) {
		prandom_bytes_state(&random, f->request.data, sizeof(f->request.data));
		modifier = prandom_u32_state(&random) | BIT(31);
		KUNIT_ASSERT_GT(test, query(f, RIVET_DM_PROFILE + i % 3, modifier), 0);
		KUNIT_ASSERT_NULL(test, memchr_inv(f->reply.data, 0, sizeof(f->reply.data)));
	}
}

static void narrow_counters_stop_and_wide_ones_go_on(struct kunit *test)
{
	struct fixture *f = empty_unit(test, IB_MGMT_CLASS_PERF_MGMT);
	const struct ib_pma_portcounters_ext *wide = data_of(&f->reply);
	const struct ib_pma_portcounters *narrow = data_of(&f->reply);
	struct ib_pma_portcounters *requested = data_of(&f->request);

	f->port->counters.retired.value[RIVET_C_port_xmit_bytes] = (4ULL << 32) + 11;
	f->port->counters.retired.value[RIVET_C_drop_bad_pkey] = 256;

	KUNIT_ASSERT_EQ(test, query(f, be16_to_cpu(IB_PMA_PORT_COUNTERS), 0), 0);
	KUNIT_EXPECT_EQ(test, be32_to_cpu(narrow->port_xmit_data), U32_MAX);
	KUNIT_EXPECT_EQ(test, narrow->port_rcv_constraint_errors, U8_MAX);
	KUNIT_ASSERT_EQ(test, query(f, be16_to_cpu(IB_PMA_PORT_COUNTERS_EXT), 0), 0);
	KUNIT_EXPECT_EQ(test, be64_to_cpu(wide->port_xmit_data), (1ULL << 32) + 2);

	requested->port_select = 2;
	KUNIT_EXPECT_EQ(test, query(f, be16_to_cpu(IB_PMA_PORT_COUNTERS), 0), INVALID);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(an_empty_unit_leaves_the_class_to_others),
	KUNIT_CASE(only_requests_get_a_response),
	KUNIT_CASE(a_range_of_services_must_exist_and_fit),
	KUNIT_CASE(a_slot_is_used_empty_or_invalid),
	KUNIT_CASE(a_refusal_carries_no_data),
	KUNIT_CASE(narrow_counters_stop_and_wide_ones_go_on),
	{}
};

static struct kunit_suite agents_suite = {
	.name = "rivet_agents",
	.test_cases = cases,
};

kunit_test_suite(agents_suite);
