# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# What the installed libibverbs wants of a provider, and where it looks for one.

PKG_CONFIG ?= pkg-config

verbs-variable = $(shell $(PKG_CONFIG) --variable=$(1) libibverbs 2> /dev/null)
verbs-libdir := $(call verbs-variable,libdir)
verbs-prefix := $(patsubst %/,%,$(call verbs-variable,prefix))
verbs-library := $(wildcard $(verbs-libdir)/libibverbs.so)
verbs-symbol = $(if $(verbs-library),$(shell grep -a -o -m 1 '$(1)' $(verbs-library) | head -n 1))

PROVIDERDIR ?= $(verbs-libdir)/libibverbs
SYSCONFDIR ?= $(filter-out /usr,$(verbs-prefix))/etc

# The library names its private ABI in the symbol that registers a provider.
verbs-abi := $(lastword $(subst _, ,$(call verbs-symbol,verbs_register_driver_[0-9]*)))
verbs-known-abis := 34 57 59 64 65

# Release 62 changed the layouts, and kept the number 59.
verbs-layout := $(if $(and $(filter 59,$(verbs-abi)),\
	$(call verbs-symbol,ibv_cmd_export_dmabuf_fd)),62,$(verbs-abi))

verbs-defines := -DVERBS_ABI=$(verbs-abi) -DVERBS_LAYOUT=$(verbs-layout)
