# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause

O ?= .
CFLAGS ?= -O2 -g
CFLAGS += -Wall -Wextra -Werror -D_GNU_SOURCE

all: $(O)/idle_qps $(O)/kernel_copy

$(O)/idle_qps: LDLIBS += -libverbs

$(O)/%: %.c Makefile
	$(CC) $(CFLAGS) -o $@ $< $(LDLIBS)

.PHONY: all
