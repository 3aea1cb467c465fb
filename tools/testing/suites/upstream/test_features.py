# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Each cell of the manual's table of features, on rivet and on the kernel's own drivers."""
import os
import pathlib
import re
import unittest

from harness import layout
from harness.guest import driver
from lib.env import KERNEL
from lib.net import run

COLUMNS = ('rivet', 'rxe', 'siw')


@unittest.skipUnless(KERNEL == (7, 3), 'the table is of Linux 7.3')
class FeatureTable(unittest.TestCase):
    maxDiff = None

    def assert_column(self, name):
        page = (layout.BASE / 'Documentation/verbs.md').read_text()
        rows = re.findall(r'^\| (.+) \| (yes|no) \| (yes|no) \| (yes|no) \|$', page, re.MULTILINE)
        with driver.borrowed_device(name):
            found = run(str(pathlib.Path(os.environ['RIVET_TEST_BIN'], 'features')), f'{name}0')
        self.assertEqual(found.splitlines(),
                         [f'{row[0]}|{row[1 + COLUMNS.index(name)]}' for row in rows])

    def test_rivet(self):
        self.assert_column('rivet')

    def test_rxe(self):
        self.assert_column('rxe')

    def test_siw(self):
        self.assert_column('siw')
