/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause) */
/*
 * rivet's generic netlink family. The family is divided into clients, such as connections
 * or counters, and each client has its own operations and attributes.
 *
 * A request names a client and one of its operations. RIVET_NL_CMD_DUMP needs NLM_F_DUMP,
 * and answers with a message for each record. Of the dumps, only that of the fault rules
 * needs CAP_NET_ADMIN. RIVET_NL_CMD_CHANGE needs a device, and CAP_NET_ADMIN in the
 * initial user namespace. RIVET_NL_CMD_OPEN gives the sender a new descriptor, whose number is
 * the ack's cookie, as a u64. It needs CAP_NET_ADMIN only if it names a device.
 *
 * In every nest, type 0 is padding. Skip attributes that you do not know. Read dumps into
 * a buffer of 32 KiB.
 *
 * An attribute marked "list", "incident", "model" or "host" below is a nest of enum
 * rivet_nl_list_attr, rivet_incident_attr, rivet_model_attr or rivet_host_attr, respectively.
 */
#ifndef RIVET_NETLINK_USER_H
#define RIVET_NETLINK_USER_H

#define RIVET_NL_FAMILY		"rivet"
#define RIVET_NL_VERSION	1

enum rivet_nl_cmd {
	RIVET_NL_CMD_DUMP = 1,
	RIVET_NL_CMD_CHANGE,
	RIVET_NL_CMD_OPEN,
};

/* The top-level attributes, both of a request and of each record of a dump. */
enum rivet_nl_attr {
	RIVET_NL_A_PAD,
	RIVET_NL_A_CLIENT,		/* u32 */
	RIVET_NL_A_OP,			/* u32 */
	RIVET_NL_A_DEVICE,		/* string; a dump without it covers all devices */
	RIVET_NL_A_DATA,		/* nest of the client's own attributes */
};

enum rivet_nl_client {
	RIVET_NL_CONNECTIONS = 1,
	RIVET_NL_COUNTERS,
	RIVET_NL_UNITS,
	RIVET_NL_DEVICES,
	RIVET_NL_FAULTS,
	RIVET_NL_FABRICS,
	RIVET_NL_WATCHES,

	/* The numbers from here to below RIVET_NL_CLIENT_LIMIT are for other modules. */
	RIVET_NL_FIRST_FOREIGN_CLIENT = 32,
	RIVET_NL_CLIENT_LIMIT = 64,
};

/* A list is a nest of entries, each of which is a nest. */
enum rivet_nl_list_attr {
	RIVET_LIST_A_ENTRY = 1,
};

/* An entry of a list of counters, of services or of limits. */
enum rivet_nl_entry_attr {
	RIVET_ENTRY_A_NAME = 1,		/* string */
	RIVET_ENTRY_A_VALUE,		/* u64 */
};

/* The connections client */

enum rivet_conn_op {
	RIVET_CONN_OP_LIST,		/* dump: a record for each QP */
	RIVET_CONN_OP_FAILURES,		/* dump: recent failures, oldest first */
	RIVET_CONN_OP_JOURNAL,		/* dump: other recent findings, oldest first */
};

enum rivet_conn_attr {
	RIVET_CONN_A_QPN = 1,		/* u32 */
	RIVET_CONN_A_TYPE,		/* u32: as RDMA_NLDEV_ATTR_RES_TYPE */
	RIVET_CONN_A_PORT,		/* u32 */
	RIVET_CONN_A_PID,		/* u32; absent for a kernel consumer */
	RIVET_CONN_A_OWNER,		/* string: the program or module */
	RIVET_CONN_A_IFINDEX,		/* u32; absent if the netdev is in another namespace */
	RIVET_CONN_A_IFNAME,		/* string; absent if the netdev is in another namespace */
	RIVET_CONN_A_SRC_GID,		/* 16 bytes; absent unless the QP is connected */
	RIVET_CONN_A_DST_GID,		/* 16 bytes; absent unless the QP is connected */
	RIVET_CONN_A_PEER_QPN,		/* u32; absent unless the QP is connected */
	RIVET_CONN_A_FAILURE,		/* incident: why the QP is in SQE or ERR */

