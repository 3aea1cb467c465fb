# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""QEMU's command line, and the choice between KVM and emulation."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from .cache import folder, locked, read_stamp, write_stamp
from .kernels import ARM64, Kernel
from .process import say
from .trees import TRIXIE

KVM = ["-accel", "kvm", "-cpu", "host"]
# Emulated `rep movsb` makes every copy three times slower.
X86_CPU = ["-cpu", "max,-erms,-fsrm"]

# Not `max`, whose pointer authentication is very slow to emulate.
ARM64_CPU = ["-machine", "virt", "-cpu", "neoverse-n1"]

TCG = ["-accel", "tcg,thread=multi"]
COUNTING = ["-accel", "tcg", "-icount", "shift=0,sleep=off"]

# A booting kernel patches its own code hundreds of times. If a second emulated CPU is translating
# that code just then, it can keep the patch's int3 and die. So init starts the other CPUs.
KERNEL_ARGUMENTS = ("maxcpus=1 quiet oops=panic softlockup_panic=1 panic=-1 log_buf_len=4M "
                    "printk.devkmsg=on")

KVM_PROBE_SECONDS = 15

_USR = TRIXIE.path / "usr"
_LIBRARIES = _USR / "lib/x86_64-linux-gnu"


def escape(path: Path) -> str:
    return str(path).replace(",", ",,")


def disk(tag: str, path: Path) -> list[str]:
    """The guest finds the disk by its serial number, which is the tag."""
    return ["-drive", f"id={tag},file={escape(path)},format=raw,if=none,cache=unsafe",
            "-device", f"virtio-blk-pci,drive={tag},serial={tag}"]


def port(number: int, fd: int) -> list[str]:
    """A serial port that the guest finds as /dev/vport*p<number>."""
    return ["-chardev", f"socket,id=port{number},fd={fd}",
            "-device", f"virtserialport,chardev=port{number},nr={number}"]


def cable(fd: int, number: int) -> list[str]:
    """A NIC whose frames go to a datagram socket, and so to one other guest only."""
    return ["-netdev", f"dgram,id=cable,local.type=fd,local.str={fd}", "-device",
            f"virtio-net-pci,netdev=cable,mac=52:54:00:00:00:{number:02x},romfile="]


def on_one_host_cpu() -> list[str]:
    """Goes before a command. All of QEMU's threads inherit the affinity."""
    return ["taskset", "-c", str(max(os.sched_getaffinity(0)))]


def from_trixie(program: str, *variables: str) -> list[str]:
    """Runs a program of the trixie tree on the host, for no longer than the harness lives."""
    return ["setpriv", "--pdeathsig", "KILL", "env", "-i", *variables,
            f"{_LIBRARIES}/ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path",
            str(_LIBRARIES), str(_USR / program)]


def command(kernel: Kernel, initramfs: Path, console: Path, arguments: str) -> list[str]:
    """A machine with a serial console and nothing else: above all, no network.

    QEMU runs straight from the trixie tree, through that tree's own loader.
    Debian 12's QEMU 7.2 crashes a two-CPU guest that patches its own code, and
    this way every host gets the same later release without installing one.
    """
    package, program, tty = (("arm", "aarch64", "ttyAMA0") if kernel.architecture == ARM64 else
                             ("x86", "x86_64", "ttyS0"))
    TRIXIE.require(f"qemu-system-{package}")
    return [
        *from_trixie(f"bin/qemu-system-{program}", f"QEMU_MODULE_DIR={_LIBRARIES}/qemu"),
        "-L", f"{_USR}/share/qemu", "-L", f"{_USR}/share/seabios", "-nodefaults",
        "-no-user-config", "-no-reboot", "-display", "none",
        "-chardev", f"file,id=console,path={escape(console)}", "-serial", "chardev:console",
        "-kernel", str(kernel.image), "-initrd", str(initramfs),
        "-append", f"console={tty} {KERNEL_ARGUMENTS} {arguments}",
    ]


def _kvm_boots(kernel: Kernel, initramfs: Path) -> bool:
    console = initramfs.with_name("kvm-probe.log")
    probe = command(kernel, initramfs, console, "rdinit=/bin/busybox -- poweroff -f")
    try:
        subprocess.run([*probe, *KVM, "-smp", "2", "-m", "1G"], stdin=subprocess.DEVNULL,
                       capture_output=True, timeout=KVM_PROBE_SECONDS, check=True)
    except subprocess.SubprocessError:
        return False
    return b"reboot: Power down" in console.read_bytes()


def _emulated_cpu(kernel: Kernel) -> list[str]:
    return ARM64_CPU if kernel.architecture == ARM64 else X86_CPU


def counting(kernel: Kernel) -> list[str]:
    """An emulator whose clock advances by a nanosecond for each instruction."""
    return [*COUNTING, *_emulated_cpu(kernel)]


def accelerator(kernel: Kernel, initramfs: Path) -> list[str]:
    """/dev/kvm can open on a host where no guest survives, so only a boot counts."""
    emulated = [*TCG, *_emulated_cpu(kernel)]
    if kernel.architecture == ARM64 or not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return emulated
    verdict = folder("kvm") / os.uname().release
    with locked("kvm"):
        if not verdict.exists():
            say("trying a boot with KVM")
            works = _kvm_boots(kernel, initramfs)
            say("KVM works" if works else "KVM does not work here; guests will be emulated")
            write_stamp(verdict, "yes" if works else "no")
    return KVM if read_stamp(verdict) == "yes" else emulated
