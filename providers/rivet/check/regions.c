// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wraps the verbs of memory regions and windows. */
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check/check.h"

#define REMOTE_CHANGES	(IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define WRITABLE	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_CHANGES)
#define FLUSH_PERSISTENT (1 << 9)
#define KNOWN_ACCESS	(0x3ff | IBV_ACCESS_OPTIONAL_FIRST * 0x3ff)

const char *const rivet_access_names[32] = {
	"IBV_ACCESS_LOCAL_WRITE", "IBV_ACCESS_REMOTE_WRITE", "IBV_ACCESS_REMOTE_READ",
	"IBV_ACCESS_REMOTE_ATOMIC", "IBV_ACCESS_MW_BIND", "IBV_ACCESS_ZERO_BASED",
	"IBV_ACCESS_ON_DEMAND", "IBV_ACCESS_HUGETLB", "IBV_ACCESS_FLUSH_GLOBAL",
	"IBV_ACCESS_FLUSH_PERSISTENT", [20] = "IBV_ACCESS_RELAXED_ORDERING",
};

/* The RDMA core of Linux 6.1 answers EINVAL if the device has no on-demand paging. */
static bool is_unsupported(const struct verb *verb, uint32_t access)
{
	if (verb->err == EINVAL && (access & IBV_ACCESS_ON_DEMAND))
		return !(rivet_verb_device(verb).odp_caps.general_caps & IBV_ODP_SUPPORT);
	return verb->err == EOPNOTSUPP;
}

static bool explain_access(struct verb *verb, uint32_t access)
{
	char names[MAX_TEXT];

	if ((access & REMOTE_CHANGES) && !(access & IBV_ACCESS_LOCAL_WRITE))
		return rivet_refuse(verb, "access-flags",
				    "access has %s, which needs IBV_ACCESS_LOCAL_WRITE too",
				    rivet_flag_names(names, rivet_access_names,
						     access & REMOTE_CHANGES));
	if (access & ~KNOWN_ACCESS)
		return rivet_refuse(verb, "access-flags", "access has the unknown bits %#x",
				    access & ~KNOWN_ACCESS);
	if (!is_unsupported(verb, access))
		return false;

	access &= IBV_ACCESS_ON_DEMAND | FLUSH_PERSISTENT | FLUSH_PERSISTENT >> 1;
	return access && rivet_refuse(verb, "unsupported", "the device cannot give this region %s",
				      rivet_flag_names(names, rivet_access_names, access));
}

static uint64_t pinned_bytes(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	unsigned long long kib = 0;
	char line[128];

	while (status && fgets(line, sizeof(line), status))
		if (!strncmp(line, "VmPin:", strlen("VmPin:")))
			kib = strtoull(line + strlen("VmPin:"), NULL, 10);
	if (status)
		fclose(status);
	return kib * 1024;
}

static bool explain_memlock(struct verb *verb, uint64_t bytes)
{
	struct rlimit limit;
	uint64_t pinned;

	if ((verb->err != ENOMEM && verb->err != EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) ||
	    limit.rlim_cur == RLIM_INFINITY)
		return false;
	pinned = pinned_bytes();
	if (pinned + bytes <= limit.rlim_cur)
		return false;

	verb->flags |= RIVET_NOTE_MAY_BE_PROBE;
	return rivet_refuse(verb, "memlock",
			    "it would pin %" PRIu64 " KiB beside %" PRIu64
			    " KiB, and the memory-lock limit (ulimit -l) is %" PRIu64 " KiB",
			    bytes / 1024, pinned / 1024,
			    (uint64_t)limit.rlim_cur / 1024);
}

