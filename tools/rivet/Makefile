# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# The rivet tool. It needs libmnl, json-c, libdw, zlib and libibverbs, and no kernel headers.

O ?= .
CFLAGS ?= -O2 -g
PREFIX ?= /usr

here := $(dir $(lastword $(MAKEFILE_LIST)))
uapi := $(here)../../include/uapi
objects := $(patsubst $(here)%.c,$(O)/%.o,$(wildcard $(here)*.c $(here)*/*.c))
headers := $(wildcard $(here)*.h $(here)*/*.h $(uapi)/rdma/*.h)

PKG_CONFIG ?= pkg-config
packages := libmnl json-c libdw libelf zlib libibverbs
libs := $(shell $(PKG_CONFIG) --libs $(packages) 2> /dev/null)
includes := $(shell $(PKG_CONFIG) --cflags $(packages) 2> /dev/null)

program := $(DESTDIR)$(PREFIX)/bin/rivet
manual := $(DESTDIR)$(PREFIX)/share/man/man8/rivet.8
completion := $(DESTDIR)$(PREFIX)/share/bash-completion/completions/rivet

# The provider's source is installed too, for the command that `rivet doctor PROGRAM` prints.
source-dir := $(PREFIX)/share/rivet/provider-source
provider-source := providers/rivet/Makefile $(patsubst $(here)../../%,%,$(wildcard $(addprefix \
	$(here)../../,providers/rivet/*.[ch] providers/rivet/*/*.[ch] providers/rivet/*.mk \
	providers/rivet/*.driver include/uapi/rdma/*.h)))

$(O)/rivet: $(objects)
	$(CC) $(LDFLAGS) -o $@ $^ $(libs) -ldl

$(O)/%.o: $(here)%.c $(headers) $(MAKEFILE_LIST)
	$(if $(libs),,$(error the tool needs pkg-config, libmnl-dev, libjson-c-dev, libdw-dev, \
		zlib1g-dev and libibverbs-dev))
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -Wall -Wextra -Werror -Wno-missing-field-initializers \
		-D_GNU_SOURCE -I$(uapi) -iquote $(here) $(includes) \
		-DSOURCEDIR='"$(source-dir)"' $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

install: $(O)/rivet
	install -D -m 755 $< '$(program)'
	install -D -m 644 $(here)rivet.8 '$(manual)'
	install -D -m 644 $(here)completion.bash '$(completion)'
	rm -rf '$(DESTDIR)$(source-dir)'
	for file in $(provider-source); do \
		install -D -m 644 $(here)../../$$file '$(DESTDIR)$(source-dir)'/$$file || exit; \
	done

uninstall:
	rm -f '$(program)' '$(manual)' '$(completion)'
	rm -rf '$(DESTDIR)$(source-dir)'
	! test -d '$(DESTDIR)$(dir $(source-dir))' || \
		rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(dir $(source-dir))'

clean:
	rm -f $(O)/rivet $(objects)

.PHONY: install uninstall clean
