# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Where things are in a guest. Both the host's side and the agent use this."""

from pathlib import Path

BASE = Path("/opt/rivet")
JOB = BASE / "job.json"
MODULE = BASE / "rivet.ko"
TEST_MODULES = BASE / "kmod"
PROGRAMS = BASE / "bin"
TESTING = BASE / "tools/testing"
SUITES = TESTING / "suites"

SCRATCH = Path("/mnt/scratch")

# Files that are laid over the caller's root file system, where that is in use.
HOST_OVERLAY = BASE / "host"
