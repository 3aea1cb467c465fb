# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Partitions and link settings hold for verbs, rdma_cm and TCP, on every transport."""
import contextlib
import errno
import os
import socket
import struct
import subprocess
import time

import pyverbs.enums as e

from lib import family, native
from lib.adapter import readable
from lib.case import Case, poll
from lib.cluster import Cluster, rping
from lib.endpoint import RC, UD, Endpoint, connect
from lib.engine import waiting_for
from lib.env import DEBUG_KERNEL, wait_for
from lib.family import Family, Refused, put
from lib.net import gid_of
from lib.work import FetchAdd, Read, Send, Write
from manage.observe import rivet_only

IMPATIENT = dict(timeout=16, retry_cnt=1)
PATIENT = dict(timeout=18, retry_cnt=7)


class Links:
    options = ()
    has_packets = False

    @classmethod
    def setUpClass(cls):
        cls.cluster = cls.enterClassContext(Cluster(3, *cls.options))
        cls.a, cls.b, cls.c = cls.cluster.members

    def setUp(self):
        if DEBUG_KERNEL and not self.a.infiniband:
            self.skipTest('the debug kernel has no BPF, which a partition of Ethernet needs')
        self.adapters = {member: self.open(member) for member in self.cluster.members}
        self.addCleanup(self.cluster.tell, 'heal')

    def pair(self, near, far, qp_type=RC, **options):
        return connect(*(Endpoint(self.adapters[it], qp_type, **options) for it in (near, far)))

    def link(self, member, *words):
        self.addCleanup(self.cluster.tell, 'link', member.host, 'clear')
        self.cluster.tell('link', member.host, *words)

    def assert_fails(self, request, reason):
        self.assert_status(request, e.IBV_WC_RETRY_EXC_ERR)
        found, = [it for it in self.cluster.json('why') if it['current'] and
                  (it['device'], it['qp_num']) == (request.endpoint.adapter.device.name,
                                                   request.endpoint.qpn)]
        self.assertEqual(found['failure']['reason'], 'no_answer' if self.has_packets else reason)
        self.assertNotIn(reason, found['explanation'])

    def tcp(self, near, far):
        with far.socket() as listener:
            listener.bind((far.address, 0))
            listener.listen()
            client = self.enter(near.socket())
            client.connect(listener.getsockname())
            return client, self.enter(listener.accept()[0])

    def udp(self, near, far):
        """Sockets that have already found each other's link-layer addresses."""
        ends = [self.enter(it.socket(socket.SOCK_DGRAM)) for it in (near, far)]
        for end, member in zip(ends, (near, far)):
            end.bind((member.address, 0))
        for end, other in (ends, ends[::-1]):
            end.connect(other.getsockname())
            end.send(b'hello')
            self.assertEqual(other.recv(9), b'hello')
        return ends

    def test_a_partition_stops_verbs_in_both_directions_and_spares_each_side(self):
        (a, b), (b2, a2) = self.pair(self.a, self.b, **IMPATIENT), self.pair(self.b, self.a,
                                                                             **IMPATIENT)
        datagrams = self.pair(self.a, self.b, UD)
        # Once the regions are cached, a small write takes the shortest way.
        source, target = a.filled(8), b.blank(8)
        self.assert_done(a.post(Write(source, b.blank(8))))
        self.assert_done(a.post(Read(a.blank(8), target)))
        self.cluster.tell('partition', 'host1')

        a2.expect(8)
        datagrams[1].expect(8)
        self.assert_done(datagrams[0].post(Send(source)))
        self.assert_fails(a.post(Write(source, target)), 'partitioned')
        self.assert_fails(b2.post(Send(b2.filled(8))), 'partitioned')
        self.assert_blank(target)
        self.assert_empty(a2.recv_cq, datagrams[1].recv_cq)
        self.assert_traffic(self.adapters[self.b], self.adapters[self.c])
        self.assert_traffic(self.adapters[self.a], self.adapters[self.a])
        self.assertIn(f'The link of {self.a.name}: gets nothing from host2-3.',
                      self.cluster.tell('why'))

    def test_a_partition_stops_new_connections_and_tcp_until_it_is_healed(self):
        client, server = self.tcp(self.a, self.b)
        self.cluster.tell('partition', 'host2')
        client.send(b'late')
        with subprocess.Popen(self.a.command('rping', '-c', '-a', 'host2'),
                              stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as connecting:
            # Without the partition it would be rejected at once, since nobody listens.
            rping(self.a, self.c)
            with contextlib.suppress(subprocess.TimeoutExpired):
                connecting.wait(1)
            connecting.kill()
            self.assertNotIn(b'REJECTED', connecting.stderr.read())
        self.assertFalse(readable(server.fileno()))

        self.cluster.tell('heal')
        self.assertEqual(server.recv(9), b'late')
        rping(self.b, self.a)

    def test_a_request_outlasts_a_short_partition(self):
        a, b = self.pair(self.a, self.b, **PATIENT)
        self.cluster.tell('partition', 'host1', 'host3')
        recv, send = b.expect(200000), a.post(Send(a.filled(200000)))
        self.assert_empty(a.send_cq, b.recv_cq)
        self.cluster.tell('heal', 'host2')
        self.assert_done(send)
        self.assert_received(recv, send)

    def test_one_way_only_what_the_host_sends_is_lost(self):
        here, there = self.udp(self.a, self.b)
        a, b = self.pair(self.a, self.b, UD)
        self.cluster.tell('partition', 'host1', '--one-way')
        self.assertEqual([row['cut_from'] for row in self.cluster.json('list')],
                         [[], ['host1'], ['host1']])

        b.expect(8)
        self.assert_done(a.post(Send(a.filled(8))))
        here.send(b'lost')
        self.assert_delivers(b, a)
        there.send(b'heard')
        self.assertEqual(here.recv(9), b'heard')
        self.assert_empty(b.recv_cq)
        self.assertFalse(readable(there.fileno()))

    def test_a_request_whose_answer_is_lost_happens_and_fails(self):
        (a, b), (reader, holder) = (self.pair(self.a, self.b, **IMPATIENT) for _ in range(2))
        self.cluster.tell('partition', 'host2', '--one-way')
        recv, spare, result = b.expect(8), b.expect(8), reader.blank(8)
        send = a.post(Send(a.filled(8)))
        self.assert_fails(reader.post(Read(result, holder.filled(8))), 'answer_partitioned')
        self.assert_fails(send, 'answer_partitioned')
        self.assert_received(recv, send)
        self.assert_empty(b.recv_cq)
        self.assert_blank(result, *spare.spans)

    def test_after_healing_it_has_happened_once(self):
        a, b = self.pair(self.a, self.b, **PATIENT)
        counter, result = b.blank(8), a.blank(8)
        counter.data = struct.pack('Q', 40)
        self.cluster.tell('partition', 'host2', '--one-way')
        add = a.post(FetchAdd(result, counter, add=2))
        wait_for(lambda: counter.data == struct.pack('Q', 42), 'the atomic to happen')
        wait_for(lambda: waiting_for(a) == 'answer', 'the requester to miss its answer')
        self.assert_empty(a.send_cq)
        self.assert_blank(result)

        self.cluster.tell('heal')
        self.assert_done(add)
        self.assertEqual((result.data, counter.data), (struct.pack('Q', 40), struct.pack('Q', 42)))
        self.assert_delivers(a, b)

    def test_partitions_add_up_and_heal_by_host(self):
        self.cluster.tell('partition', 'host1')
        self.cluster.tell('partition', 'host2')
        self.cluster.tell('heal', 'host3')
        self.assertEqual([row['cut_from'] for row in self.cluster.json('list')],
                         [['host2'], ['host1'], []])

    def test_a_port_goes_down_and_comes_back(self):
        self.addCleanup(self.cluster.tell, 'link', 'host1', 'up')
        self.cluster.tell('link', 'host1', 'down')
        self.assert_event(self.adapters[self.a], e.IBV_EVENT_PORT_ERR)
        self.assertIn('NO-CARRIER', self.a.run('ip', 'link', 'show', self.a.netdev))
        rping(self.b, self.c)

        self.cluster.tell('link', 'host1', 'up')
        self.assert_event(self.adapters[self.a], e.IBV_EVENT_PORT_ACTIVE)
        self.assert_traffic(self.adapters[self.a], self.adapters[self.b])
        self.tcp(self.a, self.b)

    @contextlib.contextmanager
    def assert_takes_at_least(self, seconds):
        start = time.monotonic()
        yield
        self.assertGreaterEqual(time.monotonic() - start, seconds)

    def test_a_delay_holds_in_each_direction(self):
        (a, b), (client, server) = self.pair(self.a, self.b), self.tcp(self.a, self.b)
        self.link(self.b, '--delay', '300ms')
        for near, far in ((a, b), (b, a)):
            recv, source = far.expect(8), near.filled(8)
            with self.assert_takes_at_least(0.3):
                send = near.post(Send(source))
                self.assert_received(recv, send)
            self.assert_done(send)
        with self.assert_takes_at_least(0.6):
            self.assert_done(a.post(Read(a.blank(8), b.filled(8))))
        for near, far in ((client, server), (server, client)):
            with self.assert_takes_at_least(0.3):
                near.send(b'x')
                far.recv(1)

    def test_requests_that_are_posted_together_travel_together(self):
        """One after the other they would take longer than a test waits."""
        a, b = self.pair(self.a, self.b, max_send_wr=200, timeout=21)
        source, target = a.filled(8), b.blank(8)
        self.link(self.a, '--delay', '1s')
        writes = a.post_all(Write(source, target, signaled=number == 199) for number in range(200))
        self.assert_done(writes[-1])

    def test_a_rate_holds_in_each_direction(self):
        a, b = self.pair(self.a, self.b)
        here, there = a.filled(1 << 20), b.blank(1 << 20)
        self.link(self.a, '--rate', '2MiB/s')
        for request in (Write(here, there), Read(here, there)):
            with self.assert_takes_at_least(0.45):
                self.assert_done(a.post(request))
        self.assert_data(there.data, here.data)

        client, server = self.tcp(self.a, self.b)
        self.link(self.a, '--rate', '64KiB/s')
        with self.assert_takes_at_least(0.4):
            client.sendall(bytes(32768))
            self.assertEqual(len(server.makefile('rb').read(32768)), 32768)

    def test_clearing_a_rate_releases_what_it_holds(self):
        a, b = self.pair(self.a, self.b, **PATIENT)
        self.link(self.b, '--rate', '1kbit')
        write = a.post(Write(a.filled(65536), b.blank(65536)))
        self.assert_empty(a.send_cq)
        self.cluster.tell('link', 'host2', 'clear')
        self.assert_done(write)

    def test_a_lossy_link_loses_some_datagrams_and_no_reliable_byte(self):
        a, b = self.pair(self.a, self.b, UD, max_recv_wr=256, max_send_wr=256)
        source = a.filled(8)
        self.assert_delivers(a, b)
        for _ in range(200):
            b.expect(8)
        self.link(self.b, '--loss', '50%')
        for _ in range(200):
            self.assert_done(a.post(Send(source)))
        self.assert_empty()
        self.assertIn(len(poll(b.recv_cq, 200)), range(40, 160))

        self.link(self.b, '--loss', '3%')
        a, b = self.pair(self.a, self.b, timeout=14)
        counter, result = b.blank(8), a.blank(8)
        counter.data = bytes(8)
        for number in range(150):
            self.assert_done(a.post(FetchAdd(result, counter)))
            self.assertEqual(result.data, struct.pack('Q', number))

    def test_settings_are_listed_and_change_one_at_a_time(self):
        self.link(self.c, '--delay', '5ms', '--rate', '1Gb/s', '--loss', '0.5%')
        self.cluster.tell('link', 'host3', '--delay', '0')
        row = self.cluster.json('list')[2]
        self.assertEqual([row[key] for key in ('delay_ns', 'loss', 'bits_per_second', 'link')],
                         [None, 0.005, 10 ** 9, 'loss 0.5%, rate 1gbit'])


@rivet_only
class Direct(Links, Case):
    def test_the_bytes_of_a_destroyed_qp_do_not_keep_the_link_busy(self):
        """They would for ten minutes."""
        a, b = self.pair(self.a, self.b)
        self.link(self.b, '--rate', '1kbit')
        a.post(Write(a.filled(65536), b.blank(65536)))
        a.destroy()
        time.sleep(1)
        self.assert_delivers(*self.pair(self.a, self.b), 8)

    def test_a_partition_outlasts_a_hosts_device(self):
        cluster = self.enter(Cluster(3))
        here, there = self.udp(*cluster.members[:2])
        cluster.tell('partition', 'host1')
        cluster.members[1].delete()
        cluster.tell('heal', 'host3')
        here.send(b'lost')
        cluster.tell('heal')
        here.send(b'heard')
        self.assertEqual(there.recv(9), b'heard')

    def test_netlink_refuses_settings_out_of_range(self):
        netlink, host, delay, loss, rate = self.enter(Family()), 10, 4, 5, 6
        for setting in (put(delay, family.u64(10 ** 9 + 1)), put(loss, 10 ** 9 + 1),
                        put(rate, family.u64(0)), put(1, family.u64(1))):
            with self.assertRaises(Refused) as caught:
                netlink.change(family.DEVICES, 1, self.a.name, put(host, [setting]))
            self.assertIn(caught.exception.errno, (errno.EINVAL, errno.ERANGE))
        self.assertEqual(self.cluster.json('list')[0]['link'], 'up')

    def test_a_partition_holds_whatever_address_a_host_sends_from(self):
        self.a.run('sh', '-ec', 'ip link add disguise link eth0 up type macvlan; '
                   'ip address add 198.18.9.1/24 dev disguise')
        self.addCleanup(self.a.run, 'ip', 'link', 'delete', 'disguise')
        sender, receiver = (self.enter(it.socket(socket.SOCK_DGRAM)) for it in (self.a, self.b))
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        sender.bind(('198.18.9.1', 0))
        receiver.bind(('', 9))
        self.cluster.tell('partition', 'host1')
        sender.sendto(b'lost', ('255.255.255.255', 9))
        self.cluster.tell('heal')
        sender.sendto(b'heard', ('255.255.255.255', 9))
        self.assertEqual(receiver.recv(9), b'heard')


@rivet_only
class Wire(Links, Case):
    options = ('--wire',)
    has_packets = True

    def test_a_partition_holds_for_multicast(self):
        group = gid_of('239.1.2.3')
        ends = [Endpoint(self.adapters[it], UD) for it in (self.a, self.b, self.c)]
        for end in ends[1:]:
            native.attach_mcast(end.qp, group)
            self.addCleanup(native.attach_mcast, end.qp, group, attach=False)
        connect(*ends[:2])
        ends[2].bring_up()
        self.cluster.tell('partition', 'host3')
        ends[2].expect(100)
        self.assert_delivers(*ends[:2], ah=self.adapters[self.a].ah(group), qpn=0xffffff)
        self.assert_empty(ends[2].recv_cq)


@rivet_only
class InfiniBand(Links, Case):
    options = ('--infiniband', '--topology', 'fat-tree:2,2')

    def test_an_unanswered_connect_is_not_blamed_on_a_firewall(self):
        # The first connection finds the peer's address, so that the second gets to its request.
        rping(self.a, self.b)
        self.cluster.tell('partition', 'host2')
        connecting = self.enter(subprocess.Popen(self.a.command('rping', '-c', '-a', 'host2')))
        self.addCleanup(connecting.kill)
        wait_for(lambda: 'got no answer' in self.cluster.tell('why'), 'a repeated request')
        self.assertIn('a link is cut, a switch has no route,', self.cluster.tell('why'))

    def test_a_partition_holds_for_broadcasts(self):
        sender, *receivers = (self.enter(it.socket(socket.SOCK_DGRAM))
                              for it in self.cluster.members)
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        for receiver in receivers:
            receiver.bind(('', 9))
        self.cluster.tell('partition', 'host3')
        sender.sendto(b'first', ('198.18.1.255', 9))
        self.assertEqual(receivers[0].recv(9), b'first')
        self.cluster.tell('heal')
        sender.sendto(b'second', ('198.18.1.255', 9))
        self.assertEqual([it.recv(9) for it in receivers], [b'second'] * 2)


@rivet_only
class ManagerOnAHost(Case):
    def test_it_serves_the_other_side_of_a_partition_and_its_link_is_warned_of(self):
        cluster = self.enter(Cluster(4, '--infiniband', '--topology', 'fat-tree:2,1,2'))
        cluster.tell('partition', 'host1')
        rping(*cluster.members[2:])
        done = subprocess.run(['rivet', 'cluster', 'link', 'host1', 'down'], capture_output=True,
                              text=True, env={**os.environ, 'RIVET_CLUSTER': cluster.name})
        self.assertIn('OpenSM runs on', done.stderr)
        cluster.tell('link', 'host1', 'up')
