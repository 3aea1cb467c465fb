# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Stock OpenSM and infiniband-diags."""
import re

import pyverbs.enums as e

from fabric.case import IMPATIENT, FabricCase, ManagedCase, fields_of
from harness.guest import fabric, pair
from lib.endpoint import UD
from lib.env import wait_for
from lib.net import CommandError, run
from lib.work import Send, Write
from manage.observe import rivet_json


class Diagnostics(ManagedCase):
    options = ('--qos',)

    def test_opensm_has_met_no_error(self):
        # It has no file of partitions or of policies.
        self.assertEqual([line for line in self.manager.log().splitlines()
                          if 'ERR ' in line and 'qos' not in line], [])

    def test_ibstat(self):
        text = run('ibstat', self.b.name)
        for line in ('State: Active', 'Physical state: LinkUp', 'Rate: 100',
                     f'Base lid: {self.b.lid}\n', f'SM lid: {self.a.lid}\n',
                     f'Port GUID: {self.b.guid}', 'Link layer: InfiniBand'):
            self.assertIn(line, text)

    def test_ibnetdiscover_and_iblinkinfo(self):
        topology, links = self.c.diag('ibnetdiscover'), self.c.diag('iblinkinfo')
        self.assertRegex(topology, rf'Switch\s+128 .*"rivet switch {self.fabric.name}" base port 0')
        for port, it in enumerate(self.fabric.adapters, 1):
            self.assertRegex(topology, rf'\[{port}\].*"rivet {it.name}" lid {it.lid} 4xEDR')
            self.assertRegex(links, rf' {port}\[ +\] ==\( 4X +25.78\d* Gbps +Active/ +LinkUp\)==> +'
                                    rf'{it.lid} +1\[ +\] "rivet {it.name}"')
        self.assertEqual(len(re.findall('Down/ *Polling', links)), 125)

    def test_ibroute_and_ibtracert(self):
        table = self.b.diag('ibroute', self.switch_lid)
        self.assertIn('4 valid lids', table)
        for port, it in enumerate(self.fabric.adapters, 1):
            self.assertRegex(table, rf'0x{it.lid:04x} {port:03} : .*{it.name}')
        self.assertRegex(self.a.diag('ibtracert', self.b.lid, self.c.lid),
                         r'\[1\] -> switch .*\[2\].*\n\[3\] -> ca')

    def test_smpquery_by_lid_by_path_and_by_both(self):
        for address in ((self.c.lid,), ('-D', '0,1,3'), ('-c', self.switch_lid, '0,3')):
            flags = [it for it in address if str(it).startswith('-')]
            node = fields_of(self.b.diag('smpquery', *flags, 'nodeinfo', *address[len(flags):]))
            self.assertEqual((node['NodeType'], node['PortGuid']), ('Channel Adapter', self.c.guid))

        port = fields_of(self.b.diag('smpquery', 'portinfo', self.switch_lid, 3))
        self.assertEqual((port['LinkState'], port['LocalPort'], port['PartEnforceInb']),
                         ('Active', '2', '1'))
        switch = fields_of(self.b.diag('smpquery', 'switchinfo', self.switch_lid))
        self.assertEqual((switch['LinearFdbTop'], switch['McastFdbCap']), ('4', '1024'))

    def test_smpquery_shows_the_tables_that_opensm_wrote(self):
        self.assertRegex(self.b.diag('smpquery', 'pkeys', self.c.lid), r'0: 0xffff 0x0000')
        for target in ((self.c.lid,), (self.switch_lid, 3)):
            self.assertIn('| 0| 1| 2| 3| 4| 5| 6| 7| 0| 1|',
                          self.b.diag('smpquery', 'sl2vl', *target))
            self.assertRegex(self.b.diag('smpquery', 'vlarb', *target), r'WEIGHT: \|0x0 \|0x4 ')

    def test_saquery_and_sminfo(self):
        self.assertEqual(self.b.diag('saquery', '-N').count('NodeRecord dump'), 4)
        path = self.b.diag('saquery', '--src-to-dst', f'{self.b.lid}:{self.c.lid}')
        self.assertRegex(path, rf'dgid\.+{self.c.ip}\n(.*\n)*\s*mtu\.+0x85\n\s*rate\.+0x90')
        self.assertRegex(self.b.diag('sminfo'), rf'sm lid {self.a.lid} .*SMINFO_MASTER')

    def test_ibping(self):
        def answers():
            try:
                return self.b.diag('ibping', '-c', 1, '-t', 200, '-f', self.c.lid)
            except CommandError:
                return ''

        with pair.serving(['ibping', '-S', '-C', self.c.name], lambda: '1 received' in answers()):
            self.assertIn('20 received, 0% packet loss',
                          self.b.diag('ibping', '-c', 20, '-t', 20000, '-f', self.c.lid))

    def perfquery(self, *arguments):
        return {name: int(value, 0)
                for name, value in fields_of(self.a.diag('perfquery', *arguments)).items()}

    def test_perfquery_counts_and_resets_each_set_by_itself(self):
        a, b = self.by_lid(self.open(self.b), self.open(self.c))
        # Each question and answer is 64 words itself.
        for target, way in (((self.b.lid, 1), 'Xmit'), ((self.c.lid, 1), 'Rcv'),
                            ((self.switch_lid, 2), 'Rcv'), ((self.switch_lid, 3), 'Xmit')):
            def tens_of_kilobytes(*options):
                return self.perfquery(*options, *target)[f'Port{way}Data'] * 4 // 10000

            for options in (('-R',), ('-x', '-R')):
                self.perfquery(*options, *target)
            self.assert_done(a.post(Write(a.filled(400000), b.blank(400000))))
            self.assertEqual((tens_of_kilobytes('-r'), tens_of_kilobytes()), (40, 0))
            self.assertEqual((tens_of_kilobytes('-x', '-r'), tens_of_kilobytes('-x')), (40, 0))

    def test_a_new_description_reaches_opensm_by_a_trap(self):
        self.addCleanup((self.c.sysfs / 'node_desc').write_text, f'rivet {self.c.name}')
        (self.c.sysfs / 'node_desc').write_text('x' * 64)
        wait_for(lambda: 'x' * 63 in self.b.diag('saquery', self.c.lid), 'the new description')
        (self.c.sysfs / 'node_desc').write_text(f'rivet {self.c.name}')
        wait_for(lambda: self.c.name in self.b.diag('saquery', self.c.lid), 'the old description')


