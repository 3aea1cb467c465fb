# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Models from the saved output of `ibv_devinfo -v`, as `rivet models` reads them."""
import json
import pathlib
import subprocess
import tempfile
import unittest

from manage import devinfo
from manage.devinfo import VALUES, brief, verbose
from manage.observe import rivet, rivet_only

MIB = 1 << 20


@rivet_only
class Files(unittest.TestCase):
    def setUp(self):
        self.path = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()), 'acme.txt')

    def read(self, text):
        self.path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return rivet('models', self.path, '--json')

    def assert_gives(self, text, **changes):
        done, expected = self.read(text), VALUES | changes
        self.assertEqual(done.returncode, 0, done.stderr)
        limits = json.loads(done.stdout)[0]['limits']
        self.assertEqual({name: limits[name] for name in expected}, expected)
        return done

    def assert_fails(self, done, pattern):
        self.assertEqual((done.returncode, done.stdout), (1, ''))
        self.assertRegex(done.stderr, pattern)

    def test_each_field_is_read(self):
        model, = json.loads(self.assert_gives(verbose()).stdout)
        self.assertEqual((model['model'], model['sources']['max_qp']), ('acme.txt', 'the file'))

    def test_files_as_people_keep_them(self):
        text = verbose()
        for form, kept in {
                'prompts': f'me@box:~$ ibv_devinfo -v | grep -v max_qp\n{text}me@box:~$ exit\n',
                'spaces': text.expandtabs(),
                'single spaces': text.replace('\t', ' '),
                'no-break spaces': text.replace('\t', '\xa0 '),
                'CRLF': text.replace('\n', '\r\n'),
                'CR': text.replace('\n', '\r'),
                'byte order mark': '\ufeff' + text,
                'quoted in a mail': '> ' + text.replace('\n', '\n> '),
                'from a parallel shell': 'node-7: ' + text.replace('\n', '\nnode-7: '),
                'no last newline': text[:text.index('0x100000\n') + 8],
                'no first line': text.partition('\n')[2],
                'a hidden vendor': verbose(vendor='xxxx'),
                'twice': text + text,
                'after a brief listing': brief() + brief('acme1', 2) + text,
                'before a brief listing': text + brief('acme1', 2)}.items():
            with self.subTest(form):
                self.assert_gives(kept)

    def test_an_old_release_has_no_extended_features(self):
        self.assert_gives(verbose(extended='').replace('\tXRC\n', ''),
                          odp=0, max_dm_size=0, flush=0)

    def test_fields_of_other_releases_are_skipped(self):
        self.assert_gives(verbose(extended=devinfo.EXTENDED + '''\
    device_cap_exp_flags:   0x520DF8F100000000
    log atomic arg sizes (mask)     0x8
    max_comp_cntr:          12
    max_sge_of_tomorrow:    many
'''))

    def test_the_smaller_of_two_ports_counts(self):
        second = devinfo.PORT + devinfo.PORT_LIMITS.replace('0x100000', '0x8000')
        self.assert_gives(verbose() + second + devinfo.PORT_LIMITS, max_msg_sz=0x8000)

    def test_a_read_limit_of_zero_is_none_of_its_own(self):
        self.assert_gives(verbose().replace('max_sge_rd:\t3', 'max_sge_rd: 0'), max_sge_rd=5)

    def test_an_iwarp_adapter_has_only_reliable_connections(self):
        self.assert_gives(verbose().replace('InfiniBand (0)', 'iWARP (1)'), uc=0, ud=0)

    def test_what_the_output_cannot_show_is_the_vendors_and_is_named(self):
        for vendor, base, inline, uc in (('0x8086', 'e810', 101, 0), ('0x02c9', 'connectx', 828, 1),
                                         ('0x14e4', 'bnxt', 96, 0), ('0x1234', 'rivet', 1024, 1)):
            done = self.assert_gives(verbose(vendor=vendor), max_inline_data=inline, uc=uc)
            self.assertRegex(done.stderr, f'model {base}: max_inline_data={inline}, .*--limit')

    def test_what_is_cut_off_is_named(self):
        text = verbose()
        self.assertRegex(self.read(text[:text.index('\tmax_ah:')]).stderr,
                         'does not show.*max_msg_sz=2147483648.*max_ah=1048576.*odp=1')

    def test_values_above_rivets_own_are_capped_and_said_to_be(self):
        done = self.assert_gives(verbose().replace('max_ah:\t300', 'max_ah: -1'),
                                 max_ah=1048576)
        self.assertIn("capped at rivet's own limits: max_mr=1048576 (not 16777216), "
                      'max_ah=1048576 (not 4294967295).', done.stderr)

    def test_several_adapters_are_refused_with_the_fix(self):
        self.assert_fails(self.read(verbose() + verbose('acme1', 2)),
                          "several adapters, such as acme0 and acme1.*'ibv_devinfo -v -d acme0'")
        for text in (verbose() + verbose(number=2), verbose() + verbose().replace('700', '70'),
                     devinfo.LIMITS + devinfo.LIMITS.replace('700', '70')):
            self.assert_fails(self.read(text), 'several adapters.*ibv_devinfo -v -d')

    def test_output_without_v_is_refused_with_the_fix(self):
        self.assert_fails(self.read(brief()), "with -v: 'ibv_devinfo -v -d acme0'")
        self.assert_fails(self.read(brief() + brief('acme1', 2)),
                          "several adapters, without their limits.*'ibv_devinfo -v -d acme0'")

    def test_other_files_are_refused_with_the_fix(self):
        for text in (b'', b'hello\n', bytes(range(256)) * 9, verbose().encode('utf-16')):
            self.assert_fails(self.read(text), 'not the output of ibv_devinfo.*plain text')
        self.assert_fails(rivet('models', self.path.parent), 'cannot read .*Is a directory')
        self.assert_fails(rivet('models', 'connectz'), "neither a model nor a file.*rivet models")

    def test_a_bad_number_is_refused_with_its_line(self):
        for number in ('7,00', '7.5', 'many', '', '9' * 30):
            text = verbose().replace('700', number).replace('\n', '\r\n')
            self.assert_fails(self.read(text), f"line 9: max_qp must be a number.*'{number}'")

    def test_more_than_a_mebibyte_is_refused(self):
        self.assert_gives(verbose().ljust(MIB))
        self.assert_fails(self.read(verbose().ljust(MIB + 1)), 'larger than 1 MiB')
        self.assert_fails(rivet('models', '/dev/zero'), 'larger than 1 MiB')
        self.assert_fails(subprocess.run('yes | rivet models /dev/stdin', shell=True, text=True,
                                         capture_output=True), 'larger than 1 MiB')

    def test_the_standard_input(self):
        model, = json.loads(rivet('models', '-', '--json', input=verbose()).stdout)
        self.assertEqual((model['model'], model['limits']['max_qp']), ('stdin', 700))

    def test_a_files_text_stays_text_in_a_message(self):
        self.path = self.path.with_name('\x1b[2J')
        self.assert_fails(self.read(brief()), r'/\\x1b\[2J has no limits')
