// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wraps ibv_modify_qp() and ibv_query_qp(), and finds what is wrong with a refused transition. */
#include "check/requests.h"

#define Q(name) IBV_QP_##name
#define CONTROLLED_QKEY 0x80000000

const char *const rivet_state_names[IBV_QPS_ERR + 1] = {
	"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR",
};

static const char *const attr_names[32] = {
	"IBV_QP_STATE", "IBV_QP_CUR_STATE", "IBV_QP_EN_SQD_ASYNC_NOTIFY", "IBV_QP_ACCESS_FLAGS",
	"IBV_QP_PKEY_INDEX", "IBV_QP_PORT", "IBV_QP_QKEY", "IBV_QP_AV", "IBV_QP_PATH_MTU",
	"IBV_QP_TIMEOUT", "IBV_QP_RETRY_CNT", "IBV_QP_RNR_RETRY", "IBV_QP_RQ_PSN",
	"IBV_QP_MAX_QP_RD_ATOMIC", "IBV_QP_ALT_PATH", "IBV_QP_MIN_RNR_TIMER", "IBV_QP_SQ_PSN",
	"IBV_QP_MAX_DEST_RD_ATOMIC", "IBV_QP_PATH_MIG_STATE", "IBV_QP_CAP", "IBV_QP_DEST_QPN",
	[25] = "IBV_QP_RATE_LIMIT",
};

/* Groups of attributes, of which a QP has all or none, depending on its type. */
#define CONNECTED	(Q(ACCESS_FLAGS) | Q(AV) | Q(PATH_MTU) | Q(DEST_QPN) | Q(RQ_PSN) | \
			 Q(ALT_PATH) | Q(PATH_MIG_STATE))
#define REQUESTER	(Q(RETRY_CNT) | Q(RNR_RETRY) | Q(MAX_QP_RD_ATOMIC))
#define RESPONDER	(Q(MAX_DEST_RD_ATOMIC) | Q(MIN_RNR_TIMER))
#define IN_RTS		(Q(CUR_STATE) | Q(QKEY) | Q(ACCESS_FLAGS) | Q(ALT_PATH) | \
			 Q(PATH_MIG_STATE) | Q(MIN_RNR_TIMER))

/*
 * What each transition needs and allows, of the attributes that a QP's type has. Any state can
 * also go to RESET, and any but RESET to ERR, with no attribute. The RDMA core enforces the same
 * in ib_modify_qp_is_ok().
 */
static const struct transition {
	enum ibv_qp_state from, to;
	uint32_t needs, allows;
} transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, Q(PKEY_INDEX) | Q(PORT) | Q(QKEY) | Q(ACCESS_FLAGS), 0 },
	{ IBV_QPS_INIT, IBV_QPS_INIT, 0, Q(PKEY_INDEX) | Q(PORT) | Q(QKEY) | Q(ACCESS_FLAGS) },
	{ IBV_QPS_INIT, IBV_QPS_RTR, Q(AV) | Q(PATH_MTU) | Q(DEST_QPN) | Q(RQ_PSN) | RESPONDER,
	  Q(PKEY_INDEX) | Q(QKEY) | Q(ACCESS_FLAGS) | Q(ALT_PATH) },
	{ IBV_QPS_RTR, IBV_QPS_RTS, Q(SQ_PSN) | Q(TIMEOUT) | REQUESTER, IN_RTS },
	{ IBV_QPS_RTS, IBV_QPS_RTS, 0, IN_RTS },
	{ IBV_QPS_RTS, IBV_QPS_SQD, 0, Q(EN_SQD_ASYNC_NOTIFY) },
	{ IBV_QPS_SQD, IBV_QPS_RTS, 0, IN_RTS },
	{ IBV_QPS_SQD, IBV_QPS_SQD, 0, Q(PKEY_INDEX) | Q(QKEY) | Q(PORT) | Q(AV) | Q(ALT_PATH) |
	  Q(PATH_MIG_STATE) | Q(ACCESS_FLAGS) | Q(TIMEOUT) | REQUESTER | RESPONDER },
	{ IBV_QPS_SQE, IBV_QPS_RTS, 0, Q(CUR_STATE) | Q(QKEY) | Q(ACCESS_FLAGS) },
};

