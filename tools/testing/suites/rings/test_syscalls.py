# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""How many system calls each operation makes."""
from rings.program import ProgramCase, cases_of, rivet_only


@rivet_only
@cases_of('syscalls')
class SystemCalls(ProgramCase):
    pass
