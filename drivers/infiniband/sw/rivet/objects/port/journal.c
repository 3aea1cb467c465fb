// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Keeps a port's recent findings for `rivet why`, and hands findings to watches. */
#include <linux/pid.h>

#include "objects/watch.h"

struct journal_entry {
	struct list_head node;
	u64 serial;
	const struct task_struct *hit;	/* whose verb a rule has failed; only compared */
	struct rivet_finding finding;	/* holds a reference to its owner's pid */
};

void rivet_journal_init(struct rivet_journal *journal)
{
	spin_lock_init(&journal->lock);
	INIT_LIST_HEAD(&journal->entries);
}

static void drop(struct rivet_journal *journal, struct journal_entry *entry)
{
	journal->counts[entry->finding.kind]--;
	list_del(&entry->node);
	put_pid(entry->finding.qp.owner.pid);
	kfree(entry);
}

void rivet_journal_cleanup(struct rivet_journal *journal)
{
	struct journal_entry *entry, *next;

	list_for_each_entry_safe(entry, next, &journal->entries, node)
		drop(journal, entry);
}

/* A program that retries a verb in a loop takes one entry, and not all of them. */
static bool repeats(const struct rivet_finding *new, const struct rivet_finding *old)
{
	return new->kind == old->kind && new->kind <= RIVET_FINDING_INJECTED &&
	       new->qp.owner.pid == old->qp.owner.pid && new->qp.qpn == old->qp.qpn &&
	       new->rule == old->rule && new->err == old->err && !strcmp(new->call, old->call) &&
	       !strcmp(new->text, old->text);
}

/* Drops the entry that @new repeats, or else the oldest of its kind if there are too many. */
static void make_room(struct rivet_journal *journal, struct rivet_finding *new)
{
	struct journal_entry *entry, *oldest = NULL;

	list_for_each_entry(entry, &journal->entries, node) {
		if (repeats(new, &entry->finding)) {
			new->times = min(entry->finding.times, U32_MAX - 1) + 1;
			drop(journal, entry);
			return;
		}
		if (!oldest && entry->finding.kind == new->kind)
			oldest = entry;
	}
	if (journal->counts[new->kind] == RIVET_KEPT_FINDINGS)
		drop(journal, oldest);
}

/* Returns the new entry's serial number, or 0 if memory is short. Any context may call it. */
u64 rivet_journal_add(struct rivet_journal *journal, const struct rivet_finding *finding)
{
	struct journal_entry *entry = kmalloc(sizeof(*entry), GFP_ATOMIC | __GFP_NOWARN);
	unsigned long flags;
	u64 serial;

	if (!entry)
		return 0;

	entry->finding = *finding;
	entry->finding.time = finding->time ?: ktime_get_boottime();
	entry->finding.times = finding->times ?: 1;
	entry->hit = finding->kind == RIVET_FINDING_INJECTED && in_task() ? current : NULL;
	get_pid(finding->qp.owner.pid);

	spin_lock_irqsave(&journal->lock, flags);
	make_room(journal, &entry->finding);
	serial = ++journal->last_serial;
	entry->serial = serial;
	journal->counts[finding->kind]++;
	list_add_tail(&entry->node, &journal->entries);
	spin_unlock_irqrestore(&journal->lock, flags);
	return serial;
}

/* Removes an entry that is out of date, unless it is gone already or @serial is 0. */
void rivet_journal_forget(struct rivet_journal *journal, u64 serial)
{
	struct journal_entry *entry;
	unsigned long flags;

	if (!serial)
		return;

	spin_lock_irqsave(&journal->lock, flags);
	list_for_each_entry(entry, &journal->entries, node) {
		if (entry->serial == serial) {
			drop(journal, entry);
			break;
		}
	}
	spin_unlock_irqrestore(&journal->lock, flags);
}

/*
 * Returns the number of the rule that has just made a verb of the current thread fail with
 * @err, or 0. The provider sees only the errno, and would blame the verb's arguments.
 */
u32 rivet_journal_claim_hit(struct rivet_journal *journal, u16 err)
{
	struct journal_entry *entry;
	u32 rule = 0;

	spin_lock_irq(&journal->lock);
	list_for_each_entry(entry, &journal->entries, node) {
		if (entry->hit != current || entry->finding.qp.owner.pid != task_tgid(current))
			continue;
		entry->hit = NULL;
		rule = entry->finding.err == err ? entry->finding.rule : 0;
	}
	spin_unlock_irq(&journal->lock);
	return rule;
}

/*
 * Copies the oldest finding whose serial number is above @after. Returns that number, and the
 * caller must put the owner's pid; or returns 0 if there is none.
 */
u64 rivet_journal_next(struct rivet_journal *journal, u64 after, struct rivet_finding *finding)
{
	struct journal_entry *entry;
	u64 serial = 0;

	spin_lock_irq(&journal->lock);
	list_for_each_entry(entry, &journal->entries, node) {
		if (entry->serial > after) {
			serial = entry->serial;
			*finding = entry->finding;
			get_pid(finding->qp.owner.pid);
			break;
		}
	}
	spin_unlock_irq(&journal->lock);
	return serial;
}

/* @watch may be NULL. Any context may call it. */
void rivet_tell_watch(struct rivet_watch *watch, const struct rivet_port *port,
		      const struct rivet_finding *finding)
{
	struct rivet_watch_record *record;
	struct rivet_finding *copy;

	record = watch ? rivet_watch_begin(watch, port, RIVET_RECORD_FINDING, sizeof(*copy)) : NULL;
	if (!record)
		return;

	/* The record's own reference keeps the pid in the copy valid. */
	rivet_watch_sign(record, &finding->qp.owner);
	copy = (void *)record->data;
	*copy = *finding;
	copy->time = finding->time ?: ktime_get_boottime();
	rivet_watch_add(watch, record);
}
