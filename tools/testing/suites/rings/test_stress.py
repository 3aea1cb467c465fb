# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Many threads share the queues."""
from rings.program import ProgramCase, cases_of, rivet_only


@rivet_only
@cases_of('stress')
class Stress(ProgramCase):
    pass
