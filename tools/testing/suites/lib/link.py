# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The two ends that a behaviour test runs between.

Only this file knows how they are made, and so which transport joins them.
"""
import ipaddress

from lib.adapter import Adapter
from lib.net import Device


class Link:
    """Both ends on one device, as a context manager."""

    def __enter__(self):
        self._device = Device().__enter__()
        return self

    def __exit__(self, *exception):
        self._device.__exit__(*exception)

    def open_near(self, **options):
        return Adapter(self._device, **options)

    def open_far(self, **options):
        return Adapter(self._device, **options)

    @property
    def vacant_address(self):
        """An address that the near end can route to, and nobody has."""
        return ipaddress.ip_address(self._device.ip) + 100
