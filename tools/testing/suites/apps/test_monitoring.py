# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Prometheus's node_exporter, which reads the device in sysfs."""
import subprocess
import urllib.request

from apps.case import AppCase
from lib.env import not_on_rxe, wait_for
from lib.net import ip

ADDRESS = '127.0.0.1:9100'


def scrape():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(f'http://{ADDRESS}/metrics').read().decode()
    except OSError:
        return None


@not_on_rxe('has no board_id')
class NodeExporter(AppCase):
    def test_its_infiniband_collector_reads_the_device(self):
        ip('link set lo up')
        exporter = self.enter(subprocess.Popen(
            ['prometheus-node-exporter', '--collector.disable-defaults', '--collector.infiniband',
             f'--web.listen-address={ADDRESS}']))
        self.addCleanup(exporter.kill)
        metrics = wait_for(scrape, 'the metrics', deadline=120).splitlines()
        self.assertIn('node_scrape_collector_success{collector="infiniband"} 1', metrics)
        self.assertIn(f'node_infiniband_info{{board_id="rivet",device="{self.device.name}",'
                      'firmware_version="2.0.0",hca_type="rivet"} 1', metrics)
