# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""rivet in both guests."""
from guests import programs


class Both(programs.Programs):
    drivers = ('rivet', 'rivet')