static void explain_range(struct verb *verb, void *addr, size_t length, uint64_t iova,
			  uint32_t access)
{
	size_t page = sysconf(_SC_PAGESIZE), offset = (uintptr_t)addr % page;

	if (explain_access(verb, access))
		return;

	if (verb->err == EINVAL && !length) {
		rivet_refuse(verb, "bad-memory", "length is 0");
	} else if (verb->err == EINVAL && offset != iova % page) {
		rivet_refuse(verb, "bad-memory", "iova and addr differ in their offset in a page");
	} else if (verb->err == EINVAL) {
		rivet_refuse(verb, "bad-memory", "length is %zu, which %s", length,
			     "wraps around, or covers all memory without being implicit on-demand");
	} else if (verb->err == EFAULT &&
		   msync((char *)addr - offset, length + offset, MS_ASYNC)) {
		rivet_refuse(verb, "bad-memory", "%s", addr ?
			     "not all of the range from addr on is mapped" : "addr is NULL");
	} else if (verb->err == EFAULT) {
		verb->flags |= RIVET_NOTE_MAY_BE_PROBE;
		rivet_refuse(verb, "bad-memory", "%s", access & WRITABLE ?
			     "access allows writing, and the memory is read-only or not pinnable" :
			     "the memory at addr cannot be read or pinned");
	} else if (!explain_memlock(verb, align_up(length + offset, page))) {
		rivet_refuse_count(verb, "regions", "max_mr",
				   rivet_verb_device(verb).orig_attr.max_mr);
	}
}

/* @addr is NULL if the region's memory is not the program's own, or may be paged out. */
static void track(struct verb *verb, struct ibv_mr *mr, struct ibv_pd *pd, const void *dm,
		  const void *addr, uint64_t length, uint64_t iova, uint32_t access)
{
	rivet_track(verb, &(struct object){
		.address = mr, .kind = "MR", .number = mr->handle, .uses = { pd, dm },
		.has_key = true, .lkey = mr->lkey, .length = length,
		.iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova,
		.host = access & IBV_ACCESS_ON_DEMAND ? 0 : (uintptr_t)addr,
	});
	snprintf(verb->result, sizeof(verb->result), "MR %u, key %#x", mr->handle, mr->lkey);
	if (access & IBV_ACCESS_ON_DEMAND)
		rivet_verb_needs(verb, length == SIZE_MAX ? "odp_implicit" : "odp", 1);
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			     int access)
{
	struct ibv_mr *mr = rivet_reg_mr(pd, addr, length, iova, access);
	char names[MAX_TEXT];
	struct verb verb;

	if (!verb_created(&verb, pd->context, "ibv_reg_mr", mr))
		return mr;
	rivet_verb_arguments(&verb, "PD %u, addr=%p, length=%zu, iova=%#" PRIx64 ", access=%s",
			     pd->handle, addr, length, iova,
			     rivet_flag_names(names, rivet_access_names, access));
	if (mr)
		track(&verb, mr, pd, NULL, addr, length, iova, access);
	else
		explain_range(&verb, addr, length, iova, access);
	rivet_verb_end(&verb);
	return mr;
}

static struct ibv_mr *alloc_null_mr(struct ibv_pd *pd)
{
	struct ibv_mr *mr = rivet_alloc_null_mr(pd);
	struct verb verb;

	if (!verb_created(&verb, pd->context, "ibv_alloc_null_mr", mr))
		return mr;
	rivet_verb_arguments(&verb, "PD %u", pd->handle);
	if (mr)
		track(&verb, mr, pd, NULL, NULL, 0, 0, 0);
	else
		rivet_refuse_count(&verb, "regions", "max_mr",
				   rivet_verb_device(&verb).orig_attr.max_mr);
	rivet_verb_end(&verb);
	return mr;
}

