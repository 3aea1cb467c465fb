// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Whatever a fabric's agents are sent, they leave only values that the data path can use. */
#include "fabric/cable.h"
#include "fabric/deliver.h"
#include "fabric/fabrics.h"
#include "fabric/sma.h"
#include "fuzz.h"
#include "manage/agents/agents.h"

#define ADAPTERS 2

static struct rivet_subnet *subnet;
static struct rivet_node nodes[ADAPTERS];
static struct rivet_port ports[ADAPTERS];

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
	smp->initial_path[2] %= ADAPTERS + 1;
}

unsigned int __kfifo_out(struct __kfifo *fifo, void *to, unsigned int count)
{
	struct rivet_switch_mad *packet = to;

	if (left < MAD_SIZE)
		return 0;
	*packet = (struct rivet_switch_mad){
		.sw_port = input[0] % (ADAPTERS + 1),
		.src_qpn = input[0] >> 7,
	};
	memcpy(&packet->mad, input + 1, MAD_START);
	if (!(input[0] & BIT(6)))
		make_plausible(&packet->smp, !packet->src_qpn);
	input += MAD_SIZE;
	left -= MAD_SIZE;
	return 1;
}

/* A directed request goes on to the adapter's agent. */
void rivet_fabric_post(struct rivet_node *from, const struct rivet_switch_mad *packet)
{
	const struct rivet_smp_origin origin = { .port = RIVET_PORT_NUM };
	struct ib_smp reply;

	if (packet->av.dlid != RIVET_PERMISSIVE_LID)
		return;
	require(packet->sw_port >= 1 && packet->sw_port <= ADAPTERS);
	require(packet->smp.hop_ptr <= packet->smp.hop_cnt);
	if (rivet_sma_respond(&nodes[packet->sw_port - 1], &origin, &packet->smp, &reply) ==
	    RIVET_RESPONDED)
		require(reply.tid == packet->smp.tid && (reply.method & IB_MGMT_METHOD_RESP));
}

static void check_end(const struct rivet_link_end *end)
{
	require(end->state >= IB_PORT_DOWN && end->state <= IB_PORT_ACTIVE);
	require(end->mtu >= IB_MTU_256 && end->mtu <= IB_MTU_4096);
	require(end->data_vls && end->data_vls <= RIVET_DATA_VLS);
	require(!end->disabled || end->state == IB_PORT_DOWN);
}

static void check_link(const struct rivet_node *node)
{
	const struct rivet_link_end *other = &subnet->sw_ports[node->sw_port].end;

	check_end(&node->end);
	check_end(other);
	require((node->end.state == IB_PORT_DOWN) == (other->state == IB_PORT_DOWN));
	require(node->lid < RIVET_FIRST_MULTICAST_LID && node->sm_lid < RIVET_FIRST_MULTICAST_LID);
}

static void plug_in(struct rivet_node *node, u8 sw_port)
{
	*node = (struct rivet_node){
		.subnet = subnet,
		.port = &ports[sw_port - 1],
		.sw_port = sw_port,
	};
	node->port->node = node;
	rivet_node_init(node, cpu_to_be64(sw_port));
	RCU_INIT_POINTER(subnet->sw_ports[sw_port].node, node);
	rivet_cable_train(node);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	int i;

	subnet = subnet ?: calloc(1, sizeof(*subnet));
	memset(&subnet->own, 0, sizeof(subnet->own));
	rivet_subnet_init(subnet, 0);
	for (i = 0; i < ADAPTERS; i++)
		plug_in(&nodes[i], i + 1);

	input = data;
	left = size;
	rivet_switch_work(&subnet->work.work);

	require(!locks_held && subnet->top_lid < RIVET_FIRST_MULTICAST_LID);
	check_link(&subnet->own);
	for (i = 0; i < ADAPTERS; i++)
		check_link(&nodes[i]);
	return 0;
}
