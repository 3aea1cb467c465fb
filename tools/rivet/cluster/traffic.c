// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Makes the packets of an Ethernet cluster obey its partitions and link settings, with tc. */
#include <arpa/inet.h>
#include <errno.h>
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cluster/cluster.h"
#include "rtnl.h"

#define NETEM_HANDLE	TC_H_MAKE(1 << 16, 0)
#define CLSACT_HANDLE	TC_H_MAKE(TC_H_CLSACT, 0)

/* Packets that may be on a link at once. netem's default would limit a long one. */
#define NETEM_LIMIT	10000

#define DEVICE_BITS	3

_Static_assert(MAX_HOST_DEVICES == 1 << DEVICE_BITS, "ports must be numbered in bit fields");
_Static_assert(FIRST_PORT_INDEX % (RIVET_MAX_HOSTS * MAX_HOST_DEVICES) == 0, "and start at 0");

static struct nlmsghdr *tc_request(uint16_t type, unsigned int ifindex, uint32_t parent,
				   uint32_t handle, const char *kind)
{
	uint16_t flags = type == RTM_DELQDISC ? 0 : NLM_F_CREATE | NLM_F_REPLACE;
	struct nlmsghdr *request = netlink_request(type, NLM_F_ACK | flags);
	struct tcmsg *message = mnl_nlmsg_put_extra_header(request, sizeof(*message));

	message->tcm_ifindex = ifindex;
	message->tcm_parent = parent;
	message->tcm_handle = handle;
	if (type == RTM_NEWTFILTER)
		message->tcm_info = TC_H_MAKE(1 << 16, htons(ETH_P_ALL));
	mnl_attr_put_strz(request, TCA_KIND, kind);
	return request;
}

/* The kernel refuses with one of these errnos if there is no such qdisc. */
static void delete_qdisc(unsigned int ifindex, uint32_t parent, uint32_t handle, const char *kind)
{
	struct nlmsghdr *request = tc_request(RTM_DELQDISC, ifindex, parent, handle, kind);
	struct refusal refusal;

	if (!netlink_exchange(NETLINK_ROUTE, request, NULL, NULL, &refusal) &&
	    refusal.error != ENOENT && refusal.error != EINVAL)
		fail("cannot delete the %s qdisc: %s", kind, refusal.reason);
}

/*
 * Loads a program that drops a packet if it has entered the bridge from a host in @cut_from. It
 * goes by the port, since a host can send from any address.
 */
static int load_filter(uint64_t cut_from)
{
	const struct bpf_insn program[] = {
		/* r2 = the sender's number, less one */
		{ BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1,
		  offsetof(struct __sk_buff, ingress_ifindex) },
		{ BPF_ALU64 | BPF_RSH | BPF_K, BPF_REG_2, .imm = DEVICE_BITS },
		{ BPF_ALU64 | BPF_AND | BPF_K, BPF_REG_2, .imm = RIVET_MAX_HOSTS - 1 },
		/* return (cut_from >> r2 & 1) * TC_ACT_SHOT */
		{ BPF_LD | BPF_IMM | BPF_DW, BPF_REG_0, .imm = (uint32_t)cut_from },
		{ .imm = cut_from >> 32 },
		{ BPF_ALU64 | BPF_RSH | BPF_X, BPF_REG_0, BPF_REG_2 },
		{ BPF_ALU64 | BPF_AND | BPF_K, BPF_REG_0, .imm = 1 },
		{ BPF_ALU64 | BPF_MUL | BPF_K, BPF_REG_0, .imm = TC_ACT_SHOT },
		{ BPF_JMP | BPF_EXIT },
	};
	static union bpf_attr attr;
	int loaded;

	attr.prog_type = BPF_PROG_TYPE_SCHED_CLS;
	attr.insn_cnt = ARRAY_SIZE(program);
	attr.insns = (uintptr_t)program;
	attr.license = (uintptr_t)"Dual BSD/GPL";
	loaded = syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));
	if (loaded < 0)
		fail("cannot load the BPF filter that a partition needs: %m");
	return loaded;
}

/* Makes a port of the bridge drop what would leave through it from the hosts in @cut_from. */
void filter_port(unsigned int ifindex, uint64_t cut_from)
{
	struct nlmsghdr *request;
	struct nlattr *options;
	int program;

	if (!cut_from) {
		delete_qdisc(ifindex, TC_H_CLSACT, CLSACT_HANDLE, "clsact");
		return;
	}
	program = load_filter(cut_from);
	rtnl_must(tc_request(RTM_NEWQDISC, ifindex, TC_H_CLSACT, CLSACT_HANDLE, "clsact"),
		  "add a clsact qdisc");

	request = tc_request(RTM_NEWTFILTER, ifindex, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS), 1,
			     "bpf");
	options = mnl_attr_nest_start(request, TCA_OPTIONS);
	mnl_attr_put_u32(request, TCA_BPF_FD, program);
	mnl_attr_put_u32(request, TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT);
	mnl_attr_nest_end(request, options);
	rtnl_must(request, "add a bpf filter");
	close(program);
}

/* Gives what leaves through a netdev the delay, the loss and the rate of @link. */
void shape_netdev(unsigned int ifindex, const struct link_settings *link)
{
	uint64_t bytes_per_second = link->rate / 8;
	const struct tc_netem_rate rate = {
		.rate = bytes_per_second < UINT32_MAX ? bytes_per_second : UINT32_MAX,
	};
	struct tc_netem_qopt *basics;
	struct nlmsghdr *request;
	struct nlattr *options;

	if (!link->delay_ns && !link->loss && !link->rate) {
		delete_qdisc(ifindex, TC_H_ROOT, NETEM_HANDLE, "netem");
		return;
	}
	request = tc_request(RTM_NEWQDISC, ifindex, TC_H_ROOT, NETEM_HANDLE, "netem");
	options = mnl_attr_nest_start(request, TCA_OPTIONS);
	basics = mnl_nlmsg_put_extra_header(request, sizeof(*basics));
	basics->limit = NETEM_LIMIT;
	basics->loss = link->loss * UINT32_MAX / RIVET_FAULT_CERTAIN;
	mnl_attr_put_u64(request, TCA_NETEM_LATENCY64, link->delay_ns);
	mnl_attr_put(request, TCA_NETEM_RATE, sizeof(rate), &rate);
	mnl_attr_put_u64(request, TCA_NETEM_RATE64, bytes_per_second);
	mnl_attr_nest_end(request, options);
	rtnl_must(request, "add a netem qdisc");
}
