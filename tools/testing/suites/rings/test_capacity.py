# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The device holds as many QPs as it reports."""
import unittest

from lib.env import DEBUG_KERNEL
from rings.program import ProgramCase, cases_of, rivet_only


@rivet_only
@unittest.skipIf(DEBUG_KERNEL, 'max_qp QPs do not fit in memory beside KASAN')
@cases_of('capacity')
class Capacity(ProgramCase):
    time_limit = 300
