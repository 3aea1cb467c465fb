# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Storage protocols. fio checks every block that it has written."""
import contextlib
import pathlib
import tempfile
import unittest

from apps.case import AppCase
from harness.guest import storage
from lib.env import DEBUG_KERNEL
from lib.net import run


@unittest.skipIf(DEBUG_KERNEL, 'the debug kernel has no storage drivers')
class Storage(AppCase):
    def test_nvme_over_fabrics(self):
        self.assert_keeps_data(self.enter(storage.nvme(self.device.ip)))

    def test_iser(self):
        self.assert_keeps_data(self.enter(storage.iser(self.device.ip)))

    def test_iser_with_a_target_in_userspace(self):
        self.assert_keeps_data(self.enter(storage.iser_by_tgt(self.device.ip)))

    def test_srp(self):
        self.assert_keeps_data(self.enter(storage.srp(self.device.name, self.device.ip)))

    def test_nfs(self):
        self.assert_keeps_data(self.enter(self.nfs()) / 'file')

    @contextlib.contextmanager
    def nfs(self):
        with storage.Setup() as setup:
            def mount(*arguments):
                place = setup.enter_context(tempfile.TemporaryDirectory())
                run('mount', *arguments, place)
                setup.callback(run, 'umount', place)
                return pathlib.Path(place)

            setup.load('nfsd', 'rpcrdma')
            run('mount', '-t', 'nfsd', 'nfsd', '/proc/fs/nfsd')
            setup.callback(run, 'umount', '/proc/fs/nfsd')
            export = f'{self.device.ip}:{mount("-t", "tmpfs", "export")}'
            run('exportfs', '-o', 'rw,fsid=0,insecure,no_root_squash,no_subtree_check', export)
            setup.callback(run, 'exportfs', '-u', export)
            setup.daemon('rpc.mountd', '--foreground', '-N', '3')
            run('rpc.nfsd', '-N', '3', '--grace-time', '10', '--rdma=20049', '2')
            setup.callback(run, 'rpc.nfsd', '0')
            yield mount('-t', 'nfs', '-o', 'vers=4.2,proto=rdma,port=20049', f'{self.device.ip}:/')
