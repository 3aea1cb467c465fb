# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A thread that stops in a post or a poll holds nobody up."""
from rings.program import ProgramCase, cases_of, rivet_only


@rivet_only
@cases_of('freeze')
class Frozen(ProgramCase):
    pass
