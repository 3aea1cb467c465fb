# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The driver's structure, as `make lint` checks it: its layers, and loops between its files."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

from .files import Files

MODULE = Path("drivers/infiniband/sw/rivet")

# A file may include headers of its own layer, and of those before it.
LAYERS = ("base", "objects", "fault", "qp", "transport", "verbs", "manage", "fabric", "main.c")

# What only some layers may mention, and why.
RESERVED = (
    (r"\b(req|resp)\.lock\b|\brivet_qp_lock\b", ("qp", "verbs", "manage"),
     "a transport takes no QP lock"),
    (r"\bport(->|\.)node\b", ("fabric",), "the fabric is behind the port's operations"),
    (r"\bsoftnet_data\b", (), "that belongs to the network stack"),
    (r"\bRIVET_HAVE_|\bLINUX_VERSION_CODE\b", (), "only compat/ knows of other kernels"),
)

# Each set of files that may call each other in a loop, with the reason.
KNOWN_LOOPS: dict[frozenset[str], str] = {
    frozenset({"qp/state.c", "qp/responder/held_bytes.c"}):
        "Bytes that are held back must be placed before their QP stops, and the completion that "
        "waited for them can overrun its CQ, which stops the QP.",
}


def _may_include(user: Path, header: Path) -> bool:
    if header.parts[0] != user.parts[0]:
        return LAYERS.index(header.parts[0]) < LAYERS.index(user.parts[0])
    # Transports know nothing of each other.
    return (user.parts[0] != "transport" or user.stem == "choice"
            or Path(user.parts[1]).stem == Path(header.parts[1]).stem)


def layers(sources: Files) -> str:
    findings = []
    for path, file in sorted(sources.items()):
        if not path.is_relative_to(MODULE) or path.suffix not in (".c", ".h"):
            continue
        user, text = path.relative_to(MODULE), file.data.decode()
        if user.parts[0] not in LAYERS:
            findings.append(f"{path}: it is in no layer")
            continue
        findings += [f"{path}: its layer may not use {header}"
                     for header in re.findall(r'^#include "(\w+/.*)"', text, re.MULTILINE)
                     if not _may_include(user, Path(header))]
        findings += [f"{path}: it may not use {match[0]}, since {reason}"
                     for pattern, owners, reason in RESERVED
                     if user.parts[0] not in owners and (match := re.search(pattern, text))]
    return "\n".join(findings)


def _calls(symbols: str) -> dict[str, dict[str, str]]:
    """For each file, the files whose functions it calls or names, with one such function."""
    rows = re.findall(r"^(\S+)\.o: (\S+) ([TU])\b", symbols, re.MULTILINE)
    home = {name: f"{file}.c" for file, name, kind in rows if kind == "T"}
    calls: dict[str, dict[str, str]] = defaultdict(dict)
    for file, name, kind in rows:
        if kind == "U" and name in home:
            calls[f"{file}.c"][home[name]] = name
    return calls


def _reached_from(start: str, calls: dict[str, dict[str, str]]) -> set[str]:
    reached: set[str] = set()
    todo = [start]
    while todo:
        new = set(calls.get(todo.pop(), ())) - reached
        reached |= new
        todo += new
    return reached


def loops(symbols: str, known: dict[frozenset[str], str] = KNOWN_LOOPS) -> str:
    """`symbols` is what `nm --print-file-name --portability` says of the driver's objects."""
    calls = _calls(symbols)
    reach = {file: _reached_from(file, calls) for file in calls}
    found = {frozenset(other for other in reach[file] if file in reach.get(other, ()))
             for file in calls if file in reach[file]}

    findings = []
    for loop in sorted(found - set(known), key=sorted):
        findings.append("these files call each other in a loop that KNOWN_LOOPS does not list:")
        findings += [f"    {file} calls {name}() in {callee}" for file in sorted(loop)
                     for callee, name in sorted(calls[file].items()) if callee in loop]
    findings += [f"KNOWN_LOOPS lists a loop that is gone: {' '.join(sorted(loop))}"
                 for loop in set(known) - found]
    return "\n".join(findings)
