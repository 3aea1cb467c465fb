# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Asking the `rdma` and `rivet` tools, and loading the test modules."""
import json
import os
import pathlib
import subprocess

from lib.case import Case, LinkCase
from lib.endpoint import RC, Endpoint, connect
from lib.env import not_on_rxe, wait_for
from lib.net import Device, rdma, run

BIN = pathlib.Path(os.environ['RIVET_TEST_BIN'])

rivet_only = not_on_rxe("has none of rivet's management")


def rdma_json(command):
    return json.loads(rdma(f'-j {command}'))


def rivet(*argv, **options):
    """Run the tool, and return what subprocess.run() does."""
    return subprocess.run(['rivet', *map(str, argv)], capture_output=True, text=True, **options)


def rivet_json(*argv):
    return json.loads(run('rivet', *map(str, argv), '--json'))


def finding(endpoint):
    """What `rivet why` says of a QP. A wait for an answer is a stall only after a while.

    The device also remembers QPs that are gone, and one of them may have had this number.
    """
    found, = wait_for(lambda: [qp for qp in rivet_json('why', endpoint.adapter.device.name)
                               if qp['current'] and qp['qp_num'] == endpoint.qpn], 'a finding')
    return found


def counters_in(row):
    return {name: value for name, value in row.items()
            if name not in ('ifname', 'ifindex', 'port', 'cntn', 'pid', 'comm', 'lqpn',
                            'qp-type', 'mrn')}


def link_counters(device):
    row, = rdma_json(f'statistic show link {device.name}/1')
    return counters_in(row)


def nonzero(counters):
    return {name: value for name, value in counters.items() if value}


def hw_counters(device):
    """The same from sysfs, which starts no process."""
    return {path.name: int(path.read_text())
            for path in (device.sysfs / 'ports/1/hw_counters').iterdir()
            if path.name != 'lifespan'}


def port_counter(device, name):
    return int(device.read(f'ports/1/counters/{name}'))


@rivet_only
class DeviceCase(Case):
    """A test with a device of its own, whose counters start at zero."""

    def setUp(self):
        self.device = self.enter(Device())
        self.near = self.far = self.open(self.device)

    def pair(self, qp_type=RC, near=None, far=None, **both):
        return connect(Endpoint(self.near, qp_type, **both | (near or {})),
                       Endpoint(self.far, qp_type, **both | (far or {})))


@rivet_only
class SharedCase(LinkCase):
    """A test on the file's one device."""

    @property
    def device(self):
        return self.near.device
