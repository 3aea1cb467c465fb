# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""One device for a class of tests, each of which gives it a model."""
import functools

from lib.case import Case
from lib.endpoint import RC, Endpoint, connect
from lib.net import Device, run
from manage.observe import rivet_json, rivet_only

ADAPTERS = ('connectx', 'e810', 'bnxt')
MODELS = (*ADAPTERS, 'portable')

# Endpoint's defaults are too much for some adapters.
MODEST = dict(max_rd_atomic=1, max_dest_rd_atomic=1)


@functools.cache
def listed():
    """The rows of `rivet models`, by name."""
    return {row['model']: row for row in rivet_json('models')}


def options(limits):
    return [f'--limit={name}={value}' for name, value in limits.items()]


@rivet_only
class ModelCase(Case):
    @classmethod
    def setUpClass(cls):
        cls.device = cls.enterClassContext(Device())

    def give(self, model='rivet', **limits):
        """Closes all that the test has opened, since a device in use keeps its model."""
        self.assertTrue(self.doCleanups())
        run('rivet', 'set', self.device.name, 'like', str(model), *options(limits))

    def like(self, model='rivet', **limits):
        """Gives the device a model, and opens it as `near`."""
        self.give(model, **limits)
        self.near = self.open(self.device)
        return self.near

    def endpoint(self, qp_type=RC, **attrs):
        return Endpoint(self.near, qp_type, **MODEST | attrs)

    def pair(self, qp_type=RC, **attrs):
        return connect(self.endpoint(qp_type, **attrs), self.endpoint(qp_type, **attrs))

    def shown(self):
        return rivet_json('show', self.device.name)[0]
