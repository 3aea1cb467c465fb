// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The RDMA core makes connections, and tells a driver nothing about them. But its messages pass
 * through QP 1, and a REQ or a REP names the QP that is being connected. From those messages this
 * file learns which connections fail, the listener's port of each QP, and whose capture a
 * message belongs to.
 *
 * Nothing here changes how a connection goes, except under a fault rule.
 */
#include <linux/bitfield.h>
#include <linux/hashtable.h>
#include <linux/jhash.h>
#include <linux/unaligned.h>
#include <rdma/ib_cm.h>
#include <rdma/rdma_user_cm.h>

#include "qp/cm.h"

/*
 * Offsets behind the MAD's header, as in <rdma/ibta_vol1_c12.h>. Every message from REQ to DREP
 * starts with its sender's communication ID, and all but the REQ go on with the receiver's.
 */
#define CM_SENDER_ID		0
#define CM_RECEIVER_ID		4
#define REQ_SERVICE_ID		8
#define REQ_QPN			32
#define REP_QPN			12
#define REJ_REASON		10

/* rdma_cm's service IDs end in a port space and a port. Nobody can listen on port 0. */
#define SERVICE_SPACE		GENMASK_ULL(63, 16)
#define SERVICE_PORT		GENMASK_ULL(15, 0)

/* The most connections that a port follows in each role. It then forgets the oldest. */
#define RIVET_FOLLOWED		4096

/* `rivet why` shows a REQ once it has had no answer for this long. */
#define RIVET_PATIENCE_NS	NSEC_PER_SEC

/* After so long without a message the core has given up, even if it got an MRA. */
#define RIVET_SILENCE_NS	(120 * NSEC_PER_SEC)

enum role { ACTIVE, PASSIVE, ROLES };

/* A REQ that arrived while something was being captured, before its QP was known. */
struct early_request {
	struct rivet_captured ends;
	struct rivet_packet pkt;
	u64 captured_by;		/* the id of the watch that had it from its sender, or 0 */
	struct ib_mad mad;
};

/* A connection is followed until it is accepted or fails, or while it is captured. */
struct connection {
	struct hlist_node by_id;
	struct list_head by_age;
	enum role role;
	u32 id;				/* the active side's communication ID */
	u16 cm_port;
	bool accepted;
	struct rivet_watch *watch;	/* of its QP; a reference, or NULL */

	/* For PASSIVE. A peer chooses @id freely, so that alone does not tell connections apart. */
	u32 digest;			/* of the REQ */
	u32 own_id;			/* valid once the REP has been sent */
	struct early_request *early;	/* or NULL */

	/* For ACTIVE. */
	struct rivet_identity qp;	/* holds a reference to the owner's pid */
	u32 qp_site;
	u32 tries;
	u32 tries_reported;
	ktime_t began;
	ktime_t last;			/* when its last REQ or MRA passed */
	u64 entry;			/* the serial number of its entry in the journal, or 0 */
	u32 rule;			/* the fault rule that makes it fail, or 0 */
	u16 err;			/* that rule's errno */
	bool told;			/* @watch has been told that it has no answer */
};

/* @lock nests inside QP 1's locks, and is taken with bottom halves off. */
struct rivet_connections {
	spinlock_t lock;		/* guards all the rest */
	DECLARE_HASHTABLE(by_id, 8);
	struct list_head by_age[ROLES];
	u32 counts[ROLES];
};

static struct connection *find(struct rivet_port *port, enum role role, u32 id)
{
	struct connection *conn;

	hash_for_each_possible(port->connections->by_id, conn, by_id, id)
		if (conn->id == id && conn->role == role)
			return conn;
	return NULL;
}

static void forget(struct rivet_port *port, struct connection *conn)
{
	port->connections->counts[conn->role]--;
	hash_del(&conn->by_id);
	list_del(&conn->by_age);
	put_pid(conn->qp.owner.pid);
	rivet_watch_put(conn->watch);
	kfree(conn->early);
	kfree(conn);
}

static struct connection *follow(struct rivet_port *port, enum role role, const struct ib_mad *req)
{
	struct connection *conn = kzalloc(sizeof(*conn), GFP_ATOMIC | __GFP_NOWARN);
	u64 service = get_unaligned_be64(req->data + REQ_SERVICE_ID);
	struct rivet_connections *all = port->connections;
	u64 space = FIELD_GET(SERVICE_SPACE, service);

	if (!conn)
		return NULL;
	if (all->counts[role] == RIVET_FOLLOWED)
		forget(port, list_first_entry(&all->by_age[role], struct connection, by_age));

