# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause

rivet-dir := drivers/infiniband/sw/rivet

# What every message runs through, side by side for the instruction cache and TLB.
rivet-files := \
	front/doorbell.o qp/requester.o qp/responder.o objects/copy.o objects/region.o \
	objects/cq.o transport/direct.o objects/rq.o transport/fabric/fabric.o

rivet-files += \
	base/counters.o base/engine.o base/poller.o base/ring.o base/shm.o \
	base/trace.o base/why.o \
	objects/av.o objects/backing.o objects/failures.o objects/fault.o objects/gids.o \
	objects/grant.o objects/groups.o objects/indirect.o objects/odp.o objects/rules.o \
	objects/srq.o objects/subnet.o objects/traps.o \
	qp/answers.o qp/grh.o qp/inject.o qp/local.o qp/modify.o qp/opcode.o qp/overtake.o \
	qp/pipeline.o qp/post.o qp/qp.o qp/report.o qp/request.o qp/spoil.o qp/state.o \
	qp/verdict.o qp/window.o \
	transport/choice.o transport/fabric/datagrams.o \
	transport/wire/burst.o transport/wire/congestion.o transport/wire/icrc.o \
	transport/wire/meter.o transport/wire/multicast.o transport/wire/outlet.o \
	transport/wire/packet.o transport/wire/parked.o transport/wire/receive.o \
	transport/wire/replies.o transport/wire/route.o transport/wire/sockets.o transport/wire/wire.o \
	front/context.o front/device.o front/events.o front/hw_stats.o \
	front/main.o front/netdev.o front/parent.o front/restrack.o front/roce_port.o \
	front/stage.o front/verbs_ah.o front/verbs_cq.o front/verbs_dm.o \
	front/verbs_grant.o front/verbs_mr.o front/verbs_qp.o front/verbs_srq.o \
	front/agents/device_mgmt.o front/agents/dispatch.o front/agents/ioc_api.o \
	front/agents/performance.o front/agents/port_info.o front/agents/subnet_mgmt.o \
	front/agents/tables.o front/agents/unit.o \
	front/fabric/adapter.o front/fabric/cable.o front/fabric/fabrics.o front/fabric/switch.o \
	front/netlink/connections.o front/netlink/counters.o front/netlink/devices.o \
	front/netlink/fabrics.o front/netlink/faults.o front/netlink/registry.o \
	front/netlink/units.o

obj-m += rivet.o
rivet-y := $(addprefix $(rivet-dir)/,$(rivet-files))
rivet-$(CONFIG_RIVET_KUNIT_TEST) += \
	$(patsubst $(src)/%.c,%.o,$(wildcard $(src)/kunit/*.c))

obj-$(CONFIG_RIVET_TEST_MODULES) += \
	$(patsubst $(src)/%Kbuild,%,$(wildcard $(src)/tools/testing/kmod/Kbuild))

subdir-ccflags-y += -I$(src)/include -I$(src)/include/uapi
ccflags-y += -I$(src)/$(rivet-dir) -I$(obj)/$(rivet-dir)

# The kernel's own struct rvt_rwq is such an array.
CHECKFLAGS += -Wno-flexible-array-array

include $(src)/$(rivet-dir)/base/probes.mk
