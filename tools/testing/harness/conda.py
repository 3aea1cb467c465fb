# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Packages from conda-forge, for what Debian lacks."""

from __future__ import annotations

import shutil
from pathlib import Path

from .cache import folder, locked, write_stamp
from .process import HarnessError, step
from .trees import inside


def install(package: str, version: str = "") -> Path:
    """Returns its environment. The paths in that are those which builds and guests see."""
    parent, name = folder("conda"), f"{package}-{version}".rstrip("-")
    prefix, stamp = parent / name, parent / f"{name}.installed"
    with locked("conda"):
        if not stamp.exists():
            if not shutil.which("micromamba"):
                raise HarnessError("this needs micromamba on the PATH")
            shutil.rmtree(prefix, ignore_errors=True)
            step(f"installing {name} in {prefix}", [
                "micromamba", "create", "--yes", "--root-prefix", parent / "mamba",
                "--prefix", prefix, "--relocate-prefix", inside(prefix), "--override-channels",
                "--channel", "conda-forge", f"{package}={version}".rstrip("=")])
            write_stamp(stamp, "done")
    return prefix
