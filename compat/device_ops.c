// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Gives the driver's operations the signatures that this kernel expects. */
#ifdef RIVET_OWN_DEVICE_OPS
/* The driver's functions that are called through a wrapper. They are the same for all devices. */
static struct rivet_compat_ops driver;

#ifdef RIVET_HAVE_CREATE_CQ_BUNDLE
static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
		     struct uverbs_attr_bundle *attrs)
{
	return driver.create_cq(cq, attr, attrs);
}
#else
static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr, struct ib_udata *udata)
{
	return driver.create_cq(cq, attr, !udata ? NULL :
				container_of(udata, struct uverbs_attr_bundle, driver_udata));
}
#endif

#ifdef RIVET_HAVE_RESIZE_CQ_UNSIGNED
static int resize_cq(struct ib_cq *cq, unsigned int cqe, struct ib_udata *udata)
#else
static int resize_cq(struct ib_cq *cq, int cqe, struct ib_udata *udata)
#endif
{
	return driver.resize_user_cq(cq, cqe, udata);
}

#ifndef RIVET_HAVE_REG_MR_DMAH
static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
				 struct ib_udata *udata)
{
	return driver.reg_user_mr(pd, start, length, iova, access, NULL, udata);
}

/* The type of the last argument varies between kernels. The driver ignores it, so pass NULL. */
#ifdef RIVET_HAVE_DMABUF_MR_UDATA
static struct ib_mr *reg_user_mr_dmabuf(struct ib_pd *pd, u64 offset, u64 length, u64 iova, int fd,
					int access, struct ib_udata *udata)
#else
static struct ib_mr *reg_user_mr_dmabuf(struct ib_pd *pd, u64 offset, u64 length, u64 iova, int fd,
					int access, struct uverbs_attr_bundle *attrs)
#endif
{
	return driver.reg_user_mr_dmabuf(pd, offset, length, iova, fd, access, NULL, NULL);
}
#endif

#ifndef RIVET_HAVE_COUNTER_BIND_PORT
static int counter_bind_qp(struct rdma_counter *counter, struct ib_qp *qp)
{
	return driver.counter_bind_qp(counter, qp, counter->port);
}

static int counter_unbind_qp(struct ib_qp *qp)
{
	return driver.counter_unbind_qp(qp, qp->port);
}
#endif

#define COPY(name) own.name = ops->name;
#define WRAP(name, member, wrapper) \
	if (ops->name) { \
		WRITE_ONCE(driver.name, ops->name); \
		own.member = wrapper; \
	}

void rivet_compat_set_ops(struct ib_device *ibdev, const struct rivet_compat_ops *ops)
{
	/* The structure is too large for the stack. */
	static struct ib_device_ops own;
	static DEFINE_MUTEX(own_lock);

	mutex_lock(&own_lock);
	memset(&own, 0, sizeof(own));
	RIVET_UNCHANGED_OPS(COPY)
	WRAP(create_cq, create_cq, create_cq)
#ifdef RIVET_HAVE_RESIZE_USER_CQ
	WRAP(resize_user_cq, resize_user_cq, resize_cq)
#else
	WRAP(resize_user_cq, resize_cq, resize_cq)
#endif
#ifdef RIVET_HAVE_REG_MR_DMAH
	COPY(reg_user_mr)
	COPY(reg_user_mr_dmabuf)
#else
	WRAP(reg_user_mr, reg_user_mr, reg_user_mr)
	WRAP(reg_user_mr_dmabuf, reg_user_mr_dmabuf, reg_user_mr_dmabuf)
#endif
#ifdef RIVET_HAVE_COUNTER_BIND_PORT
	COPY(counter_bind_qp)
	COPY(counter_unbind_qp)
#else
	WRAP(counter_bind_qp, counter_bind_qp, counter_bind_qp)
	WRAP(counter_unbind_qp, counter_unbind_qp, counter_unbind_qp)
#endif
#ifdef RIVET_HAVE_COUNTER_INIT
	COPY(counter_init)
#endif
#ifdef RIVET_HAVE_COUNTER_SIZE
	COPY(size_rdma_counter)
#endif
#ifdef RIVET_HAVE_FILL_SRQ
	COPY(fill_res_srq_entry)
#endif
#ifdef RIVET_HAVE_REPORT_PORT_EVENT
	COPY(report_port_event)
#endif
	ib_set_device_ops(ibdev, &own);
	mutex_unlock(&own_lock);
}
#endif
