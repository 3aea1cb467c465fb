# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Block storage over RDMA, with both ends in this guest. Each yields the initiator's disk."""

from __future__ import annotations

import errno
import os
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Callable, Iterator

from ..process import HarnessError, capture
from .driver import run

CONFIGFS = Path("/sys/kernel/config")
SYS_BLOCK = Path("/sys/block")
RAM_DISK = "/dev/ram0"
RAM_DISK_KIB = 128 * 1024

NQN = "nqn.2026-01.example.rivet:disk"
IQN = "iqn.2026-01.example.rivet:disk"

PATIENCE_SECONDS = 120


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise HarnessError(f"timed out waiting for {what}")
        time.sleep(0.1)


class Setup(ExitStack):
    """Steps that are undone from the last to the first."""

    def load(self, *modules: str) -> None:
        run("modprobe", "-a", *modules)
        self.callback(run, "modprobe", "-r", *reversed(modules))

    def configure(self, *modules: str) -> None:
        run("modprobe", "brd", "rd_nr=1", f"rd_size={RAM_DISK_KIB}")
        self.load(*modules)

    def folder(self, path: Path, **settings: str) -> Path:
        path.mkdir()
        self.callback(path.rmdir)
        for name, value in settings.items():
            (path / name).write_text(value)
        return path

    def link(self, path: Path, target: Path) -> None:
        path.symlink_to(target)
        self.callback(path.unlink)

    def daemon(self, *argv: str) -> subprocess.Popen[bytes]:
        process = self.enter_context(subprocess.Popen(argv, stdin=subprocess.DEVNULL))
        self.callback(process.kill)
        return process


def _is_live(disk: str) -> bool:
    """The kernel makes a disk's device file some time before that can be opened."""
    try:
        os.close(os.open(disk, os.O_RDONLY))
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENXIO):
            raise
        return False
    return True


@contextmanager
def _new_disk(pattern: str) -> Iterator[list[str]]:
    """After the block, the list holds the disk that it has caused."""
    def disks() -> set[str]:
        return set(filter(_is_live, (f"/dev/{path.name}" for path in SYS_BLOCK.glob(pattern))))

    found: list[str] = []
    before = disks()
    yield found
    wait_until(lambda: disks() - before, "a disk")
    found += disks() - before


@contextmanager
def nvme(address: str, *options: str) -> Iterator[str]:
    """`options` are for `nvme connect`."""
    root = CONFIGFS / "nvmet"
    with Setup() as setup:
        setup.configure("nvmet-rdma", "nvme-rdma")
        system = setup.folder(root / "subsystems" / NQN, attr_allow_any_host="1")
        setup.folder(system / "namespaces/1", device_path=RAM_DISK, enable="1")
        port = setup.folder(root / "ports/1", addr_trtype="rdma", addr_adrfam="ipv4",
                            addr_traddr=address, addr_trsvcid="4420")
        setup.link(port / "subsystems" / NQN, system)
        with _new_disk("nvme*") as found:
            run("nvme", "connect", "-t", "rdma", "-a", address, "-s", "4420", "-n", NQN, *options)
            setup.callback(run, "nvme", "disconnect", "-n", NQN)
        yield found[0]


def _add_lun(setup: Setup, group: Path) -> Path:
    """Gives a portal group of the kernel's SCSI target the RAM disk."""
    adapter = setup.folder(CONFIGFS / "target/core/iblock_0")
    disk = setup.folder(adapter / "disk", control=f"udev_path={RAM_DISK}", enable="1")
    lun = setup.folder(group / "lun/lun_0")
    setup.link(lun / "disk", disk)
    return lun


def _log_in(setup: Setup, address: str) -> str:
    node = ("iscsiadm", "-m", "node", "-T", IQN, "-p", f"{address}:3260", "-I", "iser")
    setup.load("ib_iser")
    run("modprobe", "sd_mod")
    Path("/etc/iscsi/initiatorname.iscsi").write_text(f"InitiatorName={IQN}-user\n")
    Path("/run/lock").mkdir(exist_ok=True)
    setup.daemon("iscsid", "-f")
    wait_until(lambda: "ISCSIADM" in Path("/proc/net/unix").read_text(), "iscsid")
    run(*node, "-o", "new")
    setup.callback(run, *node, "-o", "delete")
    with _new_disk("sd*") as found:
        run(*node, "--login")
        setup.callback(run, *node, "--logout")
    return found[0]


