# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The ibv_wr_* calls."""
from rings.program import ProgramCase, cases_of, rivet_only


@rivet_only
@cases_of('batches')
class Batches(ProgramCase):
    pass
