# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# The programs of Documentation/faults.md. They need libibverbs-dev and librdmacm-dev.

O ?= .
CFLAGS ?= -O2 -g

programs := $(addprefix $(O)/,early_reply early_reuse missing_fence polled_flag reconnect \
	too_many_reads)

all: $(programs)

$(programs): $(O)/%: %.c peer.c peer.h
	$(CC) -Wall -Wextra -Werror $(CFLAGS) -o $@ $< peer.c -lrdmacm -libverbs -pthread

clean:
	rm -f $(programs)

.PHONY: all clean
