# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# Makes probes.h, which defines RIVET_HAVE_<NAME> for each PROBE_<NAME> section
# of probes.c that this kernel's headers compile.

probe-src := $(src)/compat/probes.c
probe-names := $(shell sed -n 's/^.ifdef PROBE_//p' $(probe-src))
probe-results := $(probe-names:%=.probes/%.out)

probe-cc = $(CC) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) $(KBUILD_CPPFLAGS) \
	-include $(srctree)/include/linux/compiler_types.h $(KBUILD_CFLAGS) \
	-DMODULE -DKBUILD_MODNAME='"probe"' -DKBUILD_BASENAME='"probe"' \
	-Wno-error -Werror=implicit-function-declaration -fsyntax-only \
	-DPROBE_KERNEL='"$(abspath $(objtree)) $(KERNELRELEASE)"'

# With no section chosen the file must compile. If it does not, every probe
# would answer "no" for the wrong reason. The command uses `;` because Kbuild runs
# it under `set -e`, which ignores the failure of a command to the left of `&&`.
quiet_cmd_probe_base = PROBE   headers
      cmd_probe_base = $(probe-cc) $<; touch $@

quiet_cmd_probe = PROBE   $*
      cmd_probe = if $(probe-cc) -DPROBE_$* $< 2>$@.log; \
		  then echo '$(pound)define RIVET_HAVE_$* 1'; fi >$@

quiet_cmd_probes_h = GEN     $@
      cmd_probes_h = cat $(real-prereqs) >$@

$(obj)/.probes/base: $(probe-src) FORCE
	$(Q)mkdir -p $(@D)
	$(call if_changed,probe_base)

$(obj)/.probes/%.out: $(probe-src) $(obj)/.probes/base FORCE
	$(call if_changed,probe)

$(obj)/compat/probes.h: $(addprefix $(obj)/,$(probe-results)) FORCE
	$(call if_changed,probes_h)

$(addprefix $(obj)/,$(rivet-y)): $(obj)/compat/probes.h

targets += .probes/base $(probe-results) compat/probes.h
clean-files += .probes
