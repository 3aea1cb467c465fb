// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Asks a device for one feature after another, and prints "name|yes" or "name|no".
 * The names are the rows in Documentation/verbs.md. The exit frees what was made.
 */
#include <err.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <linux/udmabuf.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE		4096
#define WRITABLE	IBV_ACCESS_LOCAL_WRITE
#define ON_DEMAND	(WRITABLE | IBV_ACCESS_ON_DEMAND)

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static _Alignas(PAGE) char memory[2][PAGE];

static void row(const char *name, bool works)
{
	printf("%s|%s\n", name, works ? "yes" : "no");
}

static struct ibv_qp *qp_of(enum ibv_qp_type type, uint64_t send_ops)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { 1, 1, 1, 1, 0 },
		.qp_type = type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | (send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = pd,
		.send_ops_flags = send_ops,
	};

	return ibv_create_qp_ex(context, &attr);
}

static struct ibv_mr *region(int access)
{
	return ibv_reg_mr(pd, memory[0], PAGE, access);
}

static bool registers_again(int change)
{
	return !ibv_rereg_mr(region(WRITABLE), change, pd, memory[1], PAGE,
			     change & IBV_REREG_MR_CHANGE_ACCESS ? IBV_ACCESS_REMOTE_READ : 0);
}

static bool prefetches(void)
{
	struct ibv_mr *mr = region(ON_DEMAND);
	struct ibv_sge sge = { (uintptr_t)memory[0], PAGE, mr ? mr->lkey : 0 };

	return mr && !ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH, IBV_ADVISE_MR_FLAG_FLUSH,
				    &sge, 1);
}

static bool registers_dmabuf(void)
{
	int memfd = memfd_create("buffer", MFD_ALLOW_SEALING), fd;
	struct udmabuf_create create = { .memfd = memfd, .size = PAGE };

	if (ftruncate(memfd, PAGE) || fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK))
		err(1, "memfd");
	fd = ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE, &create);
	if (fd < 0)
		err(1, "udmabuf");
	return ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, fd, WRITABLE);
}

static bool extended_cq(uint64_t fields)
{
	return ibv_create_cq_ex(context,
				&(struct ibv_cq_init_attr_ex){ .cqe = 1, .wc_flags = fields });
}

/* Only a QP in RTS answers, and one of UD gets there without a peer. */
static bool keeps_data_in_order(void)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};
	struct ibv_qp *qp = qp_of(IBV_QPT_UD, 0);
	struct ibv_qp_attr attr = { .port_num = 1 };

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		if (!qp || ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]))
			return false;
	return ibv_query_qp_data_in_order(qp, IBV_WR_SEND, 0);
}

static bool imports(void)
{
	struct ibv_context *other = ibv_import_device(dup(context->cmd_fd));
	struct ibv_pd *view = other ? ibv_import_pd(other, pd->handle) : NULL;

	return view && ibv_import_mr(view, region(0)->handle);
}

static void ask_for_queues(const struct ibv_device_attr *attr)
{
	struct ibv_xrcd_init_attr xrcd = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};

	row("RC", qp_of(IBV_QPT_RC, 0));
	row("UC", qp_of(IBV_QPT_UC, 0));
	row("UD and multicast", qp_of(IBV_QPT_UD, 0) && attr->max_mcast_grp);
	row("XRC", ibv_open_xrcd(context, &xrcd) && qp_of(IBV_QPT_XRC_SEND, 0));
	row("raw packet QPs", qp_of(IBV_QPT_RAW_PACKET, 0));
	row("SRQs", ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } }));
	row("atomics", attr->atomic_cap != IBV_ATOMIC_NONE);
	row("`ibv_wr_*` calls", qp_of(IBV_QPT_RC, IBV_QP_EX_WITH_SEND));
	row("flush and atomic write",
	    qp_of(IBV_QPT_RC, IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_ATOMIC_WRITE));
	row("data in order", keeps_data_in_order());
	row("extended CQs", extended_cq(IBV_WC_EX_WITH_BYTE_LEN));
	row("completion timestamps", extended_cq(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP));
}

static void ask_for_memory(const struct ibv_device_attr *attr)
{
	row("fast registration", attr->device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS);
	row("memory windows", ibv_alloc_mw(pd, IBV_MW_TYPE_1) && ibv_alloc_mw(pd, IBV_MW_TYPE_2));
	row("re-registration of rights", registers_again(IBV_REREG_MR_CHANGE_ACCESS));
	row("re-registration of memory", registers_again(IBV_REREG_MR_CHANGE_TRANSLATION));
	row("on-demand paging", region(ON_DEMAND));
	row("implicit on-demand paging", ibv_reg_mr(pd, NULL, SIZE_MAX, ON_DEMAND));
	row("prefetch", prefetches());
	row("relaxed ordering", region(WRITABLE | IBV_ACCESS_RELAXED_ORDERING));
	row("device memory", ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){ .length = PAGE }));
	row("the null region", ibv_alloc_null_mr(pd));
	row("dma-buf regions", registers_dmabuf());
}

int main(int argc, char **argv)
{
	struct ibv_device **device = ibv_get_device_list(NULL);
	struct ibv_device_attr attr;

	if (argc != 2)
		errx(2, "usage: features DEVICE");
	while (device && *device && strcmp(ibv_get_device_name(*device), argv[1]))
		device++;
	context = device && *device ? ibv_open_device(*device) : NULL;
	if (!context || ibv_query_device(context, &attr))
		err(1, "%s", argv[1]);
	pd = ibv_alloc_pd(context);
	cq = ibv_create_cq(context, 16, NULL, NULL, 0);
	if (!pd || !cq)
		err(1, "a PD and a CQ");

	ask_for_queues(&attr);
	ask_for_memory(&attr);
	row("thread domains", ibv_alloc_td(context, &(struct ibv_td_init_attr){}));
	row("parent domains",
	    ibv_alloc_parent_domain(context, &(struct ibv_parent_domain_init_attr){ .pd = pd }));
	row("importing objects", imports());
	return 0;
}
