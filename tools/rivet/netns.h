/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Network namespaces, which are held and named by file descriptors. */
#ifndef RIVET_NETNS_H
#define RIVET_NETNS_H

#include <stdbool.h>

int netns_current(void);
bool is_netns(int file);
int netns_enter_new(void);
void netns_enter(int netns);
void netns_mount_sysfs(void);
bool netns_is_initial(void);
bool true_in_any_netns(bool (*test)(void));

#endif
