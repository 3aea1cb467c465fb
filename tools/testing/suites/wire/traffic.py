# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Two devices on a cable, and verified traffic of every kind between them."""
import random

from lib.case import Case
from lib.endpoint import RC, Endpoint, connect
from lib.env import not_on_rxe
from lib.link import Cable
from lib.memory import KIB, noise
from lib.work import IMM, FetchAdd, Read, Recv, Send, Write


@not_on_rxe('is only ever the other end here')
class CableCase(Case):
    near_driver = 'rivet'

    def setUp(self):
        self.cable = self.enter(Cable(self.near_driver))
        self.near = self.adopt(self.cable.open_near())
        self.far = self.adopt(self.cable.open_far())

    def pair(self, qp_type=RC, **options):
        return connect(Endpoint(self.near, qp_type, **options),
                       Endpoint(self.far, qp_type, **options))

    def assert_mixed_traffic(self, a, b, rounds=1, seed=0, most=100 * KIB):
        """Each round posts a list of every operation, and checks every byte."""
        rng = random.Random(seed)
        source, sink, result = a.blank(most), a.blank(most), a.blank(8)
        readable, target, inbox, word = b.blank(most), b.blank(most), b.blank(most), b.blank(8)
        word.data = bytes(8)
        for turn in range(rounds):
            source.data, readable.data = noise(most), noise(most)
            sent, written, fetched = (rng.choice((rng.randrange(1, 300), rng.randrange(1, most)))
                                      for _ in range(3))
            recvs = b.post_all([Recv(inbox[:sent]), Recv([])])
            send = Send(source[:sent], imm=IMM)
            write = Write(source[-written:], target[:written], imm=IMM)
            requests = a.post_all([Read(sink[:fetched], readable[-fetched:]), send,
                                   FetchAdd(result, word), write])
            self.assert_done(*requests)
            self.assert_received(recvs[0], send)
            self.assert_received(recvs[1], write)
            self.assert_data(target[:written].data, source[-written:].data)
            self.assert_data(sink[:fetched].data, readable[-fetched:].data)
            self.assertEqual((result.value, word.value), (turn, turn + 1))
