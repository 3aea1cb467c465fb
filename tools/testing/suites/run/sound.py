# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Runs the programs of another suite's tests under `rivet run`, whose errors then fail them."""
from unittest import mock

from apps import test_messaging
from harness.guest import pair
from manage.observe import rivet_only

RUN = ('rivet', 'run', '--')


@rivet_only
class Watched:
    def setUp(self):
        super().setUp()
        both, client = pair.run, test_messaging.client

        def watch_both(server, other, *arguments, **options):
            outputs = both([*RUN, *server], [*RUN, *other], *arguments, **options)
            return tuple(map(self.without_error, outputs))

        self.enterContext(mock.patch.object(pair, 'run', watch_both))
        self.enterContext(mock.patch.object(test_messaging, 'client', lambda *argv: (
            self.without_error(client('sh', '-c', '"$@" 2>&1', 'sh', *RUN, *argv)))))

    def without_error(self, output):
        self.assertRegex(output, r'rivet: 0 errors, \d+ warnings?\n$')
        return output
