# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
O ?= .
CFLAGS ?= -O2 -g
CFLAGS += -Wall -Wextra -Werror -D_GNU_SOURCE

$(O)/features: features.c Makefile
	$(CC) $(CFLAGS) -o $@ $< -libverbs
