# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""IPoIB between network namespaces, and rdma_cm on top of it."""
import re
import socket

from fabric.case import ManagedCase
from fabric.ipoib import Host, carry
from harness.guest import pair
from lib.env import wait_for
from lib.memory import MIB, noise
from lib.net import run
from manage.observe import rdma_json


class Ipoib:
    time_limit = 300

    @classmethod
    def setUpClass(cls):
        run('modprobe', 'ib_ipoib')
        cls.addClassCleanup(run, 'modprobe', '-r', 'ib_ipoib')
        super().setUpClass()
        cls.client, cls.server = (
            cls.enterClassContext(Host(adapter, address, cls.mode))
            for adapter, address in ((cls.b, '10.9.0.1'), (cls.c, '10.9.0.2')))
        cls.client.wait_for_carrier()
        cls.server.wait_for_carrier()

    def test_tcp_carries_data_both_ways(self):
        data, before = noise(2 * MIB), self.c.counter('rx_send_bytes')
        self.assert_data(carry(self.client, self.server, data), data)
        self.assert_data(carry(self.server, self.client, data), data)
        self.assertGreater(self.c.counter('rx_send_bytes'), before + len(data))
        self.assertEqual(any(qp['type'] == 'RC' and 'ipoib' in qp.get('comm', '')
                             for qp in rdma_json(f'resource show qp link {self.b.name}/1')),
                         self.mode == 'connected')

    def run_both(self, server, client):
        with self.server.entered():
            return pair.run(server, self.client.command(*client), pair.cm_listens)

    def test_rping(self):
        common = ['rping', '-a', self.server.ip, '-C', '20', '-S', '1000', '-V', '-v']
        self.assertEqual(self.run_both([*common, '-s'], [*common, '-c'])[1].count('ping data'), 20)


class Datagram(Ipoib, ManagedCase):
    mode = 'datagram'

    def test_udaddy(self):
        for output in self.run_both(['udaddy', '-b', self.server.ip],
                                    ['udaddy', '-s', self.server.ip]):
            self.assertIn('return status 0', output)

    def groups_of(self, switch_port):
        """How many groups the switch sends out of a port."""
        rows = re.findall(r'(?m)^0xc\w{3} {6}(.*)', self.a.diag('ibroute', '-M', self.switch_lid))
        return sum(row[2 * switch_port:].startswith('x') for row in rows)

    def test_a_join_reaches_the_switch_and_brings_the_groups_datagrams(self):
        group = ('239.1.2.3', 7777)
        listener, sender = (self.enter(it.socket(socket.SOCK_DGRAM))
                            for it in (self.server, self.client))
        listener.bind(group)
        listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP,
                            socket.inet_aton(group[0]) + socket.inet_aton(self.server.ip))
        wait_for(lambda: 'ff12:401b:ffff::f01:203' in self.a.diag('saquery', '-g'), 'the join')

        def arrives():
            sender.sendto(b'hello', group)
            try:
                return listener.recv(10) == b'hello'
            except TimeoutError:
                return False

        # The sender has to join too, and OpenSM then has to write the table.
        sender.bind((self.client.ip, 0))
        listener.settimeout(0.2)
        wait_for(arrives, 'a datagram')
        self.assertGreater(self.groups_of(3), 1)
        self.assertEqual(self.groups_of(1), 0)


class Connected(Ipoib, ManagedCase):
    mode = 'connected'
