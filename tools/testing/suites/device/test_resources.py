# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What a program is charged for, and what it can do without privileges."""
import os
import pathlib

from lib.case import LinkCase
from lib.cgroup import CGROUPS, new_cgroup
from lib.endpoint import Endpoint, connect
from lib.env import not_on_rxe, scaled, wait_for
from lib.memory import MIB
from lib.process import Child, become_nobody, proc_bytes


class Unprivileged(LinkCase):
    time_limit = 600

    def check_as_nobody(self, body, polling=False, **patience):
        def run(ready):
            become_nobody(memlock=8 * MIB)
            body(self.link.open_near(polling=polling),
                 self.link.open_far(polling=polling))

        self.assertEqual(self.enter(Child(run)).exit_code(**patience), 0)

    def test_traffic(self):
        self.check_as_nobody(self.assert_traffic)

    def test_traffic_in_polling_mode(self):
        self.check_as_nobody(self.assert_traffic, polling=True)

    def test_ten_thousand_connected_qps(self):
        def body(*adapters):
            ends = [(adapter, adapter.cq()) for adapter in adapters]
            pairs = [connect(*(Endpoint(adapter, send_cq=cq, recv_cq=cq,
                                        max_send_wr=4, max_recv_wr=4)
                               for adapter, cq in ends))
                     for _ in range(scaled(10000) // 2)]
            for pair in pairs[::len(pairs) // 20] + pairs[-1:]:
                self.assert_delivers(*pair)

        self.check_as_nobody(body, deadline=self.time_limit)


class Accounting(LinkCase):
    # Each has a ring of more than RING bytes.
    RING = 8 * MIB
    MAKERS = {
        'CQ': lambda x: x.cq(1 << 18),
        'SRQ': lambda x: x.srq(max_wr=1 << 15, max_sge=16),
        'send queue': lambda x: Endpoint(x, max_send_wr=1 << 15,
                                         max_send_sge=16).qp,
        'receive queue': lambda x: Endpoint(x, max_recv_wr=1 << 15,
                                            max_recv_sge=16).qp,
    }

    def join_new_cgroup(self):
        own = pathlib.Path('/proc/self/cgroup').read_text().strip()
        home = CGROUPS / own.split('::/')[1]
        cgroup = self.enter(new_cgroup('memory'))
        self.addCleanup((home / 'cgroup.procs').write_text, str(os.getpid()))
        (cgroup / 'cgroup.procs').write_text(str(os.getpid()))
        return lambda: int((cgroup / 'memory.current').read_text())

    @not_on_rxe('charges its rings to nobody')
    def test_rings_are_charged_to_the_memory_cgroup_while_they_live(self):
        charged = self.join_new_cgroup()
        for name, make in self.MAKERS.items():
            with self.subTest(name):
                before = charged()
                ring = make(self.near)
                self.assertGreater(charged(), before + self.RING)
                ring.close()
                wait_for(lambda: charged() < before + self.RING // 2,
                         'the charge to end')

    @not_on_rxe('has no CQ of this size')
    def test_rings_are_not_locked_memory(self):
        for make in self.MAKERS.values():
            make(self.near)
        for field in ('VmPin', 'VmLck'):
            self.assertEqual(proc_bytes('/proc/self/status', field), 0, field)

    def test_closing_leaves_no_mapping_or_descriptor(self):
        def held():
            maps = pathlib.Path('/proc/self/maps').read_text().splitlines()
            return ([line for line in maps
                     if 'infiniband' in line or 'anon_inode' in line],
                    sorted(os.listdir('/proc/self/fd')))

        before = held()
        for polling in (False, True):
            with self.link.open_near(polling=polling) as adapter:
                self.assert_traffic(adapter, adapter)
                adapter.cq().resize(5000)
                adapter.srq()
        self.assertEqual(held(), before)
