# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""`rivet doctor` finds each thing that can be wrong."""
import glob
import json
import os
import pathlib
import resource

from lib.case import Case
from lib.net import Device, ip, rdma, run, unique_name
from lib.process import NOBODY
from manage.observe import rivet, rivet_only


@rivet_only
class Doctor(Case):
    def checks(self, status, **options):
        done = rivet('doctor', '--json', **options)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return {check['check']: check for check in json.loads(done.stdout)}

    def assert_finds(self, name, words, fix, **options):
        check = self.checks(1, **options)[name]
        self.assertEqual(check['status'], 'fail')
        self.assertIn(words, check['detail'])
        self.assertIn(fix, check['fix'])

    def hide(self, path):
        run('mv', path, '/tmp/hidden')
        self.addCleanup(run, 'mv', '/tmp/hidden', path)

    def node(self):
        path, = glob.glob('/dev/infiniband/uverbs*')
        return path

    def test_all_is_well(self):
        device = self.enter(Device())
        checks = self.checks(0)
        self.assertEqual({name: check['status'] for name, check in checks.items()}, dict.fromkeys(
            ('module', 'uverbs', 'rdma_cm', 'provider', 'memlock', 'udp_port', 'abi', 'permissions',
             'open', 'port', 'gid'), 'ok'))
        self.assertIn('ABI version 2, and the provider 2', checks['abi']['detail'])
        self.assertEqual((checks['gid']['gid_index'], checks['gid']['address']),
                         (device.gid_index, device.ip))
        self.assertIn(f'use GID index {device.gid_index}', run('rivet', 'doctor'))

    def test_no_module(self):
        run('rmmod', 'rivet')
        self.addCleanup(run, 'insmod', os.environ['RIVET_TEST_KO'])
        self.assert_finds('module', 'not installed', 'modprobe rivet')
        done = rivet('why')
        self.assertEqual(done.returncode, 1)
        self.assertIn('modprobe rivet', done.stderr)

    def test_no_device(self):
        self.assert_finds('device', 'no rivet device', 'rdma link add')

    def test_no_provider(self):
        self.enter(Device())
        self.hide(*glob.glob('/usr/lib/*/libibverbs/librivet-*'))
        self.assert_finds('provider', 'no librivet', 'make install')
        self.assert_finds('open', 'no provider', 'make install')

    def test_provider_for_another_private_abi(self):
        self.enter(Device())
        path, = glob.glob('/usr/lib/*/libibverbs/librivet-*')
        other = path.replace('rdmav34', 'rdmav57')
        os.rename(path, other)
        self.addCleanup(os.rename, other, path)
        self.assert_finds('provider', 'another rdma-core: this one loads librivet-rdmav34.so',
                          'make install-provider')

    def test_provider_that_needs_a_symbol_which_the_library_lacks(self):
        path = pathlib.Path(*glob.glob('/usr/lib/*/libibverbs/librivet-*'))
        good = path.read_bytes()
        self.addCleanup(path.write_bytes, good)
        path.write_bytes(good.replace(b'verbs_set_ops', b'verbs_set_opz'))
        self.assert_finds('provider', 'undefined symbol: verbs_set_opz', 'make install-provider')

    def test_no_driver_file(self):
        self.enter(Device())
        self.hide('/etc/libibverbs.d/rivet.driver')
        self.assert_finds('provider', 'rivet.driver', 'make install')

    def test_module_older_than_the_provider(self):
        self.enter(Device())
        version, = glob.glob('/sys/class/infiniband_verbs/uverbs*/abi_version')
        pathlib.Path('/tmp/version').write_text('0\n')
        run('mount', '--bind', '/tmp/version', version)
        self.addCleanup(run, 'umount', version)
        self.assert_finds('abi', 'version 0, and the provider 2', 'install the module')

    def test_device_node_that_is_closed_to_the_user(self):
        self.enter(Device())
        os.chmod(self.node(), 0o600)
        self.assert_finds('permissions', 'Permission denied', '0666', user=NOBODY)

    def test_memory_lock_limit(self):
        def limited(size):
            return dict(user=NOBODY, preexec_fn=lambda: resource.setrlimit(
                resource.RLIMIT_MEMLOCK, (size, size)))

        self.enter(Device())
        self.assert_finds('memlock', '64 KiB; beyond that ibv_reg_mr fails with ENOMEM',
                          'ulimit -l', **limited(65536))
        self.assertEqual(self.checks(0, **limited(2 << 20))['memlock']['status'], 'warn')

    def test_port_that_is_down_and_has_no_address(self):
        name = unique_name('dum')
        ip(f'link add {name} type dummy')
        self.addCleanup(ip, f'link delete {name}')
        rdma(f'link add {name} type rivet netdev {name}')
        self.addCleanup(rdma, f'link delete {name}')
        self.assert_finds('port', 'down', 'bring its netdev up')
        self.assertIn('ip address add', self.checks(1)['gid']['fix'])
        self.assertIn('To fix port: bring', rivet('doctor').stdout)
