// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The doorbell's other ioctls, with which a provider reports to `rivet why` and to a watch, and
 * asks what only the kernel knows. rivet-watch.h describes them.
 */
#include <linux/uaccess.h>

#include "qp/report.h"
#include "verbs/device.h"

/* Userspace's copy of the argument is read and written outside the section. */
union argument {
	struct rivet_refusal refusal;
	struct rivet_qp_facts facts;
	struct rivet_post_question question;
};

static noinline int keep_refusal(struct rivet_port *port, struct rivet_refusal *refusal)
{
	struct rivet_finding finding = {
		.kind = RIVET_FINDING_REFUSED,
		.qp.qpn = refusal->qpn,
		.err = refusal->err,
	};

	if (!refusal->err || refusal->err > MAX_ERRNO || refusal->qpn > RIVET_QPN_MASK)
		return -EINVAL;

	refusal->rule = rivet_journal_claim_hit(&port->journal, refusal->err);
	if (refusal->rule)
		return 0;

	rivet_owner_of_current(&finding.qp.owner);
	strscpy(finding.call, refusal->call, sizeof(finding.call));
	strscpy(finding.text, refusal->text, sizeof(finding.text));
	return rivet_journal_add(&port->journal, &finding) ? 0 : -ENOMEM;
}

static struct rivet_qp *own_qp(const struct rivet_doorbell *bell, struct rivet_port *port, u32 qpn)
{
	struct rivet_qp *qp = rivet_qp_find(port, qpn);

	return qp && qp->context == bell->context ? qp : NULL;
}

static int give_facts(struct rivet_qp *qp, struct rivet_qp_facts *facts)
{
	if (!qp)
		return -EINVAL;

	facts->incoming = READ_ONCE(qp->resp.counts.requests);
	facts->peer_read_depth = rivet_qp_peer_read_depth(qp);
	return 0;
}

static int answer(const struct rivet_doorbell *bell, struct rivet_port *port,
		  struct rivet_post_question *question)
{
	static const enum rivet_verb verbs[] = {
		[RIVET_POST_SEND] = RIVET_VERB_POST_SEND,
		[RIVET_POST_RECV] = RIVET_VERB_POST_RECV,
		[RIVET_POST_SRQ_RECV] = RIVET_VERB_POST_SRQ_RECV,
	};
	u32 kind = question->kind;

	if (kind >= ARRAY_SIZE(verbs) ||
	    (kind == RIVET_POST_SRQ_RECV ? question->qpn : !own_qp(bell, port, question->qpn)))
		return -EINVAL;

	question->rule = 0;
	question->err = !rivet_fault_enabled() ? 0 :
			-rivet_fault_at_verb(port, verbs[kind], question->qpn, &question->rule);
	/* The provider has the rule's number already, and must not claim it for a later verb. */
	if (question->err)
		rivet_journal_claim_hit(&port->journal, question->err);
	return 0;
}

static int run(struct rivet_doorbell *bell, unsigned int cmd, union argument *arg)
{
	struct rivet_port *port = rcu_dereference(bell->port);

	if (!port)
		return -EIO;
	if (cmd == RIVET_IOCTL_REFUSAL)
		return keep_refusal(port, &arg->refusal);
	if (cmd == RIVET_IOCTL_QP_FACTS)
		return give_facts(own_qp(bell, port, arg->facts.qpn), &arg->facts);
	return answer(bell, port, &arg->question);
}

/* The writer may have to wait, and then holds only the watch, so that it delays no removal. */
static int add_note(const struct rivet_doorbell *bell, const struct rivet_note __user *note)
{
	struct rivet_watch *watch = rivet_watch_get_by_id(bell->watch_id);
	int err;

	if (!watch)
		return -EPIPE;
	err = rivet_watch_add_note(watch, bell->device, note);
	rivet_watch_put(watch);
	return err;
}

long rivet_diagnostic_ioctl(struct rivet_doorbell *bell, unsigned int cmd, void __user *user)
{
	union argument arg;
	size_t size;
	int err;

	switch (cmd) {
	case RIVET_IOCTL_NOTE:
		return add_note(bell, user);
	case RIVET_IOCTL_REFUSAL:
	case RIVET_IOCTL_QP_FACTS:
	case RIVET_IOCTL_MAY_POST:
		size = min_t(size_t, _IOC_SIZE(cmd), sizeof(arg));
		break;
	default:
		return -ENOTTY;
	}

	if (copy_from_user(&arg, user, size))
		return -EFAULT;
	rivet_section_enter();
	err = run(bell, cmd, &arg);
	rivet_section_exit();
	return err ?: copy_to_user(user, &arg, size) ? -EFAULT : 0;
}
