# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# libFuzzer programs, made of the module's unchanged files and a kernel's own headers.
# probes.h must be where the module's build for that kernel puts it.

O ?= .

top := ../../..
rivet := $(top)/drivers/infiniband/sw/rivet
common := $(shell sed -n 's,^include \(.*\)/Makefile$$,\1,p' $(KDIR)/Makefile)
headers := $(foreach tree,$(common) $(KDIR),$(tree)/arch/x86/include $(tree)/include \
	$(tree)/arch/x86/include/generated $(tree)/arch/x86/include/uapi $(tree)/include/uapi \
	$(tree)/arch/x86/include/generated/uapi $(tree)/include/generated/uapi)

flags := -std=gnu11 -O1 -g -Wall -Wextra -Werror -Wno-unused-parameter -Wno-sign-compare \
	-Wno-pointer-sign -Wno-missing-field-initializers -Wno-initializer-overrides \
	-Wno-address-of-packed-member -funsigned-char -fno-strict-aliasing -fno-strict-overflow \
	-fno-pie -no-pie -fsanitize=fuzzer,address,bounds,shift -fno-sanitize-recover=all \
	-nostdinc -D__KERNEL__ -D__NO_FORTIFY -DKBUILD_MODNAME='"rivet"' \
	-include linux/kconfig.h -include linux/compiler_types.h \
	-include $(top)/compat/compat.h -I$(top)/compat -idirafter $(top)/compat/include \
	-I$(rivet) -I$(top)/include -I$(top)/include/uapi $(addprefix -isystem ,$(headers))

$(O)/packet: $(rivet)/qp/packet.c $(rivet)/qp/opcode.c
$(O)/mad $(O)/switch: kernel.c $(addprefix $(rivet)/manage/agents/,dispatch.c device_mgmt.c \
	performance.c)
$(O)/switch: $(addprefix $(rivet)/fabric/,cable.c firmware.c pma.c sma.c sma_port_info.c \
	sma_tables.c subnet.c traps.c)
$(O)/ring: $(rivet)/base/ring.c $(rivet)/objects/queue/rq.c

$(O)/%: %.c FORCE
	clang $(flags) -o $@ $(filter %.c,$^)

.PHONY: FORCE
