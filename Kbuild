# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause

rivet-dir := drivers/infiniband/sw/rivet

# What every message runs through, side by side for the instruction cache and TLB.
rivet-files := \
	front/verbs/doorbell.o qp/requester/requester.o qp/responder/responder.o \
	qp/responder/receives.o objects/memory/copy.o objects/memory/resolve.o \
	objects/queue/cq.o transport/direct.o objects/queue/rq.o transport/fabric/fabric.o

rivet-files += $(addprefix base/,bulk.o compat_thread.o counters.o engine.o poller.o ring.o \
	section.o shm.o thread.o trace.o why.o workers.o)
rivet-files += $(addprefix objects/memory/,backing.o grant.o odp.o page_fault.o region.o \
	region_cache.o)
rivet-files += $(addprefix objects/port/,av.o failures.o gids.o groups.o rules.o subnet.o \
	traps.o)
rivet-files += $(addprefix objects/queue/,cq_events.o cq_poll.o cq_resize.o srq.o)
rivet-files += $(addprefix qp/,events.o modify.o opcode.o qp.o report.o \
	state.o table.o verdict.o)
rivet-files += $(addprefix qp/inject/,depth.o inject.o late.o overtake.o relaxed.o spoil.o \
	unlanded.o)
rivet-files += $(addprefix qp/requester/,answers.o local.o pipeline.o post.o request.o \
	window.o)
rivet-files += $(addprefix qp/responder/,datagram.o grh.o refusals.o)
rivet-files += transport/choice.o transport/fabric/datagrams.o
rivet-files += $(addprefix transport/wire/,burst.o congestion.o icrc.o meter.o multicast.o \
	outlet.o packet.o parked.o receive.o replies.o route.o sockets.o wire.o)
rivet-files += $(addprefix front/,attributes.o device.o events.o hw_stats.o main.o model.o \
	parent.o restrack.o)
rivet-files += $(addprefix front/agents/,device_mgmt.o dispatch.o ioc_api.o performance.o \
	port_info.o process.o subnet_mgmt.o tables.o unit.o)
rivet-files += $(addprefix front/fabric/,adapter.o cable.o fabrics.o switch.o)
rivet-files += $(addprefix front/netlink/,connections.o counters.o devices.o fabrics.o \
	faults.o models.o registry.o units.o)
rivet-files += $(addprefix front/roce/,netdev.o port.o)
rivet-files += $(addprefix front/verbs/,advise.o ah.o context.o cq.o dm.o domains.o grant.o \
	limits.o mr.o qp.o srq.o stage.o)

obj-m += rivet.o
rivet-y := $(addprefix $(rivet-dir)/,$(rivet-files))
rivet-$(CONFIG_NETFILTER_EGRESS) += $(rivet-dir)/transport/wire/priority.o
rivet-$(CONFIG_RIVET_KUNIT_TEST) += \
	$(patsubst $(src)/%.c,%.o,$(wildcard $(src)/kunit/*.c))

obj-$(CONFIG_RIVET_TEST_MODULES) += \
	$(patsubst $(src)/%Kbuild,%,$(wildcard $(src)/tools/testing/kmod/Kbuild))

subdir-ccflags-y += -I$(src)/include -I$(src)/include/uapi
ccflags-y += -I$(src)/$(rivet-dir) -I$(obj)/$(rivet-dir)

# The kernel's own struct rvt_rwq is such an array.
CHECKFLAGS += -Wno-flexible-array-array

include $(src)/$(rivet-dir)/base/probes.mk
