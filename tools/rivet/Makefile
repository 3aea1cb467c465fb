# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# The rivet tool. It needs libmnl, json-c and libibverbs, and no kernel headers.

O ?= .
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
PREFIX ?= /usr
SYSCONFDIR ?= /etc

here := $(dir $(lastword $(MAKEFILE_LIST)))
uapi := $(here)../../include/uapi
objects := $(patsubst $(here)%.c,$(O)/%.o,$(wildcard $(here)*.c))
headers := $(wildcard $(here)*.h $(uapi)/rdma/*.h)

packages := libmnl json-c libibverbs
libs := $(shell $(PKG_CONFIG) --libs $(packages) 2> /dev/null)
includes := $(shell $(PKG_CONFIG) --cflags $(packages) 2> /dev/null)
PROVIDERDIR ?= $(shell $(PKG_CONFIG) --variable=libdir libibverbs)/libibverbs

$(O)/rivet: $(objects)
	$(CC) $(LDFLAGS) -o $@ $^ $(libs) -ldl

$(O)/%.o: $(here)%.c $(headers) $(here)Makefile
	$(if $(libs),,$(error the tool needs pkg-config, libmnl-dev, libjson-c-dev and libibverbs-dev))
	@mkdir -p $(O)
	$(CC) -std=gnu11 -Wall -Wextra -Werror -Wno-missing-field-initializers \
		-D_GNU_SOURCE -I$(uapi) $(includes) \
		-DPROVIDERDIR='"$(PROVIDERDIR)"' -DSYSCONFDIR='"$(SYSCONFDIR)"' \
		$(CPPFLAGS) $(CFLAGS) -c -o $@ $<

install: $(O)/rivet
	install -D -m 755 $< $(DESTDIR)$(PREFIX)/bin/rivet
	install -D -m 644 $(here)rivet.8 $(DESTDIR)$(PREFIX)/share/man/man8/rivet.8
	install -D -m 644 $(here)completion.bash \
		$(DESTDIR)$(PREFIX)/share/bash-completion/completions/rivet

clean:
	rm -f $(O)/rivet $(objects)

.PHONY: install clean
