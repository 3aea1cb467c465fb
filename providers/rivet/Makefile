# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# The libibverbs provider. It needs libibverbs-dev, and no kernel headers.

O ?= .
CFLAGS ?= -O2 -g

here := $(dir $(lastword $(MAKEFILE_LIST)))
uapi := $(here)../../include/uapi
sources := $(wildcard $(here)*.c $(here)check/*.c)
headers := $(wildcard $(here)*.h $(here)check/*.h $(uapi)/rdma/*.h)

include $(here)libibverbs.mk

provider := librivet-rdmav$(verbs-abi).so
driver-file := $(DESTDIR)$(SYSCONFDIR)/libibverbs.d/rivet.driver

$(O)/$(provider): $(sources) $(headers) $(MAKEFILE_LIST) $(O)/layout-$(verbs-layout)-$(verbs-release)
	$(CC) -std=gnu11 -Wall -Wextra -Werror -Wno-unused-parameter \
		-D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I$(uapi) -iquote $(here) $(verbs-defines) \
		-fPIC -fno-plt -fvisibility=hidden $(CPPFLAGS) $(CFLAGS) \
		$(shell $(PKG_CONFIG) --cflags libibverbs) \
		-shared -Wl,--no-undefined $(LDFLAGS) -o $@ $(sources) \
		$(shell $(PKG_CONFIG) --libs libibverbs) -pthread -ldl

# Packaged files keep their old timestamps, so make would miss an upgrade of libibverbs.
# This stamp file has the release in its name, and forces a rebuild when that changes.
$(O)/layout-$(verbs-layout)-$(verbs-release):
	$(if $(verbs-library),,$(error libibverbs not found: install libibverbs-dev and pkg-config))
	$(if $(and $(verbs-is-checked),$(filter $(verbs-layouts),$(verbs-layout))),,$(error \
		libibverbs is of rdma-core '$(verbs-release)' with private ABI '$(verbs-abi)', and \
		this provider was checked only against $(verbs-oldest) to $(verbs-newest)))
	@mkdir -p $(O)
	@rm -f $(O)/layout-*
	@touch $@

install: $(O)/$(provider)
	install -D -m 644 $< '$(DESTDIR)$(PROVIDERDIR)/$(provider)'
	install -D -m 644 $(here)rivet.driver '$(driver-file)'

# If libibverbs-dev has been removed, PROVIDERDIR is unknown; uninstall tries the usual folders.
provider-dirs = $(if $(filter /libibverbs,$(PROVIDERDIR)),\
	/usr/lib*/libibverbs /usr/lib/*/libibverbs,'$(PROVIDERDIR)')

uninstall:
	rm -f $(foreach dir,$(provider-dirs),'$(DESTDIR)'$(dir)/librivet-rdmav*.so) '$(driver-file)'

clean:
	rm -f $(O)/librivet-rdmav*.so $(O)/layout-*

.PHONY: install uninstall clean
