# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Parent and thread domains, the null region, and other verbs that pyverbs lacks."""
from rings.program import ProgramCase, cases_of, rivet_only


@rivet_only
@cases_of('domains')
class Domains(ProgramCase):
    pass
