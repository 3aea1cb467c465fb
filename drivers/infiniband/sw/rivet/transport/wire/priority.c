// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * ConnectX puts the low three bits of the service level into the VLAN tag.
 *
 * A VLAN netdev knows only one way to set that field: it looks skb->priority up
 * in its egress map, which is empty by default. And rdma_cm has already used that
 * map to derive the service level, so it must not apply a second time. Our packets
 * therefore carry an skb->priority that is in no map, and a netfilter hook on the
 * netdev below the VLAN writes the field once the tag is there.
 */
#include <linux/netfilter.h>

#include "transport/wire/priority.h"

/*
 * The egress hook on one netdev. It stays until the netdev leaves its namespace or the module
 * is unloaded, and is not removed with the last GID. GIDs are deleted without the RTNL, so the
 * netdev could be changing its namespace just then, and netfilter would fail to find the hook.
 */
struct rivet_tagger {
	struct list_head node;
	struct nf_hook_ops ops;
};

static LIST_HEAD(taggers);
static DEFINE_MUTEX(taggers_lock);	/* guards taggers; nests inside the RTNL */

static u16 with_priority(u16 tci, const struct sk_buff *skb)
{
	return (tci & ~VLAN_PRIO_MASK) | (skb->priority & RIVET_SL_PRIORITY) << VLAN_PRIO_SHIFT;
}

static unsigned int write_priority(void *priv, struct sk_buff *skb,
				   const struct nf_hook_state *state)
{
	struct vlan_ethhdr *header;

	if ((skb->priority & ~RIVET_SL_PRIORITY) != RIVET_PRIORITY_MARK)
		return NF_ACCEPT;

	/* The tag is in the frame itself if the VLAN has reorder_hdr off. */
	if (skb_vlan_tag_present(skb)) {
		skb->vlan_tci = with_priority(skb->vlan_tci, skb);
	} else if (eth_type_vlan(skb->protocol) && !skb_ensure_writable(skb, VLAN_ETH_HLEN)) {
		header = (struct vlan_ethhdr *)skb->data;
		header->h_vlan_TCI = htons(with_priority(ntohs(header->h_vlan_TCI), skb));
	}
	return NF_ACCEPT;
}

static int note_vlan(struct net_device *ndev, struct netdev_nested_priv *real)
{
	if (is_vlan_dev(ndev))
		real->data = vlan_dev_real_dev(ndev);
	return !!real->data;
}

/* The netdev that gets the tagged packets of @ndev, with a reference; or NULL. */
static struct net_device *get_real_netdev(struct net_device *ndev)
{
	struct netdev_nested_priv real = {};

	rcu_read_lock();
	if (!note_vlan(ndev, &real))
		netdev_walk_all_lower_dev_rcu(ndev, note_vlan, &real);
	dev_hold(real.data);
	rcu_read_unlock();
	return real.data;
}

static struct rivet_tagger *find_tagger(const struct net_device *ndev)
{
	struct rivet_tagger *tagger;

	lockdep_assert_held(&taggers_lock);

	list_for_each_entry(tagger, &taggers, node)
		if (tagger->ops.dev == ndev)
			return tagger;
	return NULL;
}

static int add_tagger(struct net_device *ndev)
{
	struct rivet_tagger *tagger = kzalloc(sizeof(*tagger), GFP_KERNEL);
	int err;

	if (!tagger)
		return -ENOMEM;

	/*
	 * The hook runs first, so that an administrator's rules see the priority and can change
	 * it.
	 */
	tagger->ops = (struct nf_hook_ops){
		.hook = write_priority,
		.dev = ndev,
		.pf = NFPROTO_NETDEV,
		.hooknum = NF_NETDEV_EGRESS,
		.priority = INT_MIN,
	};
	err = nf_register_net_hook(dev_net(ndev), &tagger->ops);
	if (err)
		kfree(tagger);
	else
		list_add(&tagger->node, &taggers);
	return err;
}

/* Installs the egress hook below a new GID's VLAN, if it has one. May sleep. */
int rivet_priority_serve(struct rivet_gid *gid)
{
	struct net_device *real = get_real_netdev(gid->ndev);
	int err = 0;

	gid->tagged = real;
	if (!real)
		return 0;

	/*
	 * reg_state changes before netdev_event() takes taggers_lock. So either no hook is
	 * added to a netdev that is being unregistered, or netdev_event() finds and removes it.
	 */
	mutex_lock(&taggers_lock);
	if (real->reg_state == NETREG_REGISTERED && !find_tagger(real))
		err = add_tagger(real);
	mutex_unlock(&taggers_lock);
	dev_put(real);
	return err;
}

static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *ndev = netdev_notifier_info_to_dev(info);
	struct rivet_tagger *tagger;

	if (event != NETDEV_UNREGISTER)
		return NOTIFY_DONE;

	mutex_lock(&taggers_lock);
	tagger = find_tagger(ndev);
	if (tagger) {
		nf_unregister_net_hook(dev_net(ndev), &tagger->ops);
		list_del(&tagger->node);
	}
	mutex_unlock(&taggers_lock);

	/* Packets may still be in the hook, and whoever lists hooks may be reading @ops. */
	if (tagger)
		synchronize_net();
	kfree(tagger);
	return NOTIFY_DONE;
}

static struct notifier_block netdev_notifier = {
	.notifier_call = netdev_event,
};

int rivet_priority_init(void)
{
	return register_netdevice_notifier(&netdev_notifier);
}

/* Unregistering a notifier replays NETDEV_UNREGISTER for every netdev, which removes all hooks. */
void rivet_priority_exit(void)
{
	unregister_netdevice_notifier(&netdev_notifier);
}
