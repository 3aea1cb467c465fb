# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""rdma-core's vendor-neutral tests, unmodified, as the pyverbs package ships them."""
import fnmatch
import gzip
import importlib
import json
import pathlib
import re
import shutil
import sys
import tempfile
import unittest

from lib.env import DRIVER
from lib.memory import reserve_huge_pages
from lib.net import Device, run
from lib.process import Child
from upstream import skips

SHIPPED = pathlib.Path('/usr/share/doc/rdma-core/tests')
OF_A_VENDOR = re.compile('test_(cuda|efa|mlx5)')
FILES = sorted(path.name.partition('.')[0] for path in SHIPPED.glob('test_*')
               if not OF_A_VENDOR.match(path.name))

# By release of rdma-core.
LEAST_PASSES = {44: 140, 56: 150}


def unpack(folder):
    """Debian compresses the longer files. Those of vendors take seconds to import."""
    folder.mkdir()
    for path in SHIPPED.iterdir():
        if OF_A_VENDOR.match(path.name):
            continue
        if path.suffix == '.gz':
            (folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
        else:
            shutil.copy(path, folder)


class Outcomes(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.passed = []

    def addSuccess(self, test):
        self.passed.append(test.id())

    def summary(self):
        return {'passed': self.passed,
                'failed': {test.id(): text for test, text in self.failures + self.errors},
                'skipped': {test.id().removeprefix('tests.'): why for test, why in self.skipped}}


class RdmaCore(unittest.TestCase):
    time_limit = 900
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        device = cls.enterClassContext(Device())
        cls.enterClassContext(reserve_huge_pages(16))
        cls.folder = pathlib.Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.outcomes = {}
        unpack(cls.folder / 'tests')
        sys.path[:0] = map(str, (cls.folder, cls.folder / 'tests'))
        sys.argv[1:] = ['--dev', device.name, '--gid', str(device.gid_index)]
        importlib.import_module('args_parser').parser.parse_args()
        importlib.import_module('tests')

    def outcomes_of(self, file):
        """Each file has a process of its own: a failed close can crash pyverbs."""
        report = self.folder / f'{file}.json'

        def body(ready):
            outcomes = Outcomes()
            unittest.defaultTestLoader.loadTestsFromName(f'tests.{file}').run(outcomes)
            report.write_text(json.dumps(outcomes.summary()))

        if not report.exists():
            with Child(body) as child:
                self.assertEqual(child.exit_code(deadline=self.time_limit), 0)
        return json.loads(report.read_text())

    def assert_passes(self, file):
        outcomes = self.outcomes_of(file)
        if outcomes['failed']:
            self.fail('\n'.join(f'{name}\n{text}' for name, text in outcomes['failed'].items()))
        allowed = [pattern for patterns in skips.REASONS.values() for pattern in patterns]
        self.assertEqual({name: why for name, why in outcomes['skipped'].items()
                          if not any(fnmatch.fnmatch(name, it) for it in allowed)}, {})

    def test_total(self):
        """The list of skips names nothing that runs, and enough tests pass."""
        everything = [self.outcomes_of(file) for file in FILES]
        passed = [name.removeprefix('tests.') for it in everything for name in it['passed']]
        for patterns in skips.REASONS.values():
            for pattern in patterns:
                self.assertEqual(fnmatch.filter(passed, pattern), [])

        release = int(run('dpkg-query', '-Wf', '${Version}', 'python3-pyverbs').partition('.')[0])
        print(f'{len(passed)} of release {release} pass on {DRIVER}')
        self.assertGreaterEqual(len(passed), LEAST_PASSES[release])


for name in FILES:
    setattr(RdmaCore, name, lambda self, file=name: self.assert_passes(file))