	conn->role = role;
	conn->id = get_unaligned_be32(req->data + CM_SENDER_ID);
	if (space == RDMA_PS_TCP || space == RDMA_PS_IB)
		conn->cm_port = FIELD_GET(SERVICE_PORT, service);
	hash_add(all->by_id, &conn->by_id, conn->id);
	list_add_tail(&conn->by_age, &all->by_age[role]);
	all->counts[role]++;
	return conn;
}

/* Reports a connection as it is now, in place of what the journal has said of it so far. */
static noinline void report(struct rivet_port *port, struct connection *conn,
			    enum rivet_finding_kind kind, u16 reject_reason, bool to_watch)
{
	struct rivet_finding finding = {
		.kind = kind,
		.time = conn->last,
		.times = conn->tries,
		.qp = conn->qp,
		.rule = conn->rule,
		.cm_port = conn->cm_port,
		.reject_reason = reject_reason,
		.waited_ns = min_t(u64, ktime_get_boottime(), conn->last + RIVET_SILENCE_NS) -
			     conn->began,
		.qp_site = conn->qp_site,
	};

	conn->tries_reported = conn->tries;
	rivet_journal_forget(&port->journal, conn->entry);
	conn->entry = kind == RIVET_FINDING_UNCONNECTED ?
		      rivet_journal_add(&port->journal, &finding) : 0;
	if (to_watch)
		rivet_tell_watch(conn->watch, port, &finding);
}

/* A connection that has been accepted is followed further only for its capture. */
static void accept(struct rivet_port *port, struct connection *conn)
{
	if (!conn->accepted)
		report(port, conn, RIVET_FINDING_CONNECTED, 0, true);
	conn->accepted = true;
	if (!rivet_watch_with(conn->watch, RIVET_WATCH_PACKETS))
		forget(port, conn);
}

/* Ends a connection for a REJ that it has received with @reason, or has sent with @reason 0. */
static void reject(struct rivet_port *port, struct connection *conn, u16 reason)
{
	if (conn->role == ACTIVE && !conn->accepted)
		report(port, conn, RIVET_FINDING_UNCONNECTED, reason, reason || !conn->told);
	forget(port, conn);
}

/*
 * Gives @conn the QP that its REQ or REP names at @offset, and returns that QP. A program may
 * name any number, so a QP that is connected already, or is of another network namespace, is not
 * believed.
 */
static struct rivet_qp *adopt(struct rivet_port *port, struct connection *conn,
			      const struct ib_mad *mad, u32 offset, const struct rivet_av *av)
{
	struct rivet_qp *qp = rivet_qp_find(port, get_unaligned_be32(mad->data + offset) >> 8);
	const struct rivet_gid *source = rcu_dereference(port->gids[av->sgid_index]);

	conn->began = ktime_get_boottime();
	conn->last = conn->began;
	conn->qp = (struct rivet_identity){ .connected = true, .dlid = av->dlid };
	memcpy(conn->qp.dgid.raw, port->ops->peer_gid(port, av), sizeof(conn->qp.dgid));
	port->ops->identify(port, av, &conn->qp);
	if (!qp || rivet_qp_is_special(&qp->ibqp) ||
	    (source && !rivet_gid_is_within(source, qp->history->nets)) ||
	    (conn->role == ACTIVE && qp->service != RIVET_UD &&
	     READ_ONCE(qp->state) > IB_QPS_INIT)) {
		strscpy(conn->qp.owner.name, "ib_cm", sizeof(conn->qp.owner.name));
		return NULL;
	}

	conn->qp.qpn = qp->ibqp.qp_num;
	conn->qp.type = qp->ibqp.qp_type;
	conn->qp.owner = qp->history->owner;
	get_pid(conn->qp.owner.pid);
	conn->qp_site = READ_ONCE(qp->ctl->site);
	conn->watch = rivet_watch_get(qp->history->watch);
	WRITE_ONCE(qp->history->cm_port, conn->cm_port);
	return qp;
}

static struct connection *send_first_req(struct rivet_port *port, const struct ib_mad *mad,
					 const struct rivet_av *av)
{
	struct connection *conn = follow(port, ACTIVE, mad);
	struct rivet_subject subject;
	struct rivet_qp *qp;

	if (!conn)
		return NULL;
	qp = adopt(port, conn, mad, REQ_QPN, av);
	if (qp && rivet_fault_enabled()) {
		subject = rivet_qp_subject(qp, RIVET_NO_OPCODE, &conn->qp.dgid);
		conn->err = -rivet_fault_at_connect(port, &subject, &conn->rule);
	}
	return conn;
}

