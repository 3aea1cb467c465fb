/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Found only on a kernel that has no header of this name. compat/vhost_task.h stands in. */