static void explain_dmabuf(struct verb *verb, int fd, uint32_t access)
{
	if (fd < 0) {
		/* This is how libraries find out whether a device has the verb at all. */
		verb->flags |= RIVET_NOTE_PROBE;
		rivet_refuse(verb, "bad-memory", "fd is %d", fd);
	} else if (explain_access(verb, access)) {
		return;
	} else if (verb->err == EOPNOTSUPP) {
		rivet_refuse(verb, "unsupported", "rivet takes only the system heap, and %s",
			     "udmabuf except on Linux 6.11 to 6.12.47 and 6.13 to 6.16.0");
	} else if (verb->err == EACCES) {
		rivet_refuse(verb, "bad-memory", "access allows writing, and fd is read-only");
	} else if (verb->err == EBADF || verb->err == EINVAL) {
		rivet_refuse(verb, "bad-memory", "fd is no dma-buf, or %s",
			     "offset, length and iova do not describe a part of it");
	}
}

static struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				    uint64_t iova, int fd, int access)
{
	struct ibv_mr *mr = rivet_reg_dmabuf_mr(pd, offset, length, iova, fd, access);
	char names[MAX_TEXT];
	struct verb verb;

	if (!verb_created(&verb, pd->context, "ibv_reg_dmabuf_mr", mr))
		return mr;
	rivet_verb_arguments(&verb, "PD %u, offset=%" PRIu64 ", length=%zu, fd=%d, access=%s",
			     pd->handle, offset, length, fd,
			     rivet_flag_names(names, rivet_access_names, access));
	if (mr)
		track(&verb, mr, pd, NULL, NULL, length, iova, access);
	else
		explain_dmabuf(&verb, fd, access);
	rivet_verb_end(&verb);
	return mr;
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				size_t length, unsigned int access)
{
	struct ibv_mr *mr = rivet_reg_dm_mr(pd, dm, offset, length, access);
	char names[MAX_TEXT];
	struct verb verb;

	if (!verb_created(&verb, pd->context, "ibv_reg_dm_mr", mr))
		return mr;
	rivet_verb_arguments(&verb, "PD %u, DM %u, dm_offset=%" PRIu64 ", length=%zu, access=%s",
			     pd->handle, dm->handle, offset, length,
			     rivet_flag_names(names, rivet_access_names, access));
	if (mr)
		track(&verb, mr, pd, dm, NULL, length, 0, access);
	else if (!(access & IBV_ACCESS_ZERO_BASED))
		rivet_refuse(&verb, "access-flags", "access lacks IBV_ACCESS_ZERO_BASED");
	else if (!explain_access(&verb, access) && verb.err == EINVAL)
		rivet_refuse(&verb, "bad-memory", "dm_offset and length are not within the DM");
	rivet_verb_end(&verb);
	return mr;
}

static void explain_rereg(struct verb *verb, int flags, void *addr, size_t length, uint32_t access)
{
	if (verb->err == EBUSY)
		rivet_refuse(verb, "in-use", "a memory window is still bound to the region");
	else if (verb->err == EACCES)
		rivet_refuse(verb, "access-flags",
			     "the region was pinned for reading only, so it needs IBV_REREG_MR_CHANGE_TRANSLATION");
	else if (flags & IBV_REREG_MR_CHANGE_TRANSLATION)
		explain_range(verb, addr, length, (uintptr_t)addr, access);
	else
		explain_access(verb, access);
}

static int rereg_mr(struct verbs_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		    int access)
{
	struct ibv_context *context = mr->ibv_mr.context;
	struct object *old = rivet_untrack(context, mr);
	int err = rivet_rereg_mr(mr, flags, pd, addr, length, access);
	char names[MAX_TEXT];
	struct verb verb;

	if (!verb_returned(&verb, context, "ibv_rereg_mr", err))
		return err;
	rivet_verb_arguments(&verb, "MR %u, flags=%#x, addr=%p, length=%zu, access=%s",
			     mr->ibv_mr.handle, flags, addr, length,
			     rivet_flag_names(names, rivet_access_names, access));
	if (!(flags & IBV_REREG_MR_CHANGE_PD))
		pd = mr->ibv_mr.pd;
	if (!(flags & IBV_REREG_MR_CHANGE_ACCESS))
		access = mr->access;

	if (err)
		explain_rereg(&verb, flags, addr, length, access);
	else if (flags & IBV_REREG_MR_CHANGE_TRANSLATION)
		track(&verb, &mr->ibv_mr, pd, NULL, addr, length, (uintptr_t)addr, access);
	else if (old)
		track(&verb, &mr->ibv_mr, pd, NULL, (void *)old->host, old->length, old->iova, 0);
	rivet_verb_destroyed(&verb, old);
	return err;
}

