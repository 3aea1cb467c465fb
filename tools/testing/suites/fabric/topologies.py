# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Topology files, and what ibnetdiscover says of a fabric."""
import contextlib
import os
import re
import subprocess
import tempfile

from lib.env import wait_for
from lib.net import run

# Three switches in a ring, with a double cable, and an adapter that has two ports.
IBSIM_NET = """\
# type	ports	name
Switch	8 "east"
[1]	"one"[1]
[2]	"two"[2]
[5]	"west"[5]
[6]	"west"[6] w=2
[7]	"north"[2]

Switch 20 "west"
[1]	"two"[1]
[5]	"east"[5]
[6]	"east"[6]
[18]	"north"[1]

Switch 4 "north"
[1]	"west"[18]
[2]	"east"[7]
[4]	"three"

Hca	2 "one"
[1]	"east"[1]

Hca	2 "two"
[1]	"west"[1]
[2]	"east"[2]

Hca	1 "three"
[1]	"north"[4]
"""


def site_dump(leaves, spines, on_leaf):
    """What ibnetdiscover prints at a site with a fat tree, of Mellanox's parts."""
    def switch(number, name, lid, cables):
        guid = 0x248a070300400000 + number
        return (f'vendid=0x2c9\ndevid=0xcf08\nsysimgguid={guid:#x}\n'
                f'switchguid={guid:#x}({guid:x})\n'
                f'Switch\t{max(36, len(cables))} "S-{guid:016x}"\t\t# "MF0;{name}:MSB7800/U1" '
                f'enhanced port 0 lid {lid} lmc 0\n' +
                ''.join(f'[{port}]\t{cable}\n' for port, cable in enumerate(cables, 1)))

    def to_switch(number, port):
        return f'"S-{0x248a070300400000 + number:016x}"[{port}]'

    def guid_of(number):
        return 0xb8599f0300100000 + 4 * number

    records = [switch(leaf, f'leaf{leaf}', leaf + 1, [
        *(f'"H-{guid_of(it):016x}"[1]({guid_of(it) + 1:x}) \t\t# "node{it} HCA-1" '
          f'lid {it + 600} 4xEDR' for it in range(leaf, leaves * on_leaf, leaves)),
        *(f'{to_switch(leaves + it, leaf + 1)}\t\t# "spine" lid 9 4xEDR' for it in range(spines))])
        for leaf in range(leaves)]
    records += [switch(leaves + spine, f'spine{spine}', leaves + spine + 1, [
        f'{to_switch(it, on_leaf + spine + 1)}\t\t# "leaf" lid {it + 1} 4xEDR'
        for it in range(leaves)]) for spine in range(spines)]
    records += [
        f'vendid=0x2c9\ndevid=0x1017\nsysimgguid={guid_of(it) + 3:#x}\ncaguid={guid_of(it):#x}\n'
        f'Ca\t2 "H-{guid_of(it):016x}"\t\t# "node{it} HCA-1"\n'
        f'[1]({guid_of(it) + 1:x}) \t{to_switch(it % leaves, it // leaves + 1)}\t\t'
        f'# lid {it + 600} lmc 0 "leaf" lid {it % leaves + 1} 4xEDR\n'
        for it in range(leaves * on_leaf)]
    return '#\n# Topology file: generated on a day\n#\n\n' + '\n'.join(records)


def essence(dump, ids=True):
    """Each node of ibnetdiscover's output with its cables, without order, LIDs or speeds."""
    nodes = {}
    for record in dump.split('\n\n'):
        head = re.search(r'(?m)^(Switch|Ca|Rt)\t(\d+) "(.*?)"\s+# "(.*)"', record)
        if head:
            nodes[head[3]] = (head[1], head[2], head[4],
                              re.findall(r'(?m)^(?:vendid|devid|sysimgguid)=\w+', record) * ids,
                              sorted(it.split() for it in re.findall(r'(?m)^\[[^#]*', record)))
    assert nodes, dump
    return nodes


@contextlib.contextmanager
def saved(text):
    with tempfile.NamedTemporaryFile() as file:
        file.write(text if isinstance(text, bytes) else text.encode())
        file.flush()
        yield file.name


def discovered_by_ibsim(path, start):
    """From the node that the file calls `start`."""
    limits = ('-N', '4096', '-S', '512', '-P', '24000')
    with subprocess.Popen(['ibsim', '-s', '-n', *limits, path], stdin=subprocess.DEVNULL,
                          stdout=subprocess.DEVNULL) as ibsim, \
            tempfile.TemporaryDirectory() as folder:
        try:
            wait_for(lambda: 'sim:ctl' in run('cat', '/proc/net/unix'), 'ibsim')
            return subprocess.run(['ibsim-run', 'ibnetdiscover'], cwd=folder, check=True, text=True,
                                  env={**os.environ, 'SIM_HOST': start},
                                  stdout=subprocess.PIPE).stdout
        finally:
            ibsim.kill()