/* Returns "" for a type that rivet lacks. */
const char *rivet_qp_type_name(enum ibv_qp_type type)
{
	static const char *const names[] = {
		[IBV_QPT_RC] = "RC", [IBV_QPT_UC] = "UC", [IBV_QPT_UD] = "UD",
		[IBV_QPT_XRC_SEND] = "XRC_SEND", [IBV_QPT_XRC_RECV] = "XRC_RECV",
	};

	return (type < ARRAY_SIZE(names) ? names[type] : NULL) ?: "";
}

static uint32_t attrs_lacking(enum ibv_qp_type type, enum ibv_qp_state from)
{
	/* Only reliable QPs can change their port while their send queue is drained. */
	uint32_t unreliable = Q(TIMEOUT) | REQUESTER | RESPONDER |
			      (from == IBV_QPS_SQD ? Q(PORT) : 0);

	switch (type) {
	case IBV_QPT_UD:
		return CONNECTED | unreliable;
	case IBV_QPT_UC:
		return Q(QKEY) | unreliable;
	case IBV_QPT_XRC_SEND:
		return Q(QKEY) | RESPONDER;
	case IBV_QPT_XRC_RECV:
		return Q(QKEY) | REQUESTER;
	default:
		return Q(QKEY);
	}
}

static bool explain_mask(struct verb *verb, enum ibv_qp_type type, enum ibv_qp_state from,
			 enum ibv_qp_state to, uint32_t mask)
{
	const char *old = rivet_state_names[from], *new = rivet_state_names[to];
	bool known = to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET);
	uint32_t needs = 0, allows = 0, has = ~attrs_lacking(type, from);
	char names[MAX_TEXT];

	for (size_t i = 0; i < ARRAY_SIZE(transitions); i++) {
		if (transitions[i].from == from && transitions[i].to == to) {
			known = true;
			needs = transitions[i].needs & has;
			allows = transitions[i].allows & has;
		}
	}

	if (!known)
		return rivet_refuse(verb, "bad-transition", "a QP cannot go from %s to %s%s",
				    old, new, from == IBV_QPS_ERR ? ". It has to be reset first" :
				    from < IBV_QPS_RTS ? ". The way is RESET, INIT, RTR, RTS" : "");
	if (needs & ~mask)
		return rivet_refuse(verb, "missing-attribute",
				    "attr_mask lacks %s, which %s needs to go from %s to %s",
				    rivet_flag_names(names, attr_names, needs & ~mask),
				    rivet_qp_type_name(type), old, new);
	mask &= ~(needs | allows | Q(STATE));
	return mask && rivet_refuse(verb, "unexpected-attribute",
				    "attr_mask has %s, which %s cannot take from %s to %s%s",
				    rivet_flag_names(names, attr_names, mask),
				    rivet_qp_type_name(type), old, new,
				    from == to ? ", or lacks IBV_QP_STATE" : "");
}

