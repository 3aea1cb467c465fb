# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# The libibverbs provider. It needs libibverbs-dev, and no kernel headers.

O ?= .
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
SYSCONFDIR ?= /etc

here := $(dir $(lastword $(MAKEFILE_LIST)))
uapi := $(here)../../include/uapi
sources := $(wildcard $(here)*.c)
headers := $(wildcard $(here)*.h $(uapi)/rdma/*.h)

libdir := $(shell $(PKG_CONFIG) --variable=libdir libibverbs)
PROVIDERDIR ?= $(libdir)/libibverbs

# libibverbs names its private ABI in the symbol that registers a provider.
known_abis := 34
abi := $(if $(libdir),$(shell grep -a -o 'verbs_register_driver_[0-9]*' \
	$(libdir)/libibverbs.so | sed -n '1s/.*_//p'))
provider := librivet-rdmav$(abi).so

$(O)/$(provider): $(sources) $(headers) $(here)Makefile
	$(if $(libdir),,$(error libibverbs not found: install libibverbs-dev and pkg-config))
	$(if $(filter $(known_abis),$(abi)),,$(error libibverbs has private ABI \
		'$(abi)', and this provider knows only $(known_abis) (rdma-core 39 to 56)))
	@mkdir -p $(O)
	$(CC) -std=gnu11 -Wall -Wextra -Werror -Wno-unused-parameter \
		-D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I$(uapi) \
		-fPIC -fno-plt -fvisibility=hidden $(CPPFLAGS) $(CFLAGS) \
		$(shell $(PKG_CONFIG) --cflags libibverbs) \
		-shared -Wl,--no-undefined $(LDFLAGS) -o $@ $(sources) \
		$(shell $(PKG_CONFIG) --libs libibverbs) -pthread

install: $(O)/$(provider)
	install -D -m 644 $< $(DESTDIR)$(PROVIDERDIR)/$(provider)
	install -D -m 644 $(here)rivet.driver \
		$(DESTDIR)$(SYSCONFDIR)/libibverbs.d/rivet.driver

clean:
	rm -f $(O)/librivet-rdmav*.so

.PHONY: install clean
