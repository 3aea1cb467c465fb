// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The built-in models: the limits and features of real adapters, which a device can
 * imitate. The values were not measured on hardware, so each names its public source: the
 * output of `ibv_devinfo -v` in a bug report, or the code that decides the value.
 */
#include <rdma/rivet-netlink.h>

#include "model.h"

#define FACT(name, value, source) .facts[LIMIT_##name] = { value, source }

#define UCX(number)	"github.com/openucx/ucx/issues/" #number
#define OPEN_MPI	"github.com/open-mpi/ompi/pull/6137"
#define FIRE_FLYER	"github.com/deepseek-ai/3FS/issues/192"
#define DRIVER(file)	"Linux 6.12, drivers/infiniband/hw/" file
#define PROVIDER(file)	"rdma-core 65, providers/" file

static const struct model own = { RIVET_OWN_MODEL, "rivet's own limits" };

static const struct model connectx = {
	.name = "connectx",
	.description = "NVIDIA ConnectX-5 and ConnectX-6 (mlx5)",

	FACT(max_qp_wr, 32768, UCX(10317)),
	FACT(max_sge, 30, OPEN_MPI),
	FACT(max_sge_rd, 30, OPEN_MPI),
	/* A WQE has up to 1,024 bytes, of which an RC QP keeps 196 for headers. */
	FACT(max_inline_data, 828, PROVIDER("mlx5/verbs.c")),
	FACT(min_inline_data, 60, PROVIDER("mlx5/verbs.c")),
	FACT(max_msg_sz, 0x40000000, UCX(10430)),
	FACT(max_qp_rd_atom, 16, UCX(10317)),
	FACT(max_qp_init_rd_atom, 16, UCX(10317)),
	FACT(max_cqe, 4194303, UCX(10317)),
	FACT(max_srq_wr, 32767, UCX(10317)),
	FACT(max_srq_sge, 31, UCX(10317)),
	FACT(max_dm_size, 131072, UCX(10430)),
	FACT(max_qp, 131072, UCX(10317)),
	FACT(max_cq, 16777216, UCX(10317)),
	FACT(max_pd, 8388608, UCX(10317)),
	FACT(max_mr, 16777216, UCX(10317)),
	FACT(max_ah, 2147483647, UCX(10317)),
	FACT(max_mw, 16777216, UCX(10317)),
	FACT(max_srq, 8388608, UCX(10317)),
	FACT(max_mcast_grp, 2097152, UCX(10317)),
	FACT(max_mcast_qp_attach, 240, UCX(10317)),
	FACT(atomic_cap, 1, UCX(10317)),
	FACT(atomic_write, 0, DRIVER("mlx5/main.c")),
	FACT(flush, 0, DRIVER("mlx5/main.c")),
	FACT(uc, 1, PROVIDER("mlx5/verbs.c")),
	FACT(ud, 1, PROVIDER("mlx5/verbs.c")),
	FACT(xrc, 1, UCX(10317)),
	FACT(srq_resize, 0, DRIVER("mlx5/srq.c")),
	FACT(mw_type2, 1, UCX(10317)),
	FACT(odp, 1, UCX(10317)),
	FACT(odp_implicit, 1, UCX(10317)),
	FACT(ack_delay, 16, UCX(10317)),
	FACT(rd_atomic_errno, EINVAL, DRIVER("mlx5/qp.c")),
	FACT(send_errno, ENOMEM, PROVIDER("mlx5/qp.c")),
	FACT(recv_errno, EINVAL, PROVIDER("mlx5/qp.c")),
};

