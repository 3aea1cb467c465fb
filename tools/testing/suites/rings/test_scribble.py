# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A program that overwrites its rings harms only itself."""
from rings.program import ProgramCase, cases_of, rivet_only


@rivet_only
@cases_of('scribble')
class Overwritten(ProgramCase):
    pass