static int dereg_mr(struct verbs_mr *mr)
{
	struct ibv_context *context = mr->ibv_mr.context;
	struct object *object = rivet_untrack(context, mr);
	int err = rivet_dereg_mr(mr);
	struct verb verb;

	if (!verb_returned(&verb, context, "ibv_dereg_mr", err))
		return err;
	rivet_refuse_in_use(&verb, "region", mr, "a memory window that is bound to it");
	rivet_verb_destroyed(&verb, object);
	return err;
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		     struct ibv_sge *list, uint32_t count)
{
	int err = rivet_advise_mr(pd, advice, flags, list, count);
	struct verb verb;

	if (!verb_returned(&verb, pd->context, "ibv_advise_mr", err))
		return err;
	rivet_verb_arguments(&verb, "PD %u, advice=%d, flags=%#x, num_sge=%u", pd->handle, advice,
			     flags, count);
	if (err == ENOENT)
		rivet_refuse(&verb, "bad-argument", "an entry of sg_list has an unknown lkey");
	else if (err == EPERM)
		rivet_refuse(&verb, "bad-argument", "%s, or may not be written",
			     "an entry of sg_list is in a region of another PD");
	else if (err == EFAULT)
		rivet_refuse(&verb, "bad-memory", "an entry of sg_list is %s",
			     "outside its region, or not mapped");
	else if (err == EINVAL)
		rivet_refuse(&verb, "bad-argument", "%s, or an entry is not in an on-demand region",
			     "advice or flags is unknown, sg_list is empty");
	rivet_verb_end(&verb);
	return err;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = rivet_alloc_mw(pd, type);
	struct verb verb;

	if (!verb_created(&verb, pd->context, "ibv_alloc_mw", mw))
		return mw;
	rivet_verb_arguments(&verb, "PD %u, type=%d", pd->handle, type);
	if (mw) {
		rivet_track(&verb, &(struct object){ .address = mw, .kind = "MW",
			    .number = mw->handle, .uses = { pd } });
		rivet_verb_needs(&verb, "max_mw", 1);
		rivet_verb_needs(&verb, "mw_type2", type == IBV_MW_TYPE_2);
	} else if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2) {
		rivet_refuse(&verb, "bad-argument", "type is %d, and not 1 or 2", type);
	} else {
		rivet_refuse_count(&verb, "memory windows", "max_mw",
				   rivet_verb_device(&verb).orig_attr.max_mw);
	}
	rivet_verb_end(&verb);
	return mw;
}

static int dealloc_mw(struct ibv_mw *mw)
{
	struct ibv_context *context = mw->context;
	struct object *object = rivet_untrack(context, mw);
	int err = rivet_dealloc_mw(mw);
	struct verb verb;

	if (verb_returned(&verb, context, "ibv_dealloc_mw", err))
		rivet_verb_destroyed(&verb, object);
	return err;
}

const struct verbs_context_ops rivet_checked_regions = {
	.advise_mr = advise_mr,
	.alloc_mw = alloc_mw,
	.alloc_null_mr = alloc_null_mr,
	.dealloc_mw = dealloc_mw,
	.dereg_mr = dereg_mr,
	.reg_dm_mr = reg_dm_mr,
	.reg_dmabuf_mr = reg_dmabuf_mr,
	.reg_mr = reg_mr,
	.rereg_mr = rereg_mr,
};
