# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""rivet against stock rxe in another guest, in both roles."""
from guests import programs


class RivetServes(programs.Programs):
    drivers = ('rivet', 'rxe')


class RxeServes(programs.Programs):
    drivers = ('rxe', 'rivet')