class Changes(FabricCase):
    def setUp(self):
        self.a, self.b = self.make()
        self.near, self.far = self.open(self.a), self.open(self.b)
        self.manager = self.fabric.manage(self.a)

    def test_programs_hear_of_their_lid_and_their_port(self):
        for kind in (e.IBV_EVENT_LID_CHANGE, e.IBV_EVENT_SM_CHANGE, e.IBV_EVENT_PORT_ACTIVE,
                     e.IBV_EVENT_CLIENT_REREGISTER):
            self.assert_event(self.far, kind)
        port = self.far.port()
        self.assertEqual((port.state, port.lid, port.sm_lid, port.active_mtu),
                         (e.IBV_PORT_ACTIVE, self.b.lid, self.a.lid, e.IBV_MTU_4096))

    def test_a_pulled_cable_loses_traffic_until_opensm_has_brought_it_back(self):
        doomed = self.by_lid(self.near, self.far, **IMPATIENT)
        a, b = self.by_lid(self.near, self.far, timeout=20)
        self.b.link('down')
        self.assert_event(self.far, e.IBV_EVENT_PORT_ERR)
        self.assert_lost(*doomed[::-1], 'port_down')
        wait_for(lambda: self.b.name not in self.a.diag('saquery', '-N'), 'OpenSM to drop the port')
        recv, send = b.expect(8), a.post(Send(a.filled(8)))
        self.assert_empty(recv.cq)

        self.b.link('up')
        self.assert_received(recv, send)
        self.assertEqual(self.b.read('ports/1/counters/link_downed'), '1')

    def test_adapters_come_and_go_while_it_runs(self):
        late = self.fabric.add()
        late.wait_until_active()
        adapter = self.open(late)
        self.assert_datagram(*self.by_lid(adapter, self.far, UD))
        late.delete()
        self.assert_event(adapter, e.IBV_EVENT_DEVICE_FATAL)
        wait_for(lambda: late.name not in self.a.diag('saquery', '-N'), 'OpenSM to drop the port')

    def test_ibportstate_disables_a_port_of_the_switch(self):
        switch = rivet_json('fabric', 'list', self.a.name)[0]['switch_lid']
        self.a.diag('ibportstate', switch, 2, 'disable')
        self.assertEqual((self.b.state, rivet_json('fabric', 'list', self.b.name)[0]['link']),
                         ('DOWN', 'disabled'))
        self.a.diag('ibportstate', switch, 2, 'enable')
        self.b.wait_until_active()
        self.assert_delivers(*self.by_lid(self.near, self.far))

    def test_a_manager_with_a_higher_priority_takes_over(self):
        self.enter(fabric.opensm(self.b.name, '--priority', '9'))
        wait_for(lambda: self.near.port().sm_lid == self.b.lid, 'the handover')
        self.assert_delivers(*self.by_lid(self.near, self.far))
