# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What a CPU sees of memory that the adapter is writing."""
from rings.program import ProgramCase, cases_of


@cases_of('ordering')
class Ordering(ProgramCase):
    pass
