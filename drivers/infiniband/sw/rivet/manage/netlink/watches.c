// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The netlink client that opens a watch, and the watch's descriptor. */
#include <linux/anon_inodes.h>
#include <linux/compat.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/poll.h>

#include "manage/device.h"
#include "manage/netlink/clients.h"
#include "qp/cm.h"
#include "qp/report.h"

#define RIVET_WATCH_FLAGS	((RIVET_WATCH_SOURCES << 1) - 1)

/* Enough for the attributes of any finding. */
#define RIVET_FINDING_BYTES	SZ_2K

static const struct nla_policy watch_policy[RIVET_WATCH_A_SNAPLEN + 1] = {
	[RIVET_WATCH_A_FLAGS] = NLA_POLICY_MASK(NLA_U32, RIVET_WATCH_FLAGS),
	[RIVET_WATCH_A_SNAPLEN] = NLA_POLICY_MAX(NLA_U32, RIVET_MAX_PAYLOAD),
};

/* Replaces the contents of @skb with a nest of the finding's attributes. */
static int format_finding(struct sk_buff *skb, const struct rivet_finding *finding)
{
	struct nlattr *nest;

	skb_trim(skb, 0);
	nest = nla_nest_start(skb, RIVET_NL_A_DATA);
	if (!nest || rivet_nl_put_finding(skb, current->nsproxy->net_ns, finding) ||
	    (finding->has_wr_id && rivet_nl_put_u64(skb, RIVET_CONN_A_WR_ID, finding->wr_id)) ||
	    rivet_nl_put_nonzero(skb, RIVET_CONN_A_SITE, finding->site) ||
	    rivet_nl_put_nonzero(skb, RIVET_CONN_A_QP_SITE, finding->qp_site))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

/* Returns how many bytes the record takes at @to, with its padding, or a negative errno. */
static ssize_t copy_record(char __user *to, const struct rivet_watch_record *record,
			   struct sk_buff *scratch)
{
	struct rivet_record head = record->head;
	const void *data = record->data;

	head.pid = pid_vnr(record->pid);
	if (head.type == RIVET_RECORD_FINDING) {
		if (format_finding(scratch, data))
			return -EMSGSIZE;
		data = scratch->data;
		head.size = sizeof(head) + scratch->len;
	}
	if (copy_to_user(to, &head, sizeof(head)) ||
	    copy_to_user(to + sizeof(head), data, head.size - sizeof(head)))
		return -EFAULT;
	return ALIGN(head.size, sizeof(u64));
}

static ssize_t watch_read(struct file *file, char __user *buffer, size_t size, loff_t *pos)
{
	struct rivet_watch *watch = file->private_data;
	bool closed = READ_ONCE(watch->closed);
	struct rivet_watch_record *record;
	struct sk_buff *scratch;
	ssize_t done = 0, copied = 0;

	if (size < RIVET_MAX_RECORD)
		return -EINVAL;
	scratch = alloc_skb(RIVET_FINDING_BYTES, GFP_KERNEL);
	if (!scratch)
		return -ENOMEM;

	while (size - done >= RIVET_MAX_RECORD && (record = rivet_watch_take(watch))) {
		copied = copy_record(buffer + done, record, scratch);
		rivet_watch_record_free(record);
		if (copied < 0)
			break;
		done += copied;
		cond_resched();
	}
	consume_skb(scratch);
	return done ?: copied ?: closed ? 0 : -EAGAIN;
}

static __poll_t watch_poll(struct file *file, poll_table *table)
{
	struct rivet_watch *watch = file->private_data;
	bool readable;

	poll_wait(file, &watch->wait, table);
	spin_lock_irq(&watch->lock);
	readable = watch->closed || !list_empty(&watch->records);
	spin_unlock_irq(&watch->lock);
	return readable ? EPOLLIN | EPOLLRDNORM : 0;
}

static void survey_qp(struct rivet_qp *qp, const void *watch)
{
	if (qp->history->watch != watch)
		return;

	rivet_qp_lock(qp);
	rivet_qp_report_trouble(qp, false);
	rivet_qp_unlock(qp);
}

static void survey_device(struct ib_device *ibdev, const struct rivet_watch *watch)
{
	struct rivet_port *port = to_rivet_port(ibdev);

	rivet_connections_survey(port, watch);
	rivet_qps_visit(port, survey_qp, watch);
}

static void remove_rules(struct ib_device *ibdev, const struct rivet_watch *watch)
{
	if (IS_ENABLED(CONFIG_RDMA_RIVET_FAULT))
		rivet_nl_remove_rules(ibdev, 0, watch->id);
}

static void visit_devices(const struct rivet_watch *watch,
			  void (*visit)(struct ib_device *, const struct rivet_watch *))
{
	unsigned long index = 0;
	struct ib_device *ibdev;

	while ((ibdev = rivet_device_get_from(index))) {
		visit(ibdev, watch);
		index = ibdev->index + 1;
		ib_device_put(ibdev);
	}
}

static long watch_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct rivet_watch *watch = file->private_data;
	struct rivet_watch_losses losses;

	if (cmd == RIVET_IOCTL_SURVEY) {
		visit_devices(watch, survey_device);
		return 0;
	}
	if (cmd != RIVET_IOCTL_LOSSES)
		return -ENOTTY;

	spin_lock_irq(&watch->lock);
	losses = watch->losses;
	spin_unlock_irq(&watch->lock);
	return copy_to_user((void __user *)arg, &losses, sizeof(losses)) ? -EFAULT : 0;
}

static int watch_release(struct inode *inode, struct file *file)
{
	visit_devices(file->private_data, remove_rules);
	rivet_watch_close(file->private_data);
	return 0;
}

static const struct file_operations watch_fops = {
	.owner = THIS_MODULE,
	.read = watch_read,
	.poll = watch_poll,
	.unlocked_ioctl = watch_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.release = watch_release,
};

static int open_watch(struct ib_device *ibdev, struct nlattr **data, struct netlink_ext_ack *extack)
{
	const struct nlattr *snaplen = data[RIVET_WATCH_A_SNAPLEN];
	u32 flags = data[RIVET_WATCH_A_FLAGS] ? nla_get_u32(data[RIVET_WATCH_A_FLAGS]) : 0;
	struct rivet_watch *watch;
	int fd;

	if (ibdev ? flags != RIVET_WATCH_PACKETS : !(flags & RIVET_WATCH_PROGRAMS)) {
		NL_SET_ERR_MSG(extack, "A watch is for programs, or for the packets of a device");
		return -EINVAL;
	}

	watch = rivet_watch_open(ibdev ? to_rivet_port(ibdev) : NULL, flags,
				 snaplen ? nla_get_u32(snaplen) : RIVET_MAX_PAYLOAD);
	if (watch == ERR_PTR(-EBUSY))
		NL_SET_ERR_MSG(extack, "A device or a process can have only one watch");
	else if (watch == ERR_PTR(-EDQUOT))
		NL_SET_ERR_MSG(extack, "This user has too many watches open");
	if (IS_ERR(watch))
		return PTR_ERR(watch);

	fd = anon_inode_getfd("[rivet-watch]", &watch_fops, watch, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		rivet_watch_close(watch);
	return fd;
}

static const struct rivet_nl_op ops[] = {
	[RIVET_WATCH_OP_OPEN] = {
		.open = open_watch,
		.policy = watch_policy,
		.max_attr = ARRAY_SIZE(watch_policy) - 1,
	},
};

int rivet_nl_add_watches(void)
{
	return rivet_nl_add_client(RIVET_NL_WATCHES, ops, ARRAY_SIZE(ops));
}
