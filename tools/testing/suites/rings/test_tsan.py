# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The stress test on a provider that is built with ThreadSanitizer."""
from rings.program import SanitizedCase, cases_of, rivet_only

RACE_FOUND = 66


@rivet_only
@cases_of('stress-tsan')
class Sanitized(SanitizedCase):
    def test_a_race_in_the_provider_is_reported(self):
        done = self.run_case('race-tsan', 'threads_share_bad_wr')
        self.assertEqual(done.returncode, RACE_FOUND, done.stdout)
        self.assertRegex(done.stdout, 'data race .*post.c.* in post_sends')