	/* Only RIVET_CONN_OP_LIST has the attributes of this group. */
	RIVET_CONN_A_STATE,		/* u32: enum ibv_qp_state */
	RIVET_CONN_A_TRANSPORT,		/* string */
	RIVET_CONN_A_SQ_FILL,		/* u32: requests in the send queue */
	RIVET_CONN_A_RQ_FILL,		/* u32; absent with an SRQ */
	RIVET_CONN_A_COUNTERS,		/* list */
	RIVET_CONN_A_WAITING_FOR,	/* string: receive, answer, page, fault or rts */
	RIVET_CONN_A_ENDLESS,		/* flag: no timeout or retry limit will end the wait */
	RIVET_CONN_A_REFUSAL,		/* incident: why the QP waits, or its last lost message */

	/* All operations have this attribute. */
	RIVET_CONN_A_DST_LID,		/* u32; only for a connected QP on InfiniBand */

	/*
	 * A finding, in the journal or from a watch, has those of the following that apply to
	 * it. It may lack a QP. A stall also has _WAITING_FOR, _ENDLESS and _REFUSAL.
	 */
	RIVET_CONN_A_FINDING,		/* u32: enum rivet_finding_kind */
	RIVET_CONN_A_AGE_NS,		/* u64: since it last happened */
	RIVET_CONN_A_TIMES,		/* u32: how often it happened, or the REQ was sent */
	RIVET_CONN_A_CALL,		/* string */
	RIVET_CONN_A_ERRNO,		/* u32 */
	RIVET_CONN_A_TEXT,		/* string: the provider's explanation, which is untrusted */
	RIVET_CONN_A_RULE,		/* u32: the fault rule that caused it */
	RIVET_CONN_A_CM_PORT,		/* u32: the rdma_cm port of the listener */
	RIVET_CONN_A_REJECT_REASON,	/* u32: from the REJ message */
	RIVET_CONN_A_WAITED_NS,		/* u64: how long a connection had no answer */

	/* Only a watch gets these. */
	RIVET_CONN_A_WR_ID,		/* u64 */
	RIVET_CONN_A_SITE,		/* u32: where the request was posted */
	RIVET_CONN_A_QP_SITE,		/* u32: where the QP was created */

	/* Every finding has this attribute. */
	RIVET_CONN_A_TIME_NS,		/* u64: when it last happened, by CLOCK_REALTIME */
};

enum rivet_finding_kind {
	RIVET_FINDING_REFUSED = 1,	/* a verb */
	RIVET_FINDING_INJECTED,		/* a hit of a fail or a corrupt rule */
	RIVET_FINDING_UNCONNECTED,	/* a REQ was rejected, or has no answer */
	RIVET_FINDING_STALLED,

	/* Only a watch gets these. */
	RIVET_FINDING_FAILED,
	RIVET_FINDING_LOSING,
	RIVET_FINDING_CONNECTED,
};

/* An incident records why a request failed, has to wait, or was dropped. */
enum rivet_incident_attr {
	RIVET_INCIDENT_A_AGE_NS = 1,	/* u64 */
	RIVET_INCIDENT_A_REASON,	/* string */
	RIVET_INCIDENT_A_DETAIL,	/* u32; its meaning and presence depend on the reason */
	RIVET_INCIDENT_A_PLACE,		/* string: request, target or receive */
	RIVET_INCIDENT_A_INCOMING,	/* flag: the request was the peer's */
	RIVET_INCIDENT_A_OPERATION,	/* string */
	RIVET_INCIDENT_A_LENGTH,	/* u32; absent if 0 or not known */
	RIVET_INCIDENT_A_PSN,		/* u32 */
	RIVET_INCIDENT_A_STATUS,	/* u32: enum ibv_wc_status */
	RIVET_INCIDENT_A_SERIAL,	/* u32: identifies a failure across the two dumps */
	RIVET_INCIDENT_A_SWITCH_LID,	/* u32: of the switch that dropped it, if that has one */
	RIVET_INCIDENT_A_TIME_NS,	/* u64: when it happened, by CLOCK_REALTIME */
};

