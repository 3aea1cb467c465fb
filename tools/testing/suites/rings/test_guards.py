# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What the ABI refuses."""
from rings.program import ProgramCase, cases_of, rivet_only


@rivet_only
@cases_of('guards')
class Guards(ProgramCase):
    pass
