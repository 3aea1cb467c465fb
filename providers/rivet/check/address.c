// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Explains a refused path, and wraps the verbs of address handles and multicast groups. */
#include <arpa/inet.h>

#include "check/check.h"

#define MAX_SL			15
#define FIRST_MULTICAST_LID	0xc000

static bool is_ipv4(const union ibv_gid *gid)
{
	return !gid->global.subnet_prefix && !gid->raw[8] && !gid->raw[9] &&
	       (gid->raw[10] & gid->raw[11]) == 0xff;
}

static const char *gid_text(char text[INET6_ADDRSTRLEN], const union ibv_gid *gid)
{
	return is_ipv4(gid) ? inet_ntop(AF_INET, gid->raw + 12, text, INET6_ADDRSTRLEN) :
			      inet_ntop(AF_INET6, gid, text, INET6_ADDRSTRLEN);
}

const char *rivet_path_text(char text[MAX_TEXT], const struct ibv_ah_attr *attr)
{
	char dgid[INET6_ADDRSTRLEN];

	snprintf(text, MAX_TEXT, "{port_num=%u, dlid=%u, sl=%u, is_global=%u", attr->port_num,
		 attr->dlid, attr->sl, attr->is_global);
	if (attr->is_global)
		rivet_append(text, ", dgid=%s, sgid_index=%u, hop_limit=%u, traffic_class=%u",
			     gid_text(dgid, &attr->grh.dgid), attr->grh.sgid_index,
			     attr->grh.hop_limit, attr->grh.traffic_class);
	rivet_append(text, "}");
	return text;
}

static bool explain_grh(struct verb *verb, const struct ibv_global_route *grh, bool roce)
{
	char from[INET6_ADDRSTRLEN], to[INET6_ADDRSTRLEN];
	struct ibv_gid_entry source;

	if (ibv_query_gid_ex(verb->context, 1, grh->sgid_index, &source, 0))
		return rivet_refuse(verb, "bad-address", "%s is %u, where the port has no GID. %s",
				    "ah_attr.grh.sgid_index", grh->sgid_index,
				    "'rivet doctor' shows which index to use");
	if (!roce)
		return false;

	gid_text(from, &source.gid);
	gid_text(to, &grh->dgid);
	if (!grh->dgid.global.subnet_prefix && !grh->dgid.global.interface_id)
		return rivet_refuse(verb, "bad-address", "ah_attr.grh.dgid is all zeros");
	if (is_ipv4(&source.gid) != is_ipv4(&grh->dgid))
		return rivet_refuse(verb, "bad-address",
				    "ah_attr.grh.sgid_index %u is %s, and dgid %s is of %s",
				    grh->sgid_index, from, to, "the other version of IP");
	if (verb->err == EADDRNOTAVAIL || verb->err == ENODEV)
		return rivet_refuse(verb, "bad-address", "ah_attr.grh.sgid_index %u is %s, %s",
				    grh->sgid_index, from,
				    "which is not an address of this network namespace");
	if (verb->err == ETIMEDOUT || verb->err == ENETUNREACH || verb->err == EHOSTUNREACH ||
	    verb->err == ENODATA || verb->err == ENXIO)
		return rivet_refuse(verb, "bad-address",
				    "ah_attr.grh.dgid %s cannot be reached from %s (sgid_index %u): %s",
				    to, from, grh->sgid_index,
				    "there is no route, or no neighbour answers");
	return false;
}

