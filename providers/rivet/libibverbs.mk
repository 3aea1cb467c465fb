# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# What the installed libibverbs wants of a provider, and where it looks for one.

PKG_CONFIG ?= pkg-config

verbs-libdir := $(shell $(PKG_CONFIG) --variable=libdir libibverbs 2> /dev/null)
verbs-library := $(wildcard $(verbs-libdir)/libibverbs.so)
verbs-string = $(if $(verbs-library),$(shell LC_ALL=C grep -a -o '$(1)' $(verbs-library) | head -n 1))

verbs-providers := $(call verbs-string,/[[:graph:]]*/lib%s-rdmav)
PROVIDERDIR ?= $(or $(subst /lib%s-rdmav,,$(verbs-providers)),$(verbs-libdir)/libibverbs)
verbs-drivers := $(call verbs-string,/[[:graph:]]*/libibverbs\.d)
SYSCONFDIR ?= $(or $(verbs-drivers:/libibverbs.d=),/etc)

# The library names its private ABI in the symbol that registers a provider.
verbs-abi := $(lastword $(subst _, ,$(call verbs-string,verbs_register_driver_[0-9]*)))

# The rdma-core releases that changed the provider interface's layouts. Releases 44 and 45
# did so while keeping the private ABI number 34, and release 62 while keeping 59.
verbs-layouts := 39 44 45 57 59 62 64 65

# A later release may change the layouts and keep the ABI number, so the build accepts only
# the range of releases that has been checked.
verbs-oldest := 39
verbs-newest := 65
verbs-release := $(word 3,$(subst ., ,$(shell $(PKG_CONFIG) --modversion libibverbs 2> /dev/null)))
verbs-is-checked = $(filter $(verbs-release),$(shell seq $(verbs-oldest) $(verbs-newest)))

verbs-header := $(shell $(PKG_CONFIG) --variable=includedir libibverbs 2> /dev/null)/infiniband/verbs.h
verbs-declares = $(shell grep -sw -m 1 '$(1)' $(verbs-header))
verbs-layout-34 = $(if $(call verbs-declares,wr_flush),45,$(if $(call verbs-declares,wr_atomic_write),44,39))
verbs-layout-59 = $(if $(call verbs-string,ibv_cmd_export_dmabuf_fd),62)
verbs-layout := $(or $(verbs-layout-$(verbs-abi)),$(verbs-abi))

verbs-defines := -DVERBS_ABI=$(verbs-abi) -DVERBS_LAYOUT=$(verbs-layout)