static bool explain_values(struct verb *verb, const struct ibv_qp_attr *attr, uint32_t mask)
{
	const struct ibv_device_attr device = rivet_verb_device(verb).orig_attr;
	const struct {
		uint32_t bit;
		const char *name;
		uint32_t value, least, most;
	} ranges[] = {
		{ Q(PORT), "port_num", attr->port_num, 1, 1 },
		{ Q(PKEY_INDEX), "pkey_index", attr->pkey_index, 0, device.max_pkeys - 1 },
		{ Q(PATH_MTU), "path_mtu, an enum ibv_mtu,", attr->path_mtu, IBV_MTU_256,
		  IBV_MTU_4096 },
		{ Q(DEST_QPN), "dest_qp_num", attr->dest_qp_num, 0, 0xffffff },
		{ Q(TIMEOUT), "timeout", attr->timeout, 0, 31 },
		{ Q(MIN_RNR_TIMER), "min_rnr_timer", attr->min_rnr_timer, 0, 31 },
		{ Q(RETRY_CNT), "retry_cnt", attr->retry_cnt, 0, 7 },
		{ Q(RNR_RETRY), "rnr_retry", attr->rnr_retry, 0, 7 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		if ((mask & ranges[i].bit) &&
		    (ranges[i].value < ranges[i].least || ranges[i].value > ranges[i].most))
			return rivet_refuse(verb, "bad-argument",
					    "%s is %u, and must be from %u to %u",
					    ranges[i].name, ranges[i].value, ranges[i].least,
					    ranges[i].most);
	return rivet_refuse_over(verb, "max_rd_atomic",
				 mask & Q(MAX_QP_RD_ATOMIC) ? attr->max_rd_atomic : 0,
				 "the device's max_qp_init_rd_atom", device.max_qp_init_rd_atom) ||
	       rivet_refuse_over(verb, "max_dest_rd_atomic",
				 mask & Q(MAX_DEST_RD_ATOMIC) ? attr->max_dest_rd_atomic : 0,
				 "the device's max_qp_rd_atom", device.max_qp_rd_atom);
}

/* An XRC target has no control block. It is in the state that the program gave it last. */
static uint32_t state_of(struct ibv_qp *qp)
{
	return qp->qp_type == IBV_QPT_XRC_RECV ? qp->state : rivet_qp_state((struct rivet_qp *)qp);
}

static void explain(struct verb *verb, struct ibv_qp *qp, const struct ibv_qp_attr *attr,
		    uint32_t mask)
{
	uint32_t from = state_of(qp), to = mask & Q(STATE) ? attr->qp_state : from;

	if (from > IBV_QPS_ERR)
		return;

	if (verb->err == EDEADLK)
		rivet_refuse(verb, "deadlock", "this thread is between ibv_start_poll() and %s",
			     "ibv_end_poll() on a CQ of the QP");
	else if (to > IBV_QPS_ERR)
		rivet_refuse(verb, "bad-transition", "qp_state is %u, which is no state", to);
	else if (mask & Q(RATE_LIMIT))
		rivet_refuse(verb, "unsupported", "rivet has no IBV_QP_RATE_LIMIT");
	else if (explain_mask(verb, qp->qp_type, from, to, mask) ||
		 explain_values(verb, attr, mask))
		return;
	else if ((mask & Q(CUR_STATE)) && attr->cur_qp_state != from)
		rivet_refuse(verb, "bad-transition", "cur_qp_state is %u, and the QP is in %s",
			     attr->cur_qp_state, rivet_state_names[from]);
	else if ((mask & Q(ALT_PATH)) || ((mask & Q(PATH_MIG_STATE)) && attr->path_mig_state))
		rivet_refuse(verb, "unsupported", "rivet has no alternate paths");
	else if ((mask & Q(QKEY)) && verb->err == EPERM)
		rivet_refuse(verb, "bad-argument", "qkey has the bit %#x, which needs a privilege",
			     CONTROLLED_QKEY);
	else if ((mask & Q(AV)) && !rivet_explain_path(verb, &attr->ah_attr) && from == IBV_QPS_SQD)
		rivet_refuse(verb, "bad-transition", "%s", qp->qp_type == IBV_QPT_UC ?
			     "the RDMA core adds IBV_QP_PORT to IBV_QP_AV, which UC cannot take" :
			     "IBV_QP_AV cannot change before the send queue has drained");
}

static void show_arguments(struct verb *verb, const struct ibv_qp_attr *attr, uint32_t mask)
{
	const struct {
		uint32_t bit;
		const char *name;
		uint32_t value;
	} fields[] = {
		{ Q(CUR_STATE), "cur_qp_state", attr->cur_qp_state },
		{ Q(PORT), "port_num", attr->port_num },
		{ Q(PKEY_INDEX), "pkey_index", attr->pkey_index },
		{ Q(QKEY), "qkey", attr->qkey },
		{ Q(PATH_MTU), "path_mtu", attr->path_mtu },
		{ Q(DEST_QPN), "dest_qp_num", attr->dest_qp_num },
		{ Q(RQ_PSN), "rq_psn", attr->rq_psn },
		{ Q(SQ_PSN), "sq_psn", attr->sq_psn },
		{ Q(TIMEOUT), "timeout", attr->timeout },
		{ Q(RETRY_CNT), "retry_cnt", attr->retry_cnt },
		{ Q(RNR_RETRY), "rnr_retry", attr->rnr_retry },
		{ Q(MIN_RNR_TIMER), "min_rnr_timer", attr->min_rnr_timer },
		{ Q(MAX_QP_RD_ATOMIC), "max_rd_atomic", attr->max_rd_atomic },
		{ Q(MAX_DEST_RD_ATOMIC), "max_dest_rd_atomic", attr->max_dest_rd_atomic },
	};
	char text[MAX_TEXT] = "", part[MAX_TEXT];

	if ((mask & Q(STATE)) && attr->qp_state <= IBV_QPS_ERR)
		rivet_append(text, ", qp_state=%s", rivet_state_names[attr->qp_state]);
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (mask & fields[i].bit)
			rivet_append(text, ", %s=%u", fields[i].name, fields[i].value);
	if (mask & Q(ACCESS_FLAGS))
		rivet_append(text, ", qp_access_flags=%s",
			     rivet_flag_names(part, rivet_access_names, attr->qp_access_flags));
	if (mask & Q(AV))
		rivet_append(text, ", ah_attr=%s", rivet_path_text(part, &attr->ah_attr));
	rivet_verb_arguments(verb, "QP %u%s, attr_mask=%s", verb->qpn, text,
			     rivet_flag_names(part, attr_names, mask));
}

static int modify_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr, int mask)
{
	struct checked_qp *checked = ((struct rivet_qp *)ibqp)->checked;
	struct verb verb;
	int err;

	if (checked && (mask & Q(STATE)) && attr->qp_state == IBV_QPS_RESET)
		rivet_qp_resets(checked);
	err = rivet_modify_qp(ibqp, attr, mask);
	if (!verb_returned(&verb, ibqp->context, "ibv_modify_qp", err))
		return err;

	verb.qpn = ibqp->qp_num;
	show_arguments(&verb, attr, mask);
	if (err)
		explain(&verb, ibqp, attr, mask);
	if (!err && (mask & Q(MAX_DEST_RD_ATOMIC)))
		rivet_verb_needs(&verb, "max_qp_rd_atom", attr->max_dest_rd_atomic);
	if (!err && (mask & Q(MAX_QP_RD_ATOMIC))) {
		rivet_verb_needs(&verb, "max_qp_init_rd_atom", attr->max_rd_atomic);
		if (checked)
			rivet_qp_sets_read_depth(checked, attr->max_rd_atomic, verb.site);
	}
	rivet_verb_end(&verb);
	return err;
}

static int query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		    struct ibv_qp_init_attr *init)
{
	int err = rivet_query_qp(qp, attr, mask, init);
	char names[MAX_TEXT];
	struct verb verb;

	if (!verb_returned(&verb, qp->context, "ibv_query_qp", err))
		return err;
	verb.qpn = qp->qp_num;
	rivet_verb_arguments(&verb, "QP %u, attr_mask=%s", qp->qp_num,
			     rivet_flag_names(names, attr_names, mask));
	rivet_verb_end(&verb);
	return err;
}

const struct verbs_context_ops rivet_checked_modify = {
	.modify_qp = modify_qp,
	.query_qp = query_qp,
};
