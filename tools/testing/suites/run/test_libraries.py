# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Communication libraries get no error under `rivet run`."""
from apps import test_messaging
from run.sound import Watched


class Libfabric(Watched, test_messaging.Libfabric):
    pass


class Ucx(Watched, test_messaging.Ucx):
    pass


class OpenMpi(Watched, test_messaging.OpenMpi):
    pass