/* The counters client */

enum rivet_counters_op {
	RIVET_COUNTERS_OP_LIST,		/* dump: a record for each port */
};

enum rivet_counters_attr {
	RIVET_COUNTERS_A_PORT = 1,	/* u32 */
	RIVET_COUNTERS_A_VALUES,	/* list; has optional counters only while they are on */
};

/* The I/O units client */

enum rivet_unit_op {
	RIVET_UNIT_OP_LIST,		/* dump: a record for each unit */
	RIVET_UNIT_OP_CONTROLLERS,	/* dump: a record for each controller */
	RIVET_UNIT_OP_ADD,		/* change: fields left out are zero */
	RIVET_UNIT_OP_UPDATE,		/* change: fields left out keep their values */
	RIVET_UNIT_OP_DELETE,		/* change: takes only the GUID */
};

enum rivet_unit_attr {
	RIVET_UNIT_A_CHANGE_ID = 1,	/* u32 */
	RIVET_UNIT_A_SLOTS,		/* u32 */
	RIVET_UNIT_A_CONTROLLERS,	/* u32 */
};

enum rivet_ioc_attr {
	RIVET_IOC_A_GUID = 1,		/* u64 */
	RIVET_IOC_A_SLOT,		/* u32, from 1; only in dumps */
	RIVET_IOC_A_KERNEL,		/* flag: a kernel module registered it; only in dumps */
	RIVET_IOC_A_ID,			/* string of up to 63 bytes */
	RIVET_IOC_A_SERVICES,		/* list of up to 255; names of up to 39 bytes */

	/* The other fields of IOControllerProfile. Each is a u32, with its width in bits. */
	RIVET_IOC_A_VENDOR_ID,		/* 24 */
	RIVET_IOC_A_DEVICE_ID,		/* 32 */
	RIVET_IOC_A_DEVICE_VERSION,	/* 16 */
	RIVET_IOC_A_SUBSYS_VENDOR_ID,	/* 24 */
	RIVET_IOC_A_SUBSYS_DEVICE_ID,	/* 32 */
	RIVET_IOC_A_IO_CLASS,		/* 16 */
	RIVET_IOC_A_IO_SUBCLASS,	/* 16 */
	RIVET_IOC_A_PROTOCOL,		/* 16 */
	RIVET_IOC_A_PROTOCOL_VERSION,	/* 16 */
	RIVET_IOC_A_SEND_QUEUE_DEPTH,	/* 16 */
	RIVET_IOC_A_RDMA_READ_DEPTH,	/* 8 */
	RIVET_IOC_A_SEND_SIZE,		/* 32 */
	RIVET_IOC_A_RDMA_SIZE,		/* 32 */
	RIVET_IOC_A_OP_CAP_MASK,	/* 8 */
};

/* The devices client */

#define RIVET_MAX_ACK_DELAY	31
#define RIVET_MAX_MODEL_NAME	63
#define RIVET_OWN_MODEL		"rivet"

enum rivet_device_op {
	RIVET_DEVICE_OP_LIST,		/* dump: a record for each device */
	RIVET_DEVICE_OP_SET,		/* change: takes the settings */
	RIVET_DEVICE_OP_ADD,		/* change: takes the netdev, a model and a host */
};

/*
 * When a new connection or a datagram to a peer in the same kernel takes the direct path,
 * which copies from memory to memory and sends no packets.
 */
enum rivet_direct_mode {
	RIVET_DIRECT_ON,		/* within a network namespace */
	RIVET_DIRECT_OFF,
	RIVET_DIRECT_CROSS_NETNS,	/* across namespaces too, if both devices have this mode */
};

