# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause

O ?= .
CFLAGS ?= -O2 -g
CFLAGS += -Wall -Wextra -Werror -D_GNU_SOURCE

all: $(addprefix $(O)/,control cost handoff idle_qps kernel_copy syscall_rate)

$(O)/control $(O)/cost $(O)/idle_qps: LDLIBS += -libverbs
$(O)/control $(O)/cost $(O)/idle_qps: connection.c connection.h

$(O)/%: %.c clock.h Makefile
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) $(LDLIBS)

.PHONY: all
