/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The cursor holds the request in progress on a QP that runs one request at a time. Only
 * rivet_request_cursor_start() and rivet_request_cursor_stop() change cursor->active. A QP
 * with a pipeline never makes its cursor active. The requester's lock guards all of it.
 */
#ifndef RIVET_CURSOR_H
#define RIVET_CURSOR_H

#include "qp/requester/request.h"

/* Starts cursor->request, which the caller has copied and checked. */
static inline void rivet_request_cursor_start(struct rivet_qp *qp)
{
	struct rivet_request_cursor *cursor = &qp->req.cursor;

	cursor->active = true;
	cursor->request.offset = 0;
	cursor->retries = (struct rivet_retries){};
	cursor->request.started = rivet_request_begin(qp, &cursor->request);
}

/* Makes the cursor idle. Returns its request, which the caller completes or abandons. */
static inline struct rivet_request *rivet_request_cursor_stop(struct rivet_qp *qp)
{
	qp->req.cursor.active = false;
	qp->req.cursor.waiting = false;
	qp->req.in_transit = 0;
	return &qp->req.cursor.request;
}

static inline void rivet_request_cursor_fail(struct rivet_qp *qp, enum ib_wc_status status,
					     struct rivet_why why)
{
	rivet_request_fail(qp, rivet_request_cursor_stop(qp), status, why);
}

#endif
