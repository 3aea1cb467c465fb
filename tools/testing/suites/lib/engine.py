# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Markers that the engine has run, for tests which check that something does not happen.

On a busy host a CPU can stand still for longer than any sleep, so a sleep alone proves nothing.
"""
import contextlib
import errno
import fcntl
import os
import socket
import time

import pyverbs.enums as e

from lib import family
from lib.adapter import Adapter
from lib.env import DEADLINE, wait_for

# Seconds that a test gives to what leaves no marker. See settle().
SETTLE = 0.05

RING_DOORBELL = 0x1bd0

# A test that pins itself later leaves its workers and its packets on the other CPUs too.
_CPUS = os.sched_getaffinity(0)


def _doorbells():
    for name in os.listdir('/proc/self/fd'):
        # The listing's own descriptor is closed by now.
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(f'/proc/self/fd/{name}').endswith('[rivet-doorbell]'):
                yield int(name)


def _ring(doorbell, qp):
    """Runs the QP's queues in this thread. False if it is not the doorbell's QP."""
    try:
        fcntl.ioctl(doorbell, RING_DOORBELL, qp.qp_num)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EIO):
            raise
        return False
    return True


def _drain_backlogs():
    """veth and loopback queue packets on the sender's CPU, so a later datagram comes last."""
    cpus = os.sched_getaffinity(0)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as marker:
        marker.settimeout(DEADLINE)
        marker.bind(('127.0.0.1', 0))
        try:
            for cpu in _CPUS:
                os.sched_setaffinity(0, {cpu})
                marker.sendto(b'.', marker.getsockname())
                marker.recv(1)
        finally:
            os.sched_setaffinity(0, cpus)


def catch_up():
    """Returns once this process's QPs have done all that they can do for now.

    A doorbell waits for any other run of its QP, and then does what a worker would. The packets
    that this sends are taken in, and so are their answers. That goes on until no PSN moves.
    """
    doorbells = list(_doorbells())
    qps = [qp for adapter in Adapter.instances for qp in adapter.qps()]
    rounds = []

    def at_rest():
        rung = [qp for qp in qps for doorbell in doorbells if _ring(doorbell, qp)]
        for _ in ('requests', 'answers'):
            _drain_backlogs()
        rounds.append([qp.query(e.IBV_QP_RQ_PSN)[0].rq_psn for qp in rung])
        return rounds[-2:] == [rounds[-1]] * 2

    wait_for(at_rest, 'the QPs to come to rest')


def settle():
    """Gives whatever is under way its chance to happen.

    The sleep is for what has no marker: timers, packets that netem holds, replies that a
    responder has left to its worker, and rxe, which has no doorbell and reports nothing.
    """
    time.sleep(SETTLE)
    catch_up()


def waiting_for(endpoint):
    """What a QP of rivet's says that its send queue waits for, or None."""
    with family.Family() as netlink:
        qp, = [qp for qp in netlink.dump(family.CONNECTIONS, family.QPS,
                                         endpoint.adapter.device.name)
               if family.number(qp[family.QPN]) == endpoint.qpn]
    return family.text(qp.get(family.WAITING_FOR, b'')) or None
