# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What a script() of case.py starts with."""
import contextlib
import os
import sys
import time

import pyverbs.enums as e
from pyverbs.pyverbs_error import PyverbsRDMAError

from lib.adapter import Adapter
from lib.case import next_completion
from lib.endpoint import INIT, MASKS, RC, RESET, RTR, RTS, SQD, UC, UD, Endpoint, connect, introduce
from lib.net import SYS_RDMA, Device
from lib.work import FetchAdd, Read, Recv, Send, Write

__all__ = ['Endpoint', 'FetchAdd', 'INIT', 'MASKS', 'RC', 'RESET', 'RTR', 'RTS', 'Read', 'Recv',
           'SQD', 'Send', 'UC', 'UD', 'Write', 'a', 'adapter', 'b', 'connect', 'done', 'e',
           'introduce', 'leave', 'pair', 'refusal', 'sys', 'time']


def _first_device():
    device = Device(name=next(SYS_RDMA.iterdir()).name)
    gids = [device.read(f'ports/1/gids/{index}') for index in range(4)]
    device.gid_index = next(index for index, gid in enumerate(gids)
                            if gid.startswith('0000:' * 5 + 'ffff:'))
    device.ip = '.'.join(map(str, bytes.fromhex(gids[device.gid_index].replace(':', ''))[12:]))
    return device


def pair(qp_type=RC, **options):
    return connect(Endpoint(adapter, qp_type, **options), Endpoint(adapter, qp_type, **options))


def done(request):
    return next_completion(request.cq)


def refusal():
    return contextlib.suppress(PyverbsRDMAError)


def leave():
    """Without destructors, whose order would be the garbage collector's."""
    sys.stdout.flush()
    os._exit(0)


adapter = Adapter(_first_device()).__enter__()
a, b = pair()