/* The passive side's QP is known only now, so its watch gets the REQ late. */
static void send_first_rep(struct rivet_port *port, struct connection *conn,
			   const struct ib_mad *mad, const struct rivet_av *av)
{
	struct early_request *early = conn->early;
	struct rivet_taps taps = { .port = port };
	struct rivet_span span;

	conn->own_id = get_unaligned_be32(mad->data + CM_SENDER_ID);
	adopt(port, conn, mad, REP_QPN, av);
	taps.of_program = rivet_watch_with(conn->watch, RIVET_WATCH_PACKETS);
	if (early && taps.of_program && taps.of_program->id != early->captured_by) {
		span = rivet_linear_span(&early->mad, sizeof(early->mad));
		rivet_capture(&taps, &early->ends, &early->pkt, span.length,
			      (struct rivet_cursor){ .span = &span });
	}
	conn->early = NULL;
	kfree(early);
}

/* Copies the segment into @mad, and returns whether it is a message about a connection. */
static bool read_mad(const struct rivet_segment *seg, struct ib_mad *mad)
{
	struct rivet_cursor payload = { .span = seg->data };
	u16 attr;

	if (seg->length != sizeof(*mad))
		return false;
	rivet_gather(mad, &payload, sizeof(*mad));
	attr = be16_to_cpu(mad->mad_hdr.attr_id);
	return mad->mad_hdr.mgmt_class == IB_MGMT_CLASS_CM &&
	       attr >= be16_to_cpu(CM_REQ_ATTR_ID) && attr <= be16_to_cpu(CM_DREP_ATTR_ID);
}

static u32 digest_of(const struct ib_mad *req)
{
	return jhash(req->data, sizeof(req->data), 0);
}

/*
 * Finds a message's connection. An incoming REQ that is no repetition of the one with its ID
 * starts a new connection, and the old one is forgotten.
 */
static struct connection *connection_of(struct rivet_port *port, const struct ib_mad *mad,
					bool incoming)
{
	u32 own = get_unaligned_be32(mad->data + (incoming ? CM_RECEIVER_ID : CM_SENDER_ID));
	u32 other = get_unaligned_be32(mad->data + (incoming ? CM_SENDER_ID : CM_RECEIVER_ID));
	struct connection *conn;

	if (mad->mad_hdr.attr_id != CM_REQ_ATTR_ID) {
		conn = find(port, PASSIVE, other);
		return find(port, ACTIVE, own) ?:
		       conn && (!conn->began || conn->own_id == own) ? conn : NULL;
	}
	if (!incoming)
		return find(port, ACTIVE, own);

	conn = find(port, PASSIVE, other);
	if (!conn || conn->digest == digest_of(mad))
		return conn;
	forget(port, conn);
	return NULL;
}

/**
 * rivet_cm_sends() - look at a MAD that QP 1 is about to send
 * @gsi: that QP; its requester's lock is held
 * @seg: the MAD
 * @copy: room for a copy, which a fault rule may make @seg send instead
 * @taps: gets the watch of the connection's QP
 *
 * Return: false if a fault rule drops the MAD.
 */
bool rivet_cm_sends(struct rivet_qp *gsi, struct rivet_segment *seg, struct rivet_cm_mad *copy,
		    struct rivet_taps *taps)
{
	struct rivet_port *port = gsi->port;
	struct ib_mad *mad = &copy->mad;
	struct connection *conn;
	u16 err = 0;
	__be16 attr;

	if (!read_mad(seg, mad))
		return true;
	attr = mad->mad_hdr.attr_id;

	spin_lock(&port->connections->lock);
	conn = connection_of(port, mad, false);
	if (!conn && attr == CM_REQ_ATTR_ID)
		conn = send_first_req(port, mad, seg->av);
	else if (conn && attr == CM_REP_ATTR_ID && conn->role == PASSIVE && !conn->began)
		send_first_rep(port, conn, mad, seg->av);
	if (!conn)
		goto unlock;

	taps->of_program = rivet_watch_with(conn->watch, RIVET_WATCH_PACKETS);
	if (attr == CM_REQ_ATTR_ID) {
		conn->tries += !(gsi->req.in_transit & RIVET_HELD_BY_LINK);
		conn->last = ktime_get_boottime();
		err = conn->err;
	} else if (attr == CM_REP_ATTR_ID && conn->role == PASSIVE) {
		accept(port, conn);
	} else if (attr == CM_REJ_ATTR_ID || attr == CM_DREP_ATTR_ID) {
		reject(port, conn, 0);
	}
unlock:
	spin_unlock(&port->connections->lock);

