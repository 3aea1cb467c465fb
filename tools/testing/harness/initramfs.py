# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The initramfs: busybox, the modules that every guest needs, and the payload."""

from __future__ import annotations

import lzma
import stat
from pathlib import Path

from . import files
from .files import File, Files
from .kernels import Kernel

# Unpacking these on the host spares an emulated CPU several seconds.
MODULES = {
    "virtio_pci": "", "virtio_console": "", "9pnet_virtio": "", "9p": "", "overlay": "",
    "ib_uverbs": "", "rdma_ucm": "", "dummy": "numdummies=0", "veth": "",
}
DISK_MODULES = {"virtio_blk": "", "crc32c_generic": "", "ext4": ""}


def _module_name(path: str) -> str:
    return Path(path).name.split(".")[0].replace("-", "_")


def _modules(kernel: Kernel, wanted: dict[str, str]) -> Files:
    """Those that are not built in, and a list of them in loading order."""
    needs = {}
    for line in (kernel.modules / "modules.dep").read_text().splitlines():
        path, _, dependencies = line.partition(":")
        needs[_module_name(path)] = [*reversed(dependencies.split()), path]
    result, order = {}, ""
    for path in dict.fromkeys(path for name in wanted for path in needs.get(name, [])):
        name, data = _module_name(path), (kernel.modules / path).read_bytes()
        result[Path(f"modules/{name}.ko")] = File(lzma.decompress(data) if path.endswith(".xz")
                                                  else data)
        order += f"{name} {wanted.get(name, '')}\n"
    return {**result, Path("modules/order"): File(order.encode())}


def _cpio_entry(inode: int, name: Path, file: File) -> bytes:
    path = bytes(name) + b"\0"
    fields = (inode, file.mode, 0, 0, 1, 0, len(file.data), 0, 0, 0, 0, len(path), 0)
    head = b"070701" + b"".join(b"%08x" % field for field in fields) + path
    return head + bytes(-len(head) % 4) + file.data + bytes(-len(file.data) % 4)


def write(target: Path, kernel: Kernel, payload: Files, has_disk: bool) -> None:
    """payload maps absolute paths in the guest to what init puts there."""
    content = {
        Path("init"): files.read(Path(__file__).parent / "guest/init.sh"),
        Path("bin/busybox"): files.read(kernel.tree.path / "bin/busybox"),
        **_modules(kernel, {**MODULES, **(DISK_MODULES if has_disk else {})}),
        **{"payload" / path.relative_to("/"): file for path, file in payload.items()},
    }
    folders = {parent: File(b"", stat.S_IFDIR | 0o755)
               for path in content for parent in path.parents if parent.name}
    entries = [*sorted({**folders, **content}.items()), (Path("TRAILER!!!"), File(b"", 0))]
    with open(target, "wb") as archive:
        for inode, (path, file) in enumerate(entries, 1):
            archive.write(_cpio_entry(inode, path, file))
