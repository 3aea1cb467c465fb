# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause

obj-$(CONFIG_RDMA_RIVET) += rivet.o

ccflags-y += -I$(src)

rivet-y := main.o
rivet-y += $(addprefix base/,bulk.o counters.o engine.o poller.o ring.o section.o shm.o \
	thread.o trace.o why.o workers.o)
rivet-y += $(addprefix objects/,io_unit.o watch.o watch_records.o)
rivet-y += $(addprefix objects/memory/,backing.o copy.o mw_frmr.o odp.o page_fault.o \
	region.o region_cache.o resolve.o)
rivet-y += $(addprefix objects/port/,av.o failures.o gids.o groups.o journal.o)
rivet-y += $(addprefix objects/queue/,cq.o cq_events.o cq_poll.o cq_resize.o rq.o srq.o)
rivet-y += $(addprefix qp/,capture.o cm.o counters.o endpoint.o events.o history.o \
	modify.o opcode.o packet.o qp.o report.o state.o table.o verdict.o xrc.o)
rivet-y += $(addprefix qp/rc/,immediate.o parked.o pipeline.o replay.o replies.o \
	requests.o responses.o retransmit.o retry.o send.o window.o)
rivet-y += $(addprefix qp/requester/,between_hosts.o completion.o flush.o local.o \
	observed.o post.o request.o requester.o run.o unanswered.o)
rivet-y += $(addprefix qp/responder/,captured.o datagram.o grh.o receives.o refusals.o \
	responder.o)
rivet-y += $(addprefix transport/,choice.o direct.o)
rivet-y += $(addprefix transport/wire/,backlog.o buffers.o burst.o byte_limit.o capture.o \
	congestion.o icrc.o multicast.o read_pace.o receive.o responses.o route.o sockets.o \
	txq.o unpack.o wire.o)
rivet-y += $(addprefix verbs/,advise.o ah.o attributes.o capabilities.o context.o cq.o \
	diagnostics.o dm.o domains.o doorbell.o limits.o model.o mr.o mw_frmr.o qp.o srq.o stage.o)
rivet-y += $(addprefix manage/,device.o hw_stats.o parent.o restrack.o)
rivet-y += $(addprefix manage/agents/,device_mgmt.o dispatch.o ioc_api.o performance.o)
rivet-y += $(addprefix manage/netlink/,connections.o counters.o devices.o hosts.o models.o \
	registry.o units.o watches.o)
rivet-y += $(addprefix manage/roce/,netdev.o port.o)

rivet-$(CONFIG_NETFILTER) += transport/wire/gso.o
rivet-$(CONFIG_NETFILTER_EGRESS) += transport/wire/priority.o

rivet-$(CONFIG_RDMA_RIVET_FAULT) += $(addprefix fault/,corrupt.o hooks.o rules.o)
rivet-$(CONFIG_RDMA_RIVET_FAULT) += $(addprefix qp/requester/,gate.o gated.o late.o \
	read_depth.o reorder.o)
rivet-$(CONFIG_RDMA_RIVET_FAULT) += $(addprefix qp/responder/,held_bytes.o relaxed.o)
rivet-$(CONFIG_RDMA_RIVET_FAULT) += manage/events.o
rivet-$(CONFIG_RDMA_RIVET_FAULT) += manage/netlink/faults.o

rivet-$(CONFIG_RDMA_RIVET_FABRIC) += $(addprefix fabric/,adapter.o cable.o datagrams.o \
	deliver.o fabrics.o firmware.o hops.o multicast.o netlink.o netlink_nodes.o pma.o \
	receive.o sma.o sma_port_info.o sma_tables.o subnet.o topology.o traps.o)
