# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause

O ?= .
CFLAGS ?= -O2 -g
CFLAGS += -Wall -Wextra -Werror -D_GNU_SOURCE

all: $(addprefix $(O)/,handoff idle_qps kernel_copy syscall_rate)

$(O)/idle_qps: LDLIBS += -libverbs

$(O)/%: %.c clock.h Makefile
	$(CC) $(CFLAGS) -o $@ $< $(LDLIBS)

.PHONY: all