static const struct model e810 = {
	.name = "e810",
	.description = "Intel E810 in RoCE mode (irdma)",

	FACT(max_qp_wr, 8127, FIRE_FLYER),
	FACT(max_sge, 6, FIRE_FLYER),
	FACT(max_sge_rd, 6, FIRE_FLYER),
	FACT(max_inline_data, 101, DRIVER("irdma/user.h")),
	FACT(min_inline_data, 0, PROVIDER("irdma/uverbs.c")),
	FACT(max_msg_sz, 2147483647, DRIVER("irdma/user.h")),
	FACT(max_qp_rd_atom, 8, FIRE_FLYER),
	FACT(max_qp_init_rd_atom, 8, FIRE_FLYER),
	FACT(max_cqe, 1048574, FIRE_FLYER),
	FACT(max_fast_reg_pages, 262144, DRIVER("irdma/main.h")),
	FACT(max_dm_size, 0, PROVIDER("irdma/umain.c")),
	FACT(max_qp, 4092, FIRE_FLYER),
	FACT(max_cq, 8189, FIRE_FLYER),
	FACT(max_pd, 262141, FIRE_FLYER),
	FACT(max_mr, 4194301, FIRE_FLYER),
	FACT(max_ah, 131072, FIRE_FLYER),
	FACT(max_mw, 0, FIRE_FLYER),
	FACT(max_srq, 0, FIRE_FLYER),
	FACT(max_mcast_grp, 4096, FIRE_FLYER),
	FACT(max_mcast_qp_attach, 8, FIRE_FLYER),
	FACT(atomic_cap, 0, FIRE_FLYER),
	FACT(atomic_write, 0, FIRE_FLYER),
	FACT(flush, 0, FIRE_FLYER),
	FACT(uc, 0, PROVIDER("irdma/uverbs.c")),
	FACT(ud, 1, PROVIDER("irdma/uverbs.c")),
	FACT(xrc, 0, FIRE_FLYER),
	FACT(srq_resize, 0, FIRE_FLYER),
	FACT(mw_type2, 1, FIRE_FLYER),
	FACT(odp, 0, FIRE_FLYER),
	FACT(odp_implicit, 0, FIRE_FLYER),
	FACT(ack_delay, 0, FIRE_FLYER),
	FACT(qp_type_errno, EOPNOTSUPP, PROVIDER("irdma/uverbs.c")),
	FACT(count_errno, EOVERFLOW, DRIVER("irdma/main.h")),
	FACT(rd_atomic_errno, EINVAL, DRIVER("irdma/verbs.c")),
	FACT(send_errno, EINVAL, PROVIDER("irdma/uk.c")),
	FACT(recv_errno, EINVAL, PROVIDER("irdma/uk.c")),
};

/*
 * These values come from bnxt_re's source and not from the output of ibv_devinfo. Each is
 * the bound that the driver puts on what the firmware reports. Where chips differ, it is
 * the lowest.
 */