/* Explains the refusal if the path is its cause, and returns whether it is. */
bool rivet_explain_path(struct verb *verb, const struct ibv_ah_attr *attr)
{
	struct ibv_port_attr port = {};
	bool roce;

	if (attr->port_num != 1)
		return rivet_refuse(verb, "bad-address",
				    "ah_attr.port_num is %u, and the only port is 1",
				    attr->port_num);

	rivet_query_port(verb->context, 1, &port);
	roce = port.link_layer == IBV_LINK_LAYER_ETHERNET;
	if (roce && !attr->is_global)
		return rivet_refuse(verb, "bad-address", "ah_attr.is_global is 0, but %s",
				    "RoCE needs a GRH, with grh.dgid and grh.sgid_index");
	if (attr->is_global && explain_grh(verb, &attr->grh, roce))
		return true;
	if (attr->sl > MAX_SL)
		return rivet_refuse(verb, "bad-address", "ah_attr.sl is %u, and the highest is %d",
				    attr->sl, MAX_SL);
	return attr->static_rate && ibv_rate_to_mbps(attr->static_rate) < 0 &&
	       rivet_refuse(verb, "bad-address", "ah_attr.static_rate is %u, which is no ibv_rate",
			    attr->static_rate);
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah *ah = rivet_create_ah(pd, attr);
	char path[MAX_TEXT];
	struct verb verb;

	if (!verb_created(&verb, pd->context, "ibv_create_ah", ah))
		return ah;
	rivet_verb_arguments(&verb, "PD %u, %s", pd->handle, rivet_path_text(path, attr));
	if (ah)
		rivet_track(&verb, &(struct object){ .address = ah, .kind = "AH",
			    .number = ah->handle, .uses = { pd } });
	else if (!rivet_explain_path(&verb, attr))
		rivet_refuse_count(&verb, "address handles", "max_ah",
				   rivet_verb_device(&verb).orig_attr.max_ah);
	rivet_verb_end(&verb);
	return ah;
}

static int destroy_ah(struct ibv_ah *ah)
{
	struct ibv_context *context = ah->context;
	struct object *object = rivet_untrack(context, ah);
	int err = rivet_destroy_ah(ah);
	struct verb verb;

	if (verb_returned(&verb, context, "ibv_destroy_ah", err))
		rivet_verb_destroyed(&verb, object);
	return err;
}

static bool explain_group(struct verb *verb, struct ibv_qp *qp, const union ibv_gid *gid,
			  uint16_t lid)
{
	char group[INET6_ADDRSTRLEN];
	struct ibv_port_attr port = {};

	verb->qpn = qp->qp_num;
	rivet_verb_arguments(verb, "QP %u, gid=%s, lid=%#x", qp->qp_num, gid_text(group, gid), lid);
	if (!verb->err)
		return true;

	if (qp->qp_type != IBV_QPT_UD)
		return rivet_refuse(verb, "bad-argument",
				    "the QP is %s, and only UD can join a group",
				    rivet_qp_type_name(qp->qp_type));
	if (is_ipv4(gid) ? gid->raw[12] >> 4 != 0xe : gid->raw[0] != 0xff)
		return rivet_refuse(verb, "bad-address", "gid is %s, which is no multicast address",
				    group);
	rivet_query_port(verb->context, 1, &port);
	return port.link_layer != IBV_LINK_LAYER_ETHERNET &&
	       (lid < FIRST_MULTICAST_LID || lid == UINT16_MAX) &&
	       rivet_refuse(verb, "bad-address", "lid is %#x, which is no multicast LID", lid);
}

static int attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	int err = ibv_cmd_attach_mcast(qp, gid, lid);
	struct verb verb;

	if (!verb_returned(&verb, qp->context, "ibv_attach_mcast", err))
		return err;
	if (!explain_group(&verb, qp, gid, lid))
		rivet_refuse_count(&verb, "multicast groups", "max_mcast_grp",
				   rivet_verb_device(&verb).orig_attr.max_mcast_grp);
	if (!err)
		rivet_verb_needs(&verb, "max_mcast_grp", 1);
	rivet_verb_end(&verb);
	return err;
}

static int detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	int err = ibv_cmd_detach_mcast(qp, gid, lid);
	struct verb verb;

	if (!verb_returned(&verb, qp->context, "ibv_detach_mcast", err))
		return err;
	if (!explain_group(&verb, qp, gid, lid) && err == EINVAL)
		rivet_refuse(&verb, "bad-argument", "the QP is not attached to that gid and lid");
	rivet_verb_end(&verb);
	return err;
}

const struct verbs_context_ops rivet_checked_addresses = {
	.attach_mcast = attach_mcast,
	.create_ah = create_ah,
	.destroy_ah = destroy_ah,
	.detach_mcast = detach_mcast,
};
