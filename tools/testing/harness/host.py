# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The few packages, and the privilege, that the host has to provide."""

from __future__ import annotations

import os
import shutil
import subprocess

from .cache import locked
from .process import HarnessError, capture, step

ADMIN_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")


def admin_environment() -> list[str]:
    """An `env` prefix that keeps the caller's settings out of apt and of builds."""
    proxies = [f"{name}={os.environ[name]}" for name in PROXY_VARIABLES if name in os.environ]
    return ["env", "-i", f"PATH={ADMIN_PATH}", "LC_ALL=C.UTF-8", "HOME=/nonexistent",
            "DEBIAN_FRONTEND=noninteractive", *proxies]


def as_root() -> list[str]:
    """The prefix that runs a command as root."""
    if os.geteuid() == 0:
        return admin_environment()
    if not shutil.which("sudo"):
        raise HarnessError("this step needs root, and sudo is not installed")
    # Ask for the password now, before progress lines can bury the prompt.
    if subprocess.run(["sudo", "true"], stdin=subprocess.DEVNULL).returncode:
        raise HarnessError("this step needs root, and sudo refused")
    return ["sudo", *admin_environment()]


def require(*packages: str) -> None:
    """Install those of the packages that the host lacks."""
    if not shutil.which("dpkg-query"):
        raise HarnessError("the harness needs a Debian or Ubuntu host")
    with locked("host-packages"):
        states = capture(["dpkg-query", "-W", "-f", "${Package} ${db:Status-Status}\n",
                          *packages]).stdout.splitlines()
        missing = [name for name in packages if f"{name} installed" not in states]
        if not missing:
            return
        apt = [*as_root(), "apt-get", "-o", "DPkg::Lock::Timeout=300"]
        # One unreachable third-party source fails the update but not the install.
        capture([*apt, "update"])
        step(f"installing on this machine: {' '.join(missing)}",
             [*apt, "install", "-y", "--no-install-recommends", *missing])


def version(package: str) -> str:
    """The upstream version of an installed package."""
    return capture(["dpkg-query", "-W", "-f", "${source:Upstream-Version}\n",
                    package]).stdout.split()[0]