enum rivet_device_attr {
	RIVET_DEVICE_A_DIRECT = 1,	/* u32: enum rivet_direct_mode; a setting */
	RIVET_DEVICE_A_STATE,		/* u32: enum ibv_port_state */
	RIVET_DEVICE_A_MTU,		/* u32: the port's, in bytes */
	RIVET_DEVICE_A_IFNAME,		/* string; absent without a GID in the reader's namespace */
	RIVET_DEVICE_A_FAULTS,		/* u32: how many fault rules the device has */
	RIVET_DEVICE_A_UNPLUGGED,	/* flag: RIVET_EVENT_PORT_DOWN is in force */
	RIVET_DEVICE_A_ACK_DELAY,	/* u32: the local_ca_ack_delay; a setting */
	RIVET_DEVICE_A_MODEL,		/* model; a setting, for a device that is not in use */
	RIVET_DEVICE_A_ADDED,		/* flag: RIVET_DEVICE_OP_ADD made it, not `rdma link add` */
	RIVET_DEVICE_A_HOST,		/* host; absent unless the device is in a cluster */
};

/*
 * A cluster is a set of devices that stand for the adapters of separate hosts. The namespace
 * in which such a device is made is its host's, and it shows no other device.
 */

#define RIVET_MAX_HOSTS		64
#define RIVET_MAX_LINK_DELAY_NS	1000000000

enum rivet_host_attr {
	/* These are given when the device is made. */
	RIVET_HOST_A_CLUSTER = 1,	/* u64, not 0: the same for all devices of a cluster */
	RIVET_HOST_A_NUMBER,		/* u32, from 1; absent if the device is no host's */

	/*
	 * These settings of its link apply to traffic with other hosts that takes the direct path
	 * or a fabric. A change replaces all of them, and one that is absent is off.
	 */
	RIVET_HOST_A_CUT_FROM,		/* u64: bit N - 1 is set if nothing from host N arrives */
	RIVET_HOST_A_DELAY_NS,		/* u64: in each direction */
	RIVET_HOST_A_LOSS,		/* u32, up to RIVET_FAULT_CERTAIN: in each direction */
	RIVET_HOST_A_RATE,		/* u64: bits of payload a second, in each direction */
};

/* A model gives a device another adapter's limits. rivet-limits.h has their names. */
enum rivet_model_attr {
	RIVET_MODEL_A_NAME = 1,		/* string */
	RIVET_MODEL_A_CHANGED,		/* flag: some limits differ from the named model's */
	RIVET_MODEL_A_LIMITS,		/* list; a limit that is left out is rivet's own */
};

/* The faults client */

#define RIVET_MAX_FAULT_RULES	64
#define RIVET_FAULT_CERTAIN	1000000000	/* a probability of 1 */

enum rivet_fault_op {
	RIVET_FAULT_OP_LIST,		/* dump: a record for each rule */
	RIVET_FAULT_OP_ADD,		/* change: the ack's cookie is the id, as a u64 */
	RIVET_FAULT_OP_DELETE,		/* change: takes only the id */
	RIVET_FAULT_OP_CLEAR,		/* change */
	RIVET_FAULT_OP_EVENT,		/* change: takes enum rivet_event_attr */
};

enum rivet_fault_action {
	RIVET_FAULT_FAIL = 1,
	RIVET_FAULT_ERROR,
	RIVET_FAULT_DROP,
	RIVET_FAULT_DELAY,
	RIVET_FAULT_RNR,
	RIVET_FAULT_CORRUPT,
	RIVET_FAULT_RATE,
	RIVET_FAULT_STRICT,
};

