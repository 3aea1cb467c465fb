// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Whatever a fabric's agents are sent, they leave only values that the data path can use. */
#include "fabric/cable.h"
#include "fabric/deliver.h"
#include "fabric/fabrics.h"
#include "fabric/sma.h"
#include "fuzz.h"
#include "manage/agents/agents.h"

/* Two switches in a row. The first has a device, and the second an adapter without one. */
#define SWITCHES	2
#define NODES		(2 * SWITCHES)
#define PORTS		3

static struct rivet_subnet *subnet;
static struct rivet_node nodes[NODES];
static struct rivet_port port;

/* The input that the inbox still holds. */
static const u8 *input;
static size_t left;

/* A byte for the port, the QP and the care, and a MAD up to the fourth hop of its route. */
#define MAD_START	offsetof(struct ib_smp, initial_path[5])
#define MAD_SIZE	(1 + MAD_START)

/* Chance alone would hardly ever get a request as far as an attribute. */
static void make_plausible(struct ib_smp *smp, bool to_qp0)
{
	smp->base_version = IB_MGMT_BASE_VERSION;
	smp->mgmt_class = to_qp0 ? IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE : IB_MGMT_CLASS_PERF_MGMT;
	smp->class_version = RIVET_AGENT_VERSION;
	smp->method = smp->method % 2 ? IB_MGMT_METHOD_GET : IB_MGMT_METHOD_SET;
	smp->status = 0;
	smp->hop_ptr = 1;
	smp->hop_cnt = 1 + smp->hop_cnt % 2;
	smp->attr_id = cpu_to_be16(0x10 + be16_to_cpu(smp->attr_id) % 0x10);
	smp->attr_mod &= cpu_to_be32(0x00030003);
	smp->dr_dlid = IB_LID_PERMISSIVE;
	smp->initial_path[2] %= PORTS + 1;
}

unsigned int __kfifo_out(struct __kfifo *fifo, void *to, unsigned int count)
{
	struct rivet_firmware_mad *packet = to;
	struct rivet_node *node;

	if (left < MAD_SIZE)
		return 0;
	node = &nodes[input[0] % NODES];
	*packet = (struct rivet_firmware_mad){
		.at = rivet_node_port(node, input[0] / NODES % 4) ?: &node->end,
		.src_qpn = input[0] >> 7,
	};
	memcpy(&packet->mad, input + 1, MAD_START);
	if (!(input[0] & BIT(6)))
		make_plausible(&packet->smp, !packet->src_qpn);
	input += MAD_SIZE;
	left -= MAD_SIZE;
	return 1;
}

/* A directed request goes on to the agent at the other end of the cable. */
void rivet_fabric_post(struct rivet_node *from, struct rivet_link_end *out,
		       const struct rivet_firmware_mad *packet)
{
	struct rivet_smp_origin origin = {};
	struct ib_smp reply;

	if (packet->av.dlid != RIVET_PERMISSIVE_LID)
		return;
	require(out->node == from && out->peer);
	require(packet->smp.hop_ptr <= packet->smp.hop_cnt);
	origin.port = out->peer->number;
	if (rivet_sma_respond(out->peer->node, &origin, &packet->smp, &reply) == RIVET_RESPONDED)
		require(reply.tid == packet->smp.tid && (reply.method & IB_MGMT_METHOD_RESP));
}

static void check_end(const struct rivet_link_end *end)
{
	require(end->state >= IB_PORT_DOWN && end->state <= IB_PORT_ACTIVE);
	require(end->mtu >= IB_MTU_256 && end->mtu <= IB_MTU_4096);
	require(end->data_vls && end->data_vls <= RIVET_DATA_VLS);
	require(!end->disabled || end->state == IB_PORT_DOWN);
	require((end->state == IB_PORT_DOWN) == (!end->peer || end->peer->state == IB_PORT_DOWN));
}

static void check_node(const struct rivet_node *node)
{
	int number;

	check_end(&node->end);
	require(node->lid < RIVET_FIRST_MULTICAST_LID && node->sm_lid < RIVET_FIRST_MULTICAST_LID);
	for (number = 0; node->sw && number <= PORTS; number++)
		check_end(&node->sw->ports[number]);
	require(!node->sw || node->sw->top_lid < RIVET_FIRST_MULTICAST_LID);
}

static void join(struct rivet_link_end *a, struct rivet_link_end *b)
{
	a->peer = b;
	b->peer = a;
	rivet_cable_train(a);
}

/* The tables are allocated one by one, at their exact sizes, so that any overrun shows. */
static struct rivet_switch *new_switch(void)
{
	struct rivet_switch *sw = calloc(1, struct_size(sw, ports, PORTS + 1));
	int number;

	sw->last_port = PORTS;
	sw->unicast = calloc(RIVET_FIRST_MULTICAST_LID, 1);
	sw->multicast = calloc(RIVET_MULTICAST_LIDS * rivet_switch_masks(sw), sizeof(u16));
	for (number = 0; number <= PORTS; number++)
		sw->ports[number].sl_to_vl = calloc(PORTS + 1, sizeof(u64));
	return sw;
}

static void reset_end(struct rivet_link_end *end, struct rivet_node *node, u8 number)
{
	end->node = node;
	end->number = number;
	end->mtu_cap = IB_MTU_4096;
	end->peer = NULL;
	rivet_end_reset(end);
}

static void reset_node(struct rivet_node *node, u32 index)
{
	int number;

	node->subnet = subnet;
	node->index = index;
	node->spec.guid = cpu_to_be64(index + 1);
	node->end.sl_to_vl = &node->sl_to_vl;
	reset_end(&node->end, node, index >= SWITCHES);
	rivet_node_reset(node);
	subnet->nodes[index] = node;
	if (index >= SWITCHES)
		return;

	node->sw = node->sw ?: new_switch();
	for (number = 0; number <= PORTS; number++) {
		node->sw->ports[number].sw = node->sw;
		reset_end(&node->sw->ports[number], node, number);
	}
	join(&node->end, &node->sw->ports[0]);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	int i;

	subnet = subnet ?: calloc(1, sizeof(*subnet));
	subnet->count = NODES;
	nodes[SWITCHES].port = &port;
	for (i = 0; i < NODES; i++)
		reset_node(&nodes[i], i);
	for (i = 0; i < SWITCHES; i++)
		join(&nodes[i].sw->ports[1], &nodes[SWITCHES + i].end);
	join(&nodes[0].sw->ports[2], &nodes[1].sw->ports[2]);

	input = data;
	left = size;
	rivet_firmware_work(&subnet->work.work);

	require(!locks_held);
	for (i = 0; i < NODES; i++)
		check_node(&nodes[i]);
	return 0;
}
