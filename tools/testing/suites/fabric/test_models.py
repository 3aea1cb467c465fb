# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""InfiniBand adapters that are like others. OpenSM and IPoIB work on each."""
import contextlib

from fabric.case import FabricCase
from fabric.ipoib import Host, carry
from lib.fabric import Fabric
from lib.memory import KIB, noise
from lib.net import run
from manage.modelled import MODELS, listed, options
from manage.observe import rdma_json, rivet_json

LEAST = dict(max_qp=1, max_qp_wr=1, max_sge=1, max_cq=1, max_cqe=1, max_pd=1, max_mr=1, max_ah=0,
             max_srq=1, max_srq_wr=1, max_srq_sge=1, max_mcast_grp=0, ud=0)


class Models(FabricCase):
    time_limit = 600

    @classmethod
    def setUpClass(cls):
        run('modprobe', 'ib_ipoib')
        cls.addClassCleanup(run, 'modprobe', '-r', 'ib_ipoib')
        cls.fabric = cls.enterClassContext(Fabric())
        cls.least = cls.fabric.add(*options(LEAST))
        cls.like = {model: cls.fabric.add('--like', model) for model in MODELS}
        cls.fabric.manage(cls.least)

    def test_the_port_reports_the_model(self):
        for model, adapter in self.like.items():
            opened, limits = self.open(adapter), listed()[model]['limits']
            self.assertEqual((opened.port().max_msg_sz, opened.limits().max_sge),
                             (limits['max_msg_sz'], limits['max_sge']))

    def test_ipoib_carries_data_in_both_modes(self):
        adapters, data = [*self.like.values(), self.least], noise(200 * KIB)
        for mode in ('datagram', 'connected'):
            with contextlib.ExitStack() as stack:
                hosts = [stack.enter_context(Host(adapter, f'10.9.0.{number}', mode))
                         for number, adapter in enumerate(adapters, 1)]
                for host in hosts:
                    host.wait_for_carrier()
                for source, destination in zip(hosts, hosts[1:] + hosts):
                    self.assert_data(carry(source, destination, data), data)
                connected = {qp['ifname'] for qp in rdma_json('resource show qp')
                             if qp['type'] == 'RC' and qp['state'] == 'RTS'}
                self.assertEqual(len(connected), len(adapters) * (mode == 'connected'))

    def test_opensm_and_ipoib_do_not_keep_a_model_from_changing(self):
        for model, limits in (('e810', {}), ('rivet', LEAST)):
            run('rivet', 'set', self.least.name, 'like', model, *options(limits))
            self.assertEqual(rivet_json('show', self.least.name)[0]['model'], model)