enum rivet_fault_attr {
	RIVET_FAULT_A_ID = 1,		/* u32 */
	RIVET_FAULT_A_ACTION,		/* u32: enum rivet_fault_action */
	RIVET_FAULT_A_VERB,		/* string; for FAIL */
	RIVET_FAULT_A_ERRNO,		/* u32; for FAIL, by default ENOMEM */
	RIVET_FAULT_A_STATUS,		/* u32: enum ibv_wc_status; for ERROR */
	RIVET_FAULT_A_TIME_NS,		/* u64; for DELAY, and optional for STRICT */
	RIVET_FAULT_A_LIMIT,		/* u64: bits of payload a second; for RATE */

	/* These optional attributes select the requests or calls that the rule hits. */
	RIVET_FAULT_A_QPN,		/* u32 */
	RIVET_FAULT_A_PID,		/* u32; 0 in a dump if the reader cannot see the pid */
	RIVET_FAULT_A_OPCODE,		/* string: as RIVET_INCIDENT_A_OPERATION, or recv */
	RIVET_FAULT_A_PEER,		/* 16 bytes: a GID */
	RIVET_FAULT_A_AFTER,		/* u64: how many matches to skip before the first hit */
	RIVET_FAULT_A_TIMES,		/* u64: the rule hits at most this many times */
	RIVET_FAULT_A_PROBABILITY,	/* u32, up to RIVET_FAULT_CERTAIN */
	RIVET_FAULT_A_SEED,		/* u64; by default a random one */

	/* Only dumps have these. */
	RIVET_FAULT_A_MATCHES,		/* u64 */
	RIVET_FAULT_A_HITS,		/* u64 */

	/* More optional attributes that select. */
	RIVET_FAULT_A_DURATION_NS,	/* u64: the rule hits only so long after it is added */
	RIVET_FAULT_A_PROCESS,		/* string of up to 15 bytes: the name of the process */
	RIVET_FAULT_A_CM_PORT,		/* u32: the rdma_cm port of the listener */
	RIVET_FAULT_A_WATCHED,		/* flag: only what the sender watches, while it does */
};

enum rivet_event {
	RIVET_EVENT_PORT_DOWN = 1,
	RIVET_EVENT_PORT_UP,
	RIVET_EVENT_FATAL,
	RIVET_EVENT_QP_ERROR,
};

enum rivet_event_attr {
	RIVET_EVENT_A_EVENT = 1,	/* u32: enum rivet_event */
	RIVET_EVENT_A_QPN,		/* u32; for RIVET_EVENT_QP_ERROR */
};

/*
 * The fabrics client. The RDMA core's RDMA_NLDEV_CMD_DELLINK deletes an adapter, and a fabric
 * goes with its last one.
 *
 * A plain fabric is one switch, to which each new adapter is cabled. A fabric whose first
 * adapter brings RIVET_FABRIC_A_NODES has the nodes and cables that it is given instead.
 * There each adapter takes the place of a node, and the other nodes have only their agents.
 */

#define RIVET_MAX_FABRIC_NAME	31
#define RIVET_DEFAULT_FABRIC	"default"

/* The most ports of a node, and the most that a fabric has in all. */
#define RIVET_MAX_NODE_PORTS	254
#define RIVET_MAX_SWITCHES	512
#define RIVET_MAX_SWITCH_PORTS	20000
#define RIVET_MAX_ADAPTER_PORTS	4096

/* All but the first two operations are about the fabric of the device that they name. */
enum rivet_fabric_op {
	RIVET_FABRIC_OP_LIST,		/* dump: a record for each InfiniBand adapter */
	RIVET_FABRIC_OP_ADD,		/* change: makes the device */
	RIVET_FABRIC_OP_NODES,		/* dump: a record of enum rivet_node_attr for each node */
	RIVET_FABRIC_OP_EXTEND,		/* change: adds nodes, then cables, up to a refused one */
	RIVET_FABRIC_OP_PLUG,		/* change: takes the first end of a cable, and its link */
};

