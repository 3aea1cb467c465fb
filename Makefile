# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# The commands that people type. The kernel's build system reads Kbuild instead.

define HELP
make                 build rivet.ko, the provider and the tool         [KDIR=]
make module          build only rivet.ko     [CONFIG_RDMA_RIVET_FAULT=n CONFIG_RDMA_RIVET_FABRIC=n]
make install         build and install them                            [KDIR= DESTDIR=]
make install-provider, make install-tool
                     only that part, which needs no kernel headers     [DESTDIR=]
make install-static  the provider for statically linked programs       [DESTDIR=]
make uninstall       remove what those installed, for every kernel     [DESTDIR=]
make deb             build Debian packages in build/deb                [VERSION=]
make rpm             build RPM packages in build/rpm                   [VERSION=]
make demo            boot a guest and run RDMA programs on rivet       [KERNEL=]
make test            run the tests                                     [T= KERNEL= LINK= DRIVER= JOBS=]
make test-all        run the whole matrix of kernels and links         [T= DRIVER= JOBS= FRESH=1]
                     skips the runs that have passed on this very tree; FRESH=1 starts afresh
make test-rdma-core  run the stock programs on newer rdma-cores        [T= RELEASES= JOBS=]
make soak            the long random and hostile runs                  [T= MINUTES= SEED= JOBS=]
make shell           a shell, or CMD, in a guest with rivet0 ready     [CMD= KERNEL= DRIVER=
                     CPUS= MEM= SCRATCH= TIMEOUT= WORKDIR= ROOT=host|tree PACKAGES= GUEST=]
make join            another shell, or CMD, in a running guest         [CMD= GUEST=]
make pack            pack a guest into build/rivet-guest               [KERNEL= PACKAGES= PACKED=]
make bench           compare rivet with rxe and siw          [KERNEL= ROUNDS= ONLY= DRIVERS=]
make lint            static checks                                     [ONLY=]
make clean           remove what `make` built

KERNEL is 6.1, 6.12, 7.3, debug, rt, cloud, 8cpus, arm64, arm64-16k or i386,
another of Debian's series, or the folder in which a kernel was built.
LINK is direct, wire, lossy, fabric or guests.
T is a suite, suite/file or suite/file.Class.test.
Documentation/testing.md has the rest.
endef

RUN := tools/testing/run
USERSPACE = $(MAKE) CC='$(CC)' PKG_CONFIG='$(PKG_CONFIG)' \
	DESTDIR='$(if $(DESTDIR),$(abspath $(DESTDIR)))'
PROVIDER = $(USERSPACE) -C providers/rivet O='$(CURDIR)/build/provider'
TOOL = $(USERSPACE) -C tools/rivet O='$(CURDIR)/build/tool'

# $(call option,name,value) is --name='value', or nothing without a value.
option = $(if $(2),--$(1)='$(subst ','\'',$(2))')

# $(call given,NAME) ignores the environment, where clusters keep a folder in SCRATCH.
given = $(if $(filter command line,$(origin $(1))),$($(1)))

