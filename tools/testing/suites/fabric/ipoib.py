# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""An adapter's IPoIB netdev, in a network namespace of its own."""
import os
import socket
import threading

from harness.guest.netns import Namespace
from lib.env import DEADLINE, wait_for
from lib.net import ip, run


class Host(Namespace):
    def __init__(self, adapter, address, mode='datagram'):
        super().__init__()
        self.ip = address
        folder = adapter.sysfs / 'device/net'
        self.netdev, = os.listdir(folder)
        (folder / self.netdev / 'mode').write_text(f'{mode}\n')
        ip(f'link set {self.netdev} netns {self.path}')
        with self.entered():
            ip(f'address add {address}/24 dev {self.netdev}', f'link set {self.netdev} up')

    def destroy(self):
        """The netdev goes home at once, and not when the kernel gets round to it.

        A new adapter may have taken its name there.
        """
        with self.entered():
            if self.netdev in dict(map(reversed, socket.if_nameindex())):
                ip(f'link set {self.netdev} netns 1 name ib%d')
        super().destroy()

    def wait_for_carrier(self):
        """That takes a join of the broadcast group."""
        wait_for(lambda: 'LOWER_UP' in run(*self.command('ip', 'link', 'show', self.netdev)),
                 'a carrier')

    def socket(self, kind):
        with self.entered():
            result = socket.socket(socket.AF_INET, kind)
        result.settimeout(DEADLINE)
        return result


def carry(source, destination, data):
    """What arrives of the data, over TCP."""
    with destination.socket(socket.SOCK_STREAM) as listener, \
            source.socket(socket.SOCK_STREAM) as client:
        listener.bind((destination.ip, 0))
        listener.listen()
        client.connect(listener.getsockname())
        sender = threading.Thread(target=client.sendall, args=(data,))
        sender.start()
        with listener.accept()[0] as server, server.makefile('rb') as stream:
            received = stream.read(len(data))
        sender.join()
    return received
