# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`rivet up` and `rivet doctor` on kernels that lack a module, or refuse one.

They have a guest of their own, since enforced signatures cannot be turned off.
"""

from __future__ import annotations

import json

from harness import build, kernels, layout
from host import guest

SCRIPT = f"""
look() {{
    echo "@$1"
    rivet doctor --json || true
    rivet up 2>&1 || true
    rivet down
    [ ! -e /sys/module/rivet ] || rmmod rivet
}}
hide() {{ rmmod "$1"; mv "$(modinfo -n "$1")" /tmp; }}
cd /lib/modules/$(uname -r)

look "not installed"

# depmod would read every module through an emulated CPU.
mkdir updates
cp {layout.MODULE} updates
modules=$(for name in rdma_ucm $(modinfo -F depends updates/rivet.ko | tr , ' '); do
    modprobe --show-depends "$name"; done | awk '$1 == "insmod" {{ print $2 }}')
depmod "$(uname -r)" "$PWD/updates/rivet.ko" $(sort -u <<< "$modules")
look "not loaded"

hide rdma_ucm
look "no rdma_ucm"

hide ib_uverbs
look "no ib_uverbs"

echo 1 > /sys/module/module/parameters/sig_enforce
look "refused"
"""


class AbsentModules(guest.Case):
    def test_each_cause_is_named_with_its_fix(self) -> None:
        kernel = kernels.get(kernels.DEFAULT)
        output = self.in_guest(kernel, SCRIPT, build.driver(kernel, "rivet"))
        stages = {name: (doctor, up) for name, doctor, up in
                  (part.split("\n", 2) for part in f"\n{output}".split("\n@")[1:])}
        release = kernel.release
        for stage, check, cause, fix, up_says in (
                ("not installed", "module", f"rivet is not installed for Linux {release}",
                 f"linux-headers-{release}", "not installed"),
                ("not loaded", "module", "rivet is not loaded", "modprobe rivet", "198.18.0.1"),
                ("no rdma_ucm", "rdma_cm", "rdma_ucm is not installed",
                 f"linux-modules-extra-{release}", "linux-modules-extra"),
                ("refused", "module", "(Secure Boot), and rivet has none", "mokutil --import",
                 "Key was rejected"),
                ("no ib_uverbs", "uverbs", "ib_uverbs is not installed",
                 f"linux-modules-extra-{release}", "ib_uverbs is not installed")):
            with self.subTest(stage):
                doctor, up = stages[stage]
                found, = (row for row in json.loads(doctor) if row["check"] == check)
                self.assertIn(cause, found["detail"])
                self.assertIn(fix, found["fix"])
                self.assertIn(up_says, up)