# The running kernel's headers, else the newest that are installed.
KDIR ?= $(or $(wildcard /lib/modules/$(shell uname -r)/build/.),\
	$(shell ls -dv /lib/modules/*/build/. 2> /dev/null | tail -n 1))

# A distribution's headers name the compiler that built the kernel, and record
# what it could do. This machine may have another one.
cc-lacks = $(shell $(CC) -Werror $(1) -S -x c -o /dev/null /dev/null 2> /dev/null || echo y)
KBUILD = $(MAKE) -C '$(KDIR)' M='$(CURDIR)' CC='$(CC)' \
	$(if $(call cc-lacks,-fmin-function-alignment=16),CONFIG_CC_HAS_MIN_FUNCTION_ALIGNMENT=) \
	$(if $(call cc-lacks,-ftrivial-auto-var-init=zero),CONFIG_INIT_STACK_ALL_ZERO=)
KERNEL_RELEASE = $(shell cut -s -d '"' -f 2 '$(KDIR)/include/generated/utsrelease.h')

ifeq ($(origin CC),default)
CC := $(CROSS_COMPILE)gcc
endif
PKG_CONFIG ?= $(CROSS_COMPILE)pkg-config

.PHONY: all module provider tool install install-provider install-tool install-static uninstall \
	deb rpm clean help demo test test-all test-rdma-core soak shell join pack bench lint

all: module provider tool

module:
	@test -f '$(KDIR)/Makefile' || { \
		echo "No kernel headers$(if $(KDIR), in $(KDIR)). Install linux-headers-$$(uname -r)," \
		     "or set KDIR. 'make demo' and 'make test' need neither." >&2; \
		exit 1; }
	+$(KBUILD) modules

provider:
	@mkdir -p build/provider
	+$(PROVIDER)

tool:
	@mkdir -p build/tool
	+$(TOOL)

install: all
	install -D -m 644 rivet.ko '$(DESTDIR)/lib/modules/$(KERNEL_RELEASE)/updates/rivet.ko'
	+$(PROVIDER) install
	+$(TOOL) install
	$(if $(DESTDIR),,depmod -a '$(KERNEL_RELEASE)')

install-provider: provider
	+$(PROVIDER) install

install-static:
	@mkdir -p build/provider
	+$(PROVIDER) install-static

install-tool: tool
	+$(TOOL) install

# DKMS keeps its copies in updates/dkms, and removes those itself.
uninstall:
	+$(PROVIDER) uninstall
	+$(TOOL) uninstall
	@for module in '$(DESTDIR)'/lib/modules/*/updates/rivet.ko; do \
		[ -e "$$module" ] || continue; \
		rm -v "$$module" || exit; \
		rmdir --ignore-fail-on-non-empty "$${module%/*}"; \
		$(if $(DESTDIR),,depmod -a "$$(basename "$${module%/updates/*}")" || exit;) \
	done

deb:
	@debian/build-packages '$(CURDIR)/build/deb' $(if $(VERSION),'$(VERSION)')

rpm:
	@rpm/build-packages '$(CURDIR)/build/rpm' $(if $(VERSION),'$(VERSION)')

# By hand, so that it needs no kernel headers.
clean:
	rm -rf build
	find . -name .git -prune -o \( -name '*.o' -o -name '*.ko' -o -name '*.mod' \
		-o -name '*.mod.c' -o -name '.*.cmd' -o -name '.*.d' -o -name Module.symvers \
		-o -name modules.order -o -name probes.h -o -name .probes -o -name '.tmp_*' \
		-o -name __pycache__ \) -prune -exec rm -rf {} +

help:
	@:$(info $(HELP))

demo:
	@$(RUN) demo $(call option,kernel,$(KERNEL))

test test-all:
	@$(RUN) test $(if $(filter test-all,$@),--all) $(addprefix --kernel=,$(KERNEL)) \
		$(addprefix --link=,$(LINK)) \
		$(call option,driver,$(DRIVER)) $(call option,jobs,$(JOBS)) $(T)

test-rdma-core:
	@$(RUN) test-rdma-core $(call option,releases,$(RELEASES)) $(call option,jobs,$(JOBS)) $(T)

soak:
	@$(RUN) soak $(call option,minutes,$(MINUTES)) $(call option,seed,$(SEED)) \
		$(call option,jobs,$(JOBS)) $(T)

# CMD is never expanded by make: it reaches the recipe through the environment.
override CMD := $(value CMD)
export CMD

shell:
	@command=$$CMD; unset CMD; \
	exec $(RUN) shell $(call option,kernel,$(KERNEL)) $(call option,driver,$(DRIVER)) \
		$(call option,root,$(ROOT)) $(call option,packages,$(PACKAGES)) \
		$(call option,workdir,$(WORKDIR)) $(call option,cpus,$(CPUS)) \
		$(call option,mem,$(MEM)) $(call option,timeout,$(TIMEOUT)) \
		$(call option,scratch,$(call given,SCRATCH)) $(call option,guest,$(GUEST)) \
		$${command:+bash -c "$$command"}

join:
	@command=$$CMD; unset CMD; \
	exec $(RUN) join $(call option,guest,$(GUEST)) $${command:+bash -c "$$command"}

pack:
	@$(RUN) pack $(call option,kernel,$(KERNEL)) $(call option,packages,$(PACKAGES)) \
		$(call option,output,$(PACKED))

bench:
	@$(RUN) bench $(call option,kernel,$(KERNEL)) $(call option,rounds,$(ROUNDS)) \
		$(call option,only,$(ONLY)) $(call option,drivers,$(DRIVERS))

lint:
	@$(RUN) lint $(ONLY)