static const struct model bnxt = {
	.name = "bnxt",
	.description = "Broadcom NetXtreme-E and Thor (bnxt_re)",

	FACT(max_qp_wr, 4351, DRIVER("bnxt_re/qplib_sp.c")),
	FACT(max_sge, 6, DRIVER("bnxt_re/qplib_sp.c")),
	FACT(max_sge_rd, 6, DRIVER("bnxt_re/qplib_sp.c")),
	FACT(max_inline_data, 96, DRIVER("bnxt_re/qplib_sp.c")),
	FACT(min_inline_data, 0, PROVIDER("bnxt_re/verbs.c")),
	FACT(max_msg_sz, 0x40000000, DRIVER("bnxt_re/ib_verbs.c")),
	FACT(max_qp_rd_atom, 126, DRIVER("bnxt_re/qplib_sp.h")),
	FACT(max_qp_init_rd_atom, 126, DRIVER("bnxt_re/qplib_sp.h")),
	FACT(max_cqe, 1048575, DRIVER("bnxt_re/qplib_sp.h")),
	FACT(max_srq_sge, 6, PROVIDER("bnxt_re/main.h")),
	FACT(max_fast_reg_pages, 512, DRIVER("bnxt_re/ib_verbs.c")),
	FACT(max_dm_size, 0, PROVIDER("bnxt_re/main.c")),
	FACT(max_qp, 65536, DRIVER("bnxt_re/bnxt_re.h")),
	FACT(max_cq, 65536, DRIVER("bnxt_re/bnxt_re.h")),
	FACT(max_pd, 65536, DRIVER("bnxt_re/qplib_sp.c")),
	FACT(max_mr, 262144, DRIVER("bnxt_re/main.c")),
	/* The adapter reports memory windows, but its provider has no verb to allocate one. */
	FACT(max_mw, 0, PROVIDER("bnxt_re/main.c")),
	FACT(max_srq, 65535, DRIVER("bnxt_re/qplib_sp.c")),
	FACT(max_mcast_grp, 0, DRIVER("bnxt_re/ib_verbs.c")),
	FACT(max_mcast_qp_attach, 0, DRIVER("bnxt_re/ib_verbs.c")),
	/* The adapter supports atomics only in a PCIe slot that has PCIe atomics. */
	FACT(atomic_cap, 2, DRIVER("bnxt_re/ib_verbs.c")),
	FACT(atomic_write, 0, DRIVER("bnxt_re/ib_verbs.c")),
	FACT(flush, 0, DRIVER("bnxt_re/ib_verbs.c")),
	FACT(uc, 0, PROVIDER("bnxt_re/verbs.c")),
	FACT(ud, 1, PROVIDER("bnxt_re/verbs.c")),
	FACT(xrc, 0, PROVIDER("bnxt_re/verbs.c")),
	FACT(srq_resize, 0, DRIVER("bnxt_re/ib_verbs.c")),
	FACT(mw_type2, 0, PROVIDER("bnxt_re/main.c")),
	FACT(odp, 0, DRIVER("bnxt_re/ib_verbs.c")),
	FACT(odp_implicit, 0, DRIVER("bnxt_re/ib_verbs.c")),
	FACT(ack_delay, 16, DRIVER("bnxt_re/bnxt_re.h")),
	FACT(qp_type_errno, EINVAL, PROVIDER("bnxt_re/verbs.c")),
	FACT(count_errno, ENOMEM, DRIVER("bnxt_re/qplib_res.c")),
	FACT(rd_atomic_errno, 0, DRIVER("bnxt_re/ib_verbs.c")),
	FACT(send_errno, ENOMEM, PROVIDER("bnxt_re/verbs.c")),
	FACT(recv_errno, ENOMEM, PROVIDER("bnxt_re/verbs.c")),
};

static const struct model *const adapters[] = { &connectx, &e810, &bnxt };

/*
 * Builds the model "portable" from the lowest value that any adapter has for each limit.
 * Errnos have no such order, so they keep rivet's own values.
 */
static void make_portable(struct model *portable)
{
	*portable = (struct model){ "portable", "the tightest of these adapters' limits" };

	for (enum limit limit = 0; limit < LIMITS; limit++) {
		struct fact *tightest = &portable->facts[limit];

		for (size_t i = 0; i < ARRAY_SIZE(adapters) && !is_errno_limit(limit); i++) {
			const struct fact *fact = &adapters[i]->facts[limit];

			if (fact->source && (!tightest->source || fact->value < tightest->value))
				*tightest = *fact;
		}
	}
}

/* Copies the built-in model number @index. Returns false if there is no such model. */
bool builtin_model(size_t index, struct model *model)
{
	if (!index)
		*model = own;
	else if (index <= ARRAY_SIZE(adapters))
		*model = *adapters[index - 1];
	else if (index == ARRAY_SIZE(adapters) + 1)
		make_portable(model);
	else
		return false;
	return true;
}

/*
 * Returns the built-in model for a vendor_id, which some drivers give as an IEEE OUI and
 * others as a PCI vendor ID. An unknown vendor gets rivet's own model.
 */
const struct model *vendors_model(uint64_t vendor_id)
{
	switch (vendor_id) {
	case 0x02c9:
	case 0x15b3:
		return &connectx;
	case 0x8086:
		return &e810;
	case 0x14e4:
		return &bnxt;
	default:
		return &own;
	}
}
