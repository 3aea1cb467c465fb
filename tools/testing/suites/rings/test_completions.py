# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What a poll writes, ignored overruns and moderated events."""
from rings.program import ProgramCase, cases_of, rivet_only


@rivet_only
@cases_of('completions')
class Completions(ProgramCase):
    pass
