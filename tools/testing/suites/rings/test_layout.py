# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Every size, offset and constant of include/uapi is pinned in layout.c."""
import re
import unittest

from lib.net import run
from rings.program import BIN, rivet_only


def read_pins(program):
    """The word size, and for each name its actual and its pinned numbers."""
    bits, *lines = run(str(BIN / program)).splitlines()
    return int(bits), {name: numbers for name, *numbers in map(str.split, lines)}


def declared_in(header):
    """The macros, enumerators, structures and dotted fields of C text."""
    text = re.sub(r'/\*.*?\*/|\\\n', ' ', header, flags=re.DOTALL)
    names = set(re.findall(r'^#\s*define\s+(\w+)\S*[ \t]+\S', text, re.MULTILINE))
    text = re.sub(r'^#.*|\[.*?\]', '', text, flags=re.MULTILINE)

    enum = r'\benum\s*\w*\s*\{(.*?)\}'
    for body in re.findall(enum, text, re.DOTALL):
        names.update(re.findall(r'(?:^|,)\s*(\w+)', body))
    text = re.sub(enum, '', text, flags=re.DOTALL)

    # For each open brace, its tag and the fields so far.
    scopes, closed = [], []
    for words, mark in re.findall(r'([^{};,]*)([{};,])', text):
        name = ''.join(re.findall(r'\b[A-Za-z_]\w*', words)[-1:])
        if mark == '{':
            scopes.append((name, []))
        elif mark == '}':
            tag, closed = scopes.pop()
            if not scopes:
                names.update([tag], (f'{tag}.{field}' for field in closed))
        else:
            if scopes and name:
                scopes[-1][1].extend([name, *(f'{name}.{field}' for field in closed)])
            elif scopes:
                scopes[-1][1].extend(closed)
            closed = []
    return names


@rivet_only
class Layout(unittest.TestCase):
    def setUp(self):
        self.header = (BIN / 'uapi.h').read_text()

    def assert_pinned(self, program, word_size):
        bits, pins = read_pins(program)
        self.assertEqual(bits, word_size)
        self.assertEqual({name: actual for name, (actual, _) in pins.items()},
                         {name: pinned for name, (_, pinned) in pins.items()})

    def test_64_bit(self):
        self.assert_pinned('layout', 64)

    def test_32_bit(self):
        self.assert_pinned('layout-32', 32)

    def test_all_that_the_headers_declare_is_pinned(self):
        pins = read_pins('layout')[1]
        own = {name.removesuffix('[0]') for name in pins
               if not name.startswith(('rvt_', 'ib_uverbs_'))}
        self.assertEqual(declared_in(self.header), own)

    def test_additions_to_a_header_are_noticed(self):
        grown = self.header.replace('__u32 qkey;', '__u32 qkey; __u8 a[2], b:3;') + '''
#define RIVET_NEW (1 << 3)
enum rivet_more { RIVET_ONE = 1, RIVET_TWO };
struct rivet_new { union { __u32 c; struct { __u8 d; } e; }; };
'''
        self.assertEqual(declared_in(grown) - declared_in(self.header), {
            'rivet_swqe.ud.a', 'rivet_swqe.ud.b', 'RIVET_NEW', 'RIVET_ONE', 'RIVET_TWO',
            'rivet_new', 'rivet_new.c', 'rivet_new.e', 'rivet_new.e.d'})
