# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# The programs of Documentation/faults.md and checks.md. They need libibverbs-dev and
# librdmacm-dev.

O ?= .
CFLAGS ?= -O2 -g

programs := $(addprefix $(O)/,early_reply early_reuse missing_fence polled_flag reconnect \
	too_many_reads)

all: $(programs) $(O)/mistakes

$(programs): $(O)/%: %.c peer.c peer.h
	$(CC) -Wall -Wextra -Werror $(CFLAGS) -o $@ $< peer.c -lrdmacm -libverbs -pthread

# Without optimisation, each of its calls shows in a report.
$(O)/mistakes: mistakes.c loopback.c peer.c loopback.h peer.h
	$(CC) -Wall -Wextra -Werror $(CFLAGS) -O0 -g -o $@ $(filter %.c,$^) -lrdmacm -libverbs -pthread

clean:
	rm -f $(programs) $(O)/mistakes

.PHONY: all clean
