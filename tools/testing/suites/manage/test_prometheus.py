# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`rivet stats --prometheus`."""
import json
import re

import pyverbs.enums as e

from lib.endpoint import ERR
from lib.env import wait_for
from lib.net import Device, rdma, run
from lib.work import Recv, Send
from manage.observe import DeviceCase, link_counters, rdma_json

SAMPLE = re.compile(r'(\w+)\{device=("(?:[^"\\]|\\.)*"),port="1"(?:,\w+="(\w+)")?\} ([\d.]+)')


class Metrics(DeviceCase):
    def scrape(self):
        """Each sample by its metric, its device and any further label."""
        self.text = run('rivet', 'stats', '--prometheus')
        self.helps, self.types, samples = {}, {}, {}
        for line in self.text.splitlines():
            if line.startswith('# '):
                _, kind, metric, value = line.split(maxsplit=3)
                table = {'HELP': self.helps, 'TYPE': self.types}[kind]
                self.assertNotIn(metric, table)
                table[metric] = value
            else:
                name, device, label, value = SAMPLE.fullmatch(line).groups()
                self.assertEqual(name, metric)
                samples[tuple(filter(None, (name, json.loads(device), label)))] = float(value)
        return samples

    def gauge(self, name, *label):
        return self.scrape()[(f'rivet_{name}', self.device.name, *label)]

    def time_requests(self, device):
        rdma(f'statistic set link {device.name}/1 optional-counters busy_time_ns,request_time_ns')

    def test_counters_are_the_ports_and_times_are_in_seconds(self):
        other = self.enter(Device())
        self.time_requests(self.device)
        self.assert_delivers(*self.pair(), 77)
        samples, counters = self.scrape(), link_counters(self.device)
        self.assertEqual(counters['tx_send_bytes'], 77)
        self.assertGreater(counters['request_time_ns'], 0)
        for name, value in counters.items():
            if name.endswith('_ns'):
                metric = f'rivet_{name[:-3]}_seconds_total'
                self.assertEqual(round(samples[metric, self.device.name] * 1e9), value)
                self.assertNotIn((metric, other.name), samples)
            else:
                self.assertEqual(samples[f'rivet_{name}_total', self.device.name], value)
        self.assertEqual(list(self.types.values()).count('counter'), len(counters))

    def test_promtool_accepts_it_and_each_metric_has_its_own_help(self):
        self.time_requests(self.device)
        run('rdma', 'dev', 'set', self.device.name, 'name', 'a"b\\c')
        self.device.name = 'a"b\\c'
        self.assertEqual(self.gauge('port_state', 'active'), 1)
        self.assertEqual(run('promtool', 'check', 'metrics', stdin=self.text), '')
        self.assertEqual(len(set(self.helps.values())), len(self.types))
        self.assertEqual([name for name, text in self.helps.items() if 'not know' in text], [])

    def test_port_state(self):
        def states():
            return {key[2] for key, value in self.scrape().items()
                    if key[:2] == ('rivet_port_state', self.device.name) and value}

        self.assertEqual(states(), {'active'})
        run('rivet', 'event', self.device.name, 'port-down')
        wait_for(lambda: states() == {'down'}, 'the port to be down')

    def test_objects_are_those_that_the_core_counts(self):
        before = self.gauge('objects', 'qp')
        self.pair()
        self.assertEqual(self.gauge('objects', 'qp'), before + 2)
        summary, = rdma_json(f'resource show {self.device.name}')
        self.assertEqual(
            {key[2]: value for key, value in self.scrape().items() if key[0] == 'rivet_objects'},
            {kind: count for kind, count in summary.items() if not kind.startswith('if')})

    def test_stalled_and_failed_qps_come_and_go(self):
        def counts():
            return self.gauge('stalled_qps'), self.gauge('failed_qps')

        (waiting, peer), (failing, _), (closed, _) = self.pair(), self.pair(), self.pair()
        closed.move_to(ERR)
        self.assertEqual(counts(), (0, 0))
        request = waiting.post(Send(waiting.filled(8)))
        self.assert_status(failing.post(Send(failing.filled(8).but(lkey=1))),
                           e.IBV_WC_LOC_PROT_ERR)
        wait_for(lambda: counts() == (1, 1), 'a stalled and a failed QP')
        peer.post(Recv(peer.blank(8)))
        self.assert_done(request)
        failing.destroy()
        self.assertEqual(counts(), (0, 0))
