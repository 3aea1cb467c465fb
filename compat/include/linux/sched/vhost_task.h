/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The compiler finds this empty file only on a kernel that lacks the header.
 * compat/vhost_task.h declares the replacement.
 */
