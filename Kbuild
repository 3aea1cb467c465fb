# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# Builds the driver outside the kernel's tree. Its own Makefile lists its files, and
# compat/ adapts it to this kernel.

rivet-dir := drivers/infiniband/sw/rivet

# These stand in for the driver's Kconfig.
CONFIG_RDMA_RIVET := m
CONFIG_RDMA_RIVET_FAULT ?= y
CONFIG_RDMA_RIVET_FABRIC ?= y

rivet-options := CONFIG_RDMA_RIVET_FAULT CONFIG_RDMA_RIVET_FABRIC
$(foreach option,$(rivet-options),$(if $(filter y n,$($(option))),,\
	$(error $(option) must be y or n, not '$($(option))')))
ccflags-y += $(foreach option,$(rivet-options),$(if $(filter y,$($(option))),-D$(option)))

include $(src)/$(rivet-dir)/Makefile

rivet-compat := compat/crc32.o compat/device_ops.o compat/vhost_task.o
rivet-y := $(addprefix $(rivet-dir)/,$(rivet-y)) $(rivet-compat)
rivet-$(CONFIG_RIVET_KUNIT_TEST) += \
	$(patsubst $(src)/%.c,%.o,$(wildcard $(src)/kunit/*.c))

obj-$(CONFIG_RIVET_TEST_MODULES) += \
	$(patsubst $(src)/%Kbuild,%,$(wildcard $(src)/tools/testing/kmod/Kbuild))

subdir-ccflags-y += -I$(src)/include -I$(src)/include/uapi
ccflags-y += -I$(src)/$(rivet-dir) -I$(obj)/compat -idirafter $(src)/compat/include

# Every file but the one that kbuild generates sees the shims.
$(foreach object,$(rivet-y),$(eval CFLAGS_$(object) += -include $(src)/compat/compat.h))
$(foreach object,$(rivet-compat),$(eval CFLAGS_$(object) += -DRIVET_COMPAT_SOURCE))

# The kernel's own struct rvt_rwq is such an array.
CHECKFLAGS += -Wno-flexible-array-array

include $(src)/compat/probes.mk
