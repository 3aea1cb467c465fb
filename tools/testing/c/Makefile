# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# The programs behind suites/rings, manage and hardening. The plain ones list
# their cases when run without arguments, and run one as: PROGRAM CASE DEVICE GID_INDEX

O ?= .
CFLAGS ?= -O2 -g

uapi := ../../../include/uapi
provider := ../../../providers/rivet

include $(provider)/libibverbs.mk

flags := -std=gnu11 -Wall -Wextra -Werror -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 \
	-I$(uapi) -iquote $(provider) $(verbs-defines) $(CFLAGS)
libs := -libverbs -pthread
headers := $(wildcard *.h $(provider)/*.h $(provider)/check/*.h $(uapi)/rdma/*.h) Makefile

shared := fixture ledger
plain := allocations batches capacity commands completions domains extended_cq freeze guards \
	ordering scale scribble sequences stress syscalls traffic
sanitized := race stress
alone := churn mad_client

all: $(addprefix $(O)/,$(plain) $(alone) $(sanitized:=-tsan) layout layout-32 uapi.h)

$(O)/capacity $(O)/commands $(O)/guards: $(O)/raw.o
$(O)/commands $(O)/scribble: $(O)/bystander.o
$(O)/sequences: $(O)/model.o

$(addprefix $(O)/,$(plain)): $(O)/%: $(O)/%.o $(shared:%=$(O)/%.o)
	$(CC) -o $@ $^ $(libs)

$(O)/mad_client: libs := -libumad
$(addprefix $(O)/,$(alone)): $(O)/%: $(O)/%.o
	$(CC) -o $@ $^ $(libs)

$(O)/%.o: %.c $(headers)
	$(CC) $(flags) -c -o $@ $<

# These carry their own copy of the provider. See tsan.c.
tsan := -fsanitize=thread -Wno-tsan
tsan_objects := $(patsubst %,$(O)/%.tsan.o,$(shared) tsan) \
	$(patsubst $(provider)/%.c,$(O)/provider-%.tsan.o,$(wildcard $(provider)/*.c)) \
	$(patsubst $(provider)/check/%.c,$(O)/check-%.tsan.o,$(wildcard $(provider)/check/*.c))

$(sanitized:%=$(O)/%-tsan): $(O)/%-tsan: $(O)/%.tsan.o $(tsan_objects)
	$(CC) $(tsan) -Wl,--wrap=mmap64,--wrap=ibv_open_device -o $@ $^ $(libs)

$(O)/%.tsan.o: %.c $(headers)
	$(CC) $(flags) $(tsan) -c -o $@ $<

$(O)/provider-%.tsan.o: $(provider)/%.c $(headers)
	$(CC) $(flags) $(tsan) -Wno-unused-parameter -c -o $@ $<

$(O)/check-%.tsan.o: $(provider)/check/%.c $(headers)
	$(CC) $(flags) $(tsan) -Wno-unused-parameter -c -o $@ $<

$(O)/layout-32: flags += -m32
$(O)/layout $(O)/layout-32: layout.c $(headers)
	$(CC) $(flags) -o $@ $<

# For the test that nothing in these headers is left out of layout.c.
$(O)/uapi.h: $(wildcard $(uapi)/rdma/*.h)
	cat $^ > $@

.PHONY: all