	/* The peer itself rejects a REQ for a service that it does not have. */
	if (err == ECONNREFUSED) {
		put_unaligned_be64(RDMA_PS_TCP << 16, mad->data + REQ_SERVICE_ID);
		copy->span = rivet_linear_span(mad, sizeof(*mad));
		seg->data = &copy->span;
	}
	return err != ETIMEDOUT;
}

static void receive_first_req(const struct rivet_gid *dest, const struct rivet_segment *seg,
			      const struct ib_mad *mad)
{
	struct connection *conn = follow(dest->port, PASSIVE, mad);
	struct early_request *early;

	if (!conn)
		return;
	conn->digest = digest_of(mad);
	if (!rivet_capture_enabled())
		return;
	early = kmalloc(sizeof(*early), GFP_ATOMIC | __GFP_NOWARN);
	if (!early)
		return;

	early->ends = rivet_segment_ends(dest->port, seg, dest);
	early->pkt = rivet_packet_of(seg);
	early->captured_by = seg->taps && seg->taps->of_program ? seg->taps->of_program->id : 0;
	early->mad = *mad;
	conn->early = early;
}

/* Looks at a MAD that QP 1 is about to receive. The caller holds its responder's lock. */
void rivet_cm_receives(const struct rivet_gid *dest, const struct rivet_segment *seg)
{
	struct rivet_taps taps = { .port = dest->port };
	struct rivet_port *port = dest->port;
	struct connection *conn;
	struct ib_mad mad;
	__be16 attr;

	if (!read_mad(seg, &mad))
		return;
	attr = mad.mad_hdr.attr_id;

	spin_lock(&port->connections->lock);
	conn = connection_of(port, &mad, true);
	if (!conn) {
		if (attr == CM_REQ_ATTR_ID)
			receive_first_req(dest, seg, &mad);
		goto unlock;
	}

	taps.of_program = rivet_watch_with(conn->watch, RIVET_WATCH_PACKETS);
	if (!seg->taps || seg->taps->of_program != taps.of_program)
		rivet_capture_segment(&taps, seg, dest);

	if (attr == CM_MRA_ATTR_ID)
		conn->last = ktime_get_boottime();
	else if (attr == CM_REP_ATTR_ID && conn->role == ACTIVE)
		accept(port, conn);
	else if (attr == CM_REJ_ATTR_ID)
		reject(port, conn, get_unaligned_be16(mad.data + REJ_REASON));
	else if (attr == CM_DREP_ATTR_ID)
		reject(port, conn, 0);
unlock:
	spin_unlock(&port->connections->lock);
}

/*
 * Reports the REQs that have no answer: all those of @watch, and others that have waited for
 * a while, each only once for each time that it was sent. The core sends nothing when it gives
 * up on a REQ, so only a survey finds those.
 */
void rivet_connections_survey(struct rivet_port *port, const struct rivet_watch *watch)
{
	struct rivet_connections *all = port->connections;
	ktime_t now = ktime_get_boottime();
	struct connection *conn, *next;
	bool asked, ended, is_news;

	spin_lock_bh(&all->lock);
	list_for_each_entry_safe(conn, next, &all->by_age[ACTIVE], by_age) {
		asked = watch && conn->watch == watch;
		ended = now - conn->last > RIVET_SILENCE_NS;
		is_news = conn->tries != conn->tries_reported &&
			  now - conn->began >= RIVET_PATIENCE_NS;
		if (conn->accepted || !(is_news || ended || (asked && !conn->told)))
			continue;

		report(port, conn, RIVET_FINDING_UNCONNECTED, 0, (asked || ended) && !conn->told);
		conn->told |= asked;
		if (ended)
			forget(port, conn);
	}
	spin_unlock_bh(&all->lock);
}

int rivet_connections_init(struct rivet_port *port)
{
	struct rivet_connections *all = kzalloc(sizeof(*all), GFP_KERNEL);

	if (!all)
		return -ENOMEM;
	spin_lock_init(&all->lock);
	INIT_LIST_HEAD(&all->by_age[ACTIVE]);
	INIT_LIST_HEAD(&all->by_age[PASSIVE]);
	port->connections = all;
	return 0;
}

void rivet_connections_cleanup(struct rivet_port *port)
{
	struct connection *conn, *next;
	enum role role;

	for (role = ACTIVE; role < ROLES; role++)
		list_for_each_entry_safe(conn, next, &port->connections->by_age[role], by_age)
			forget(port, conn);
	kfree(port->connections);
}
