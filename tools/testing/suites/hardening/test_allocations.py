# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""When the kernel finds no memory, a call fails cleanly and traffic only slows down."""
import contextlib
import ctypes
import errno
import itertools
import os
import pathlib
import socket
import struct
import time
import unittest

from faults.case import add_rule
from hardening.case import HardCase
from lib import family
from lib.env import DEBUG_KERNEL, SOAK_SECONDS
from lib.family import NETLINK_RDMA, Family, put
from lib.net import SYS_RDMA, Device, Netdev, rdma, run, unique_ipv4, unique_name

DEBUGFS = pathlib.Path('/sys/kernel/debug')
NEWLINK = 5 << 10 | 3
DEV_NAME, NDEV_NAME, LINK_TYPE = 2, 51, 65
FINIT_MODULE = 313


@contextlib.contextmanager
def settings(**values):
    """Of both failslab and fail_page_alloc."""
    paths = {DEBUGFS / kind / name.replace('_', '-'): value for name, value in values.items()
             for kind in ('failslab', 'fail_page_alloc')
             if (DEBUGFS / kind / name.replace('_', '-')).exists()}
    old = {path: path.read_text() for path in paths}
    try:
        for path, value in paths.items():
            path.write_text(str(value))
        yield
    finally:
        for path in reversed(paths):
            path.write_text(old[path])


def symbols():
    return [line.split() for line in pathlib.Path('/proc/kallsyms').read_text().splitlines()]


def near_rivet():
    """Only what rivet allocates, itself or through a helper such as vmalloc()."""
    code = [int(address, 16) for address, kind, _, *module in symbols()
            if module == ['[rivet]'] and kind in 'tT']
    return settings(require_start=min(code), require_end=max(code) + 4096, stacktrace_depth=8)


def within_a_module():
    """Wherever the loader puts it."""
    end, = (int(address, 16) for address, _, name, *_ in symbols() if name == '_end')
    return settings(require_start=end)


@unittest.skipUnless(DEBUG_KERNEL, 'only the debug kernel can fail allocations')
class InTurn(HardCase):
    def setUp(self):
        super().setUp()
        self.enter(settings(verbose=0, ignore_gfp_wait='N', ignore_gfp_highmem='Y', min_order=0))
        self.control = os.open('/proc/thread-self/fail-nth', os.O_RDWR)
        self.addCleanup(os.close, self.control)

    def fail_each(self, call, undo, connect=Family, turns=None):
        """`call` gets a new socket. `undo` removes what it has made, and says whether it had."""
        refused = 0
        for tried, nth in enumerate(turns or itertools.count(1)):
            with connect() as netlink:
                os.pwrite(self.control, b'%d' % nth, 0)
                try:
                    call(netlink)
                except OSError as error:
                    self.assertIn(error.errno, (errno.ENOMEM, errno.ENOBUFS, errno.EFAULT))
                finally:
                    struck = os.pread(self.control, 16, 0) == b'0\n'
                    os.pwrite(self.control, b'0', 0)
            made = undo()
            refused += not made
            if not struck:
                self.assertTrue(made)
                break
        self.assertGreater(refused, 0)
        print(f'figures: {tried + struck} allocations up to number {nth - (not struck)}')

    def fail_making(self, *how):
        """The core makes thousands for a device's sysfs files, and a try takes seconds."""
        with near_rivet():
            self.fail_each(*how)
        self.fail_each(*how, turns=itertools.count(1, 97) if SOAK_SECONDS else (1, 30, 300))

    def test_verbs(self):
        for wire in (False, True):
            device = self.device(wire)
            print(self.run_program('allocations', 'each_fails_in_turn', device))

    def test_changes_by_netlink(self):
        device, guid = self.device(), put(family.GUID, family.u64(1))
        services = put(family.SERVICES, [put(1, [put(1, 'name'), put(2, family.u64(1))])])

        def remove(client, dump, delete, *data):
            with Family() as netlink:
                return (netlink.dump(client, dump, device.name) and
                        not netlink.change(client, delete, device.name, *data))

        self.fail_each(lambda it: it.change(family.UNITS, family.ADD, device.name, guid, services),
                       lambda: remove(family.UNITS, family.CONTROLLERS, family.DELETE, guid))
        self.fail_each(lambda it: it.change(family.FAULTS, 1, device.name, put(2, 3)),
                       lambda: remove(family.FAULTS, 0, 3))

    def test_making_a_device(self):
        netdev = self.enter(Netdev('type dummy', unique_ipv4()))
        device = Device(netdev=netdev.name, address=netdev.ip)
        body = put(DEV_NAME, device.name) + put(LINK_TYPE, 'rivet') + put(NDEV_NAME, netdev.name)
        message = struct.pack('IHHII', 16 + len(body), NEWLINK, family.REQUEST, 1, 0) + body

        self.fail_making(lambda nldev: nldev.send(message),
                         lambda: device.exists() and not rdma(f'link delete {device.name}'),
                         lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_RDMA))
        adapter = self.open(self.enter(device))
        self.assert_traffic(adapter, adapter)

    def test_making_an_infiniband_adapter(self):
        name = unique_name('hca')
        self.fail_making(lambda it: it.change(family.FABRICS, 1, name),
                         lambda: (SYS_RDMA / name).exists() and not rdma(f'link delete {name}'))

    @unittest.skipUnless(SOAK_SECONDS, 'it takes minutes; `make soak` runs it')
    def test_loading_the_module(self):
        path, libc = os.environ['RIVET_TEST_KO'], ctypes.CDLL(None)
        module = self.enter(open(path, 'rb'))
        run('rmmod', 'rivet')
        self.addCleanup(run, 'insmod', path)
        self.enter(within_a_module())
        self.fail_each(lambda _: libc.syscall(FINIT_MODULE, module.fileno(), b'', 0),
                       lambda: pathlib.Path('/sys/module/rivet').exists()
                       and not run('rmmod', 'rivet'), connect=contextlib.nullcontext)


@unittest.skipUnless(DEBUG_KERNEL, 'only the debug kernel can fail allocations')
class AtRandom(HardCase):
    def test_traffic_survives_where_the_kernel_cannot_wait_for_memory(self):
        """Those allocations are made in softirq and in workers, where no turn can be counted."""
        device = self.device(wire=True)
        add_rule(device, 'strict --time 100us --probability 0.5')
        program = self.start_traffic('through_failures', device)
        with settings(verbose=0, ignore_gfp_wait='Y', min_order=0, times=-1, probability=3):
            start = time.monotonic()
            while not device.counter('drop_not_sent') or time.monotonic() < start + max(
                    SOAK_SECONDS / 10, 3):
                time.sleep(0.5)
        program.terminate()
        print('figures: {} requests and {} bytes, with {} reconnections'.format(
            *self.assert_ends_well(program).split()))