@contextmanager
def iser(address: str) -> Iterator[str]:
    with Setup() as setup:
        setup.configure("target_core_iblock", "iscsi_target_mod", "ib_isert")
        target = setup.folder(setup.folder(CONFIGFS / "target/iscsi") / IQN)
        group = setup.folder(target / "tpgt_1")
        _add_lun(setup, group)
        for name, value in (("authentication", "0"), ("generate_node_acls", "1"),
                            ("demo_mode_write_protect", "0")):
            (group / "attrib" / name).write_text(value)
        setup.folder(group / f"np/{address}:3260", iser="1")
        (group / "enable").write_text("1")
        yield _log_in(setup, address)


@contextmanager
def iser_by_tgt(address: str) -> Iterator[str]:
    """The target is a program."""
    def tgtadm(mode: str, operation: str, *options: str) -> None:
        run("tgtadm", "--lld", "iser", "--mode", mode, "--op", operation, "--tid", "1", *options)

    with Setup() as setup:
        setup.configure("scsi_transport_iscsi")
        setup.daemon("tgtd", "-f")
        wait_until(lambda: not capture(["tgtadm", "--mode", "sys", "--op", "show"]).returncode,
                   "tgtd")
        tgtadm("target", "new", "--targetname", IQN)
        tgtadm("logicalunit", "new", "--lun", "1", "--backing-store", RAM_DISK)
        tgtadm("target", "bind", "--initiator-address", "ALL")
        tgtadm("target", "bind", "--initiator-name", f"{IQN}-user")
        yield _log_in(setup, address)


def _first_gid(device: str) -> str:
    text = Path("/sys/class/infiniband", device, "ports/1/gids/0").read_text()
    return text.strip().replace(":", "")


def _add_srp_target(setup: Setup, target: str, initiator: str) -> Path:
    """Between two devices. Returns the folder of ib_srpt."""
    setup.configure("target_core_iblock", "ib_srpt", "sd_mod", "ib_srp")
    root = setup.folder(CONFIGFS / "target/srpt")
    group = setup.folder(setup.folder(root / f"0x{_first_gid(target)}") / "tpgt_1")
    lun = _add_lun(setup, group)
    allowed = setup.folder(group / f"acls/0x{_first_gid(initiator)[16:]:0>32}")
    setup.link(setup.folder(allowed / "lun_0") / "disk", lun)
    (group / "enable").write_text("1")
    return root


@contextmanager
def srp_by_discovery(target: str, initiator: str) -> Iterator[str]:
    """Between two adapters of a fabric, with nothing but srp_daemon to find the target."""
    def log_in() -> bool:
        run("srp_daemon", "-e", "-o", "-i", initiator, "-p", "1")
        return bool(os.listdir("/sys/class/srp_remote_ports"))

    with Setup() as setup:
        _add_srp_target(setup, target, initiator)
        Path("/run/lock").mkdir(exist_ok=True)
        with _new_disk("sd*") as found:
            setup.callback(_delete_srp_ports)
            # The subnet manager hears of the target's agent a moment later.
            wait_until(log_in, "srp_daemon to log in")
        yield found[0]


@contextmanager
def srp(device: str, address: str) -> Iterator[str]:
    with Setup() as setup:
        root = _add_srp_target(setup, device, device)
        (root / "discovery_auth/rdma_cm_port").write_text("5555")
        guid = Path("/sys/module/ib_srpt/parameters/srpt_service_guid").read_text().strip()[2:]
        with _new_disk("sd*") as found:
            Path(f"/sys/class/infiniband_srp/srp-{device}-1/add_target").write_text(
                f"id_ext={guid},ioc_guid={guid},dest={address}:5555")
            setup.callback(_delete_srp_ports)
        yield found[0]


def _delete_srp_ports() -> None:
    ports = Path("/sys/class/srp_remote_ports")
    for port in ports.iterdir():
        (port / "delete").write_text("1")
    wait_until(lambda: not os.listdir(ports), "the logout")
