# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The initramfs: busybox, the modules that every guest needs, and the payload."""

from __future__ import annotations

import gzip
import lzma
import stat
import subprocess
from pathlib import Path
from typing import Callable, Iterable

from . import files
from .files import File, Files
from .kernels import Kernel, module_name
from .trees import TRIXIE

# Unpacking these on the host spares an emulated CPU several seconds.
MODULES = {
    "virtio_pci": "", "virtio_console": "", "overlay": "", "configfs": "",
    "ib_uverbs": "", "rdma_ucm": "", "dummy": "numdummies=0", "veth": "",
}
NINE_P_MODULES, VIRTIOFS_MODULES = ("9pnet_virtio", "9p"), ("virtiofs",)
DISK_MODULES = ("virtio_blk", "crc32c_generic", "ext4")


def _unzstd(data: bytes) -> bytes:
    TRIXIE.require("zstd")
    return subprocess.run(TRIXIE.command(["zstd", "-dc"]), input=data, stdout=subprocess.PIPE,
                          check=True).stdout


_UNPACK: dict[str, Callable[[bytes], bytes]] = {
    ".ko": bytes, ".gz": gzip.decompress, ".xz": lzma.decompress, ".zst": _unzstd,
}


def _modules(kernel: Kernel, wanted: dict[str, str]) -> Files:
    """Those that are not built in, and a list of them in loading order."""
    needs = kernel.module_files()
    result, order = {}, ""
    for path in dict.fromkeys(path for name in wanted for path in needs.get(name, [])):
        name, data = module_name(path), (kernel.modules / path).read_bytes()
        result[Path(f"modules/{name}.ko")] = File(_UNPACK[Path(path).suffix](data))
        order += f"{name} {wanted.get(name, '')}\n"
    return {**result, Path("modules/order"): File(order.encode())}


def _cpio_entry(inode: int, name: Path, file: File) -> bytes:
    path = bytes(name) + b"\0"
    fields = (inode, file.mode, 0, 0, 1, 0, len(file.data), 0, 0, 0, 0, len(path), 0)
    head = b"070701" + b"".join(b"%08x" % field for field in fields) + path
    return head + bytes(-len(head) % 4) + file.data + bytes(-len(file.data) % 4)


def write(target: Path, kernel: Kernel, payload: Files, modules: Iterable[str]) -> None:
    """payload maps absolute paths in the guest to what init puts there.

    init loads `modules` besides those that every guest needs.
    """
    content = {
        Path("init"): files.read(Path(__file__).parent / "guest/init.sh"),
        Path("bin/busybox"): files.read(kernel.tree.path / "bin/busybox"),
        **_modules(kernel, {**MODULES, **dict.fromkeys(modules, "")}),
        **{"payload" / path.relative_to("/"): file for path, file in payload.items()},
    }
    folders = {parent: File(b"", stat.S_IFDIR | 0o755)
               for path in content for parent in path.parents if parent.name}
    entries = [*sorted({**folders, **content}.items()), (Path("TRAILER!!!"), File(b"", 0))]
    with open(target, "wb") as archive:
        for inode, (path, file) in enumerate(entries, 1):
            archive.write(_cpio_entry(inode, path, file))
