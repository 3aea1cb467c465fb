# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Extended CQs and their timestamps."""
from rings.program import ProgramCase, cases_of, rivet_only


@rivet_only
@cases_of('extended_cq')
class ExtendedCq(ProgramCase):
    pass
