# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""How a guest sees folders of the host: by 9p, or by virtiofs if its kernel lacks that."""

from __future__ import annotations

import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from . import initramfs, qemu
from .kernels import Kernel
from .trees import TRIXIE


class Export(NamedTuple):
    path: Path
    writable: bool = False


class Sharing(NamedTuple):
    arguments: list[str]        # QEMU's
    fds: list[int]              # which QEMU must inherit
    modules: tuple[str, ...]    # which the guest must load


def _by_9p(exports: dict[str, Export]) -> Sharing:
    arguments = []
    for tag, (path, writable) in exports.items():
        arguments += ["-virtfs", f"local,path={qemu.escape(path)},mount_tag={tag},"
                      f"security_model=none,multidevs=remap,readonly={'off' if writable else 'on'}"]
    return Sharing(arguments, [], initramfs.NINE_P_MODULES)


def _start_virtiofsd(export: Export, log: IO[bytes], stack: ExitStack) -> int:
    """Returns a socket that is connected to it."""
    client = stack.enter_context(socket.socket(socket.AF_UNIX))
    with tempfile.TemporaryDirectory() as private, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{private}/socket")
        listener.listen()
        client.connect(f"{private}/socket")
        daemon = stack.enter_context(subprocess.Popen([
            *qemu.from_trixie("libexec/virtiofsd"), f"--fd={listener.fileno()}",
            f"--shared-dir={export.path}", "--sandbox=none", "--log-level=error",
            "--inode-file-handles=never", *([] if export.writable else ["--readonly"]),
        ], stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[listener.fileno()]))
    stack.callback(daemon.kill)
    return client.fileno()


def _by_virtiofs(exports: dict[str, Export], memory: str, log: IO[bytes],
                 stack: ExitStack) -> Sharing:
    TRIXIE.require("virtiofsd")
    # The daemons read the guest's requests straight from its memory.
    size = f"{memory}M" if memory.isdigit() else memory
    sharing = Sharing(["-object", f"memory-backend-memfd,id=memory,size={size},share=on",
                       "-machine", "memory-backend=memory"], [], initramfs.VIRTIOFS_MODULES)
    for tag, export in exports.items():
        sharing.fds.append(_start_virtiofsd(export, log, stack))
        sharing.arguments.extend(["-chardev", f"socket,id=fs-{tag},fd={sharing.fds[-1]}",
                                  "-device", f"vhost-user-fs-pci,chardev=fs-{tag},tag={tag}"])
    return sharing


def share(kernel: Kernel, exports: dict[str, Export], memory: str, log: IO[bytes],
          stack: ExitStack) -> Sharing:
    """The guest mounts each folder by its tag. What serves them ends with the stack."""
    if all(map(kernel.has, initramfs.NINE_P_MODULES)):
        return _by_9p(exports)
    return _by_virtiofs(exports, memory, log, stack)