enum rivet_fabric_attr {
	RIVET_FABRIC_A_NAME = 1,	/* string; by default RIVET_DEFAULT_FABRIC */
	RIVET_FABRIC_A_SWITCH_GUID,	/* u64 */
	RIVET_FABRIC_A_SWITCH_LID,	/* u32; absent until a subnet manager sets it */
	RIVET_FABRIC_A_SWITCH_PORT,	/* u32 */
	RIVET_FABRIC_A_GUID,		/* u64 */
	RIVET_FABRIC_A_LID,		/* u32; absent until a subnet manager sets it */
	RIVET_FABRIC_A_SM_LID,		/* u32; absent until a subnet manager sets it */
	RIVET_FABRIC_A_STATE,		/* u32: enum ibv_port_state */
	RIVET_FABRIC_A_LINK,		/* u32: enum rivet_link_state */
	RIVET_FABRIC_A_MANAGED,		/* flag: a subnet manager runs, and its link is up */

	/* Dumps have none of the following. */
	RIVET_FABRIC_A_MODEL,		/* model */
	RIVET_FABRIC_A_HOST,		/* host */
	RIVET_FABRIC_A_NODE,		/* u32: whose place to take; by default the first free */
	RIVET_FABRIC_A_NODES,		/* list of enum rivet_node_attr */
	RIVET_FABRIC_A_CABLES,		/* list of enum rivet_cable_attr */
};

/*
 * A node is a switch, or one port of an adapter or a router. A fabric numbers its nodes from 0,
 * in the order of their making.
 */
enum rivet_node_attr {
	RIVET_NODE_A_TYPE = 1,		/* u32: enum ibv_node_type, from CA to router */
	RIVET_NODE_A_PORTS,		/* u32: how many the switch or the whole adapter has */
	RIVET_NODE_A_PORT,		/* u32: which of those it is; absent for a switch */
	RIVET_NODE_A_GUID,		/* u64 */
	RIVET_NODE_A_PORT_GUID,		/* u64; by default the node's */
	RIVET_NODE_A_SYSTEM_GUID,	/* u64; by default the node's */
	RIVET_NODE_A_DESCRIPTION,	/* up to 64 bytes, which need not end in a NUL */
	RIVET_NODE_A_LID,		/* u32; optional */

	/* These are optional, and dumps lack them. */
	RIVET_NODE_A_VENDOR_ID,		/* u32 of 24 bits */
	RIVET_NODE_A_DEVICE_ID,		/* u32 of 16 bits */
	RIVET_NODE_A_MTU,		/* u32: enum ibv_mtu, the MTUCap of its ports */

	/* Only dumps have these. */
	RIVET_NODE_A_NUMBER,		/* u32 */
	RIVET_NODE_A_DEVICE,		/* string: the adapter that has taken its place */
	RIVET_NODE_A_CABLES,		/* list of enum rivet_cable_attr, with this end first */
};

enum rivet_cable_attr {
	RIVET_CABLE_A_NODE = 1,		/* u32 */
	RIVET_CABLE_A_PORT,		/* u32 */
	RIVET_CABLE_A_PEER_NODE,	/* u32 */
	RIVET_CABLE_A_PEER_PORT,	/* u32 */
	RIVET_CABLE_A_LINK,		/* u32: enum rivet_link_state; not for a new cable */
};

enum rivet_link_state {
	RIVET_LINK_UP,
	RIVET_LINK_UNPLUGGED,
	RIVET_LINK_DISABLED,		/* at either end, by a subnet management packet */
};

/* The watches client. rivet-watch.h describes the descriptor. */

enum rivet_watch_op {
	RIVET_WATCH_OP_OPEN,		/* open: watches a device, or the sender's descendants */
};

enum rivet_watch_attr {
	RIVET_WATCH_A_FLAGS = 1,	/* u32: enum rivet_watch_flags */
	RIVET_WATCH_A_SNAPLEN,		/* u32: the most payload to keep of a packet */
};

#endif /* RIVET_NETLINK_USER_H */
