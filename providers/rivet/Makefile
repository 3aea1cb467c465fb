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
archive := $(provider:.so=.a)
package-file := $(DESTDIR)$(verbs-libdir)/pkgconfig/librivet.pc

inputs := $(sources) $(headers) $(MAKEFILE_LIST) $(O)/layout-$(verbs-layout)-$(verbs-release)
compile = $(CC) -std=gnu11 -Wall -Wextra -Werror -Wno-unused-parameter \
	-D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I$(uapi) -iquote $(here) $(verbs-defines) \
	-fPIC -fno-plt -fvisibility=hidden $(CPPFLAGS) $(CFLAGS) \
	$(shell $(PKG_CONFIG) --cflags libibverbs)
binutil = $(shell $(CC) -print-prog-name=$(1))

$(O)/$(provider): $(inputs)
	$(compile) -shared -Wl,--no-undefined -Wl,-rpath-link,$(verbs-libdir) $(LDFLAGS) -o $@ \
		$(sources) $(shell $(PKG_CONFIG) --libs libibverbs) -pthread -ldl

static: $(O)/$(archive)

# libibverbs.a puts its release before the name of each private function, so the provider's calls
# are renamed to match. The provider is one object, whose own names are hidden from the program.
$(O)/$(archive): $(inputs)
	$(if $(wildcard $(verbs-libdir)/libibverbs.a),,$(error $(verbs-libdir) has no libibverbs.a))
	$(compile) -DRIVET_STATIC -fno-lto -r -nostdlib -o $(O)/static.o $(sources)
	$(call binutil,nm) --extern-only $(verbs-libdir)/libibverbs.a 2> /dev/null | \
		sed -n 's/.* \(rdmacore$(verbs-release)_[0-9]*_\(.*\)\)/\2 \1/p' | sort -u > $(O)/names
	$(call binutil,objcopy) --localize-hidden --redefine-syms=$(O)/names $(O)/static.o
	rm -f $@
	$(call binutil,ar) rcsD $@ $(O)/static.o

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

# No program calls the provider, so only -u makes the linker take it from the archive.
install-static: $(O)/$(archive)
	install -D -m 644 $< '$(DESTDIR)$(verbs-libdir)/$(archive)'
	install -d '$(dir $(package-file))'
	printf '%s\n' 'Name: librivet' 'Description: The provider of rivet, for static programs' \
		'Version: $(verbs-release)' 'Requires: libibverbs' \
		'Libs: -L$(verbs-libdir) -Wl,-u,verbs_provider_rivet -l$(archive:lib%.a=%)' \
		> '$(package-file)'

# If libibverbs-dev has been removed, the folders are unknown; uninstall tries the usual ones.
provider-dirs = $(if $(filter /libibverbs,$(PROVIDERDIR)),\
	/usr/lib*/libibverbs /usr/lib/*/libibverbs,'$(PROVIDERDIR)')
library-dirs = $(if $(verbs-libdir),'$(verbs-libdir)',/usr/lib* /usr/lib/*)

uninstall:
	rm -f $(foreach dir,$(provider-dirs),'$(DESTDIR)'$(dir)/librivet-rdmav*.so) '$(driver-file)'
	rm -f $(foreach dir,$(library-dirs),\
		$(addprefix '$(DESTDIR)'$(dir)/,librivet-rdmav*.a pkgconfig/librivet.pc))

clean:
	rm -f $(O)/librivet-rdmav* $(O)/layout-* $(O)/static.o $(O)/names

.PHONY: static install install-static uninstall clean
