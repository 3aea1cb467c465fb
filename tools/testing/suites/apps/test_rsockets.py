# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""rsockets, librdmacm's sockets over RDMA: its examples, and a program that knows nothing of it."""
import glob
import os
import pathlib
import tempfile

from apps.case import AppCase
from harness.guest import pair
from lib.memory import MIB
from lib.net import run


class Rsockets(AppCase):
    def exchange(self, size, server, client):
        with self.assert_moves(size):
            return pair.run(server, client, pair.cm_listens, seconds=120)

    def stream(self, *command):
        common = [*command, '-S', '65536', '-C', '16', '-I', '2', '-T', 'verify']
        for output in self.exchange(4 * MIB, [*common, '-b', self.device.ip],
                                    [*common, '-s', self.device.ip]):
            self.assertRegex(output, r'custom +64k +16 +2 +4m ')

    def test_rstream(self):
        """Its mode `async` fails if it sees the peer's hang-up together with the last data."""
        for mode in ('blocking', 'nonblocking'):
            with self.subTest(mode):
                self.stream('rstream', '-T', mode)

    def test_riostream(self):
        self.stream('riostream')

    def test_rcopy(self):
        folder = pathlib.Path(self.enter(tempfile.TemporaryDirectory()))
        (folder / 'from').write_bytes(os.urandom(4 * MIB))
        with self.assert_moves(4 * MIB), pair.serving(['rcopy'], pair.cm_listens):
            run('rcopy', str(folder / 'from'), f'{self.device.ip}:{folder}/to')
        self.assertEqual((folder / 'to').read_bytes(), (folder / 'from').read_bytes())

    def test_a_program_with_ordinary_sockets(self):
        library, = glob.glob('/usr/lib/*/rsocket/librspreload.so')
        self.stream('env', f'LD_PRELOAD={library}', 'rstream', '-T', 'sockets')
