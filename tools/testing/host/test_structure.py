# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The checks of the driver's structure refuse what they should."""

from __future__ import annotations

import unittest

from harness import structure
from harness.files import File

# a.c calls b.c, which calls c.c and reads a variable of a.c.
ONE_WAY = """
a.o: f T 0 10
a.o: table R 0 8
a.o: g U
b.o: g T 0 10
b.o: h U
b.o: table U
c.o: h T 0 10
c.o: kfree U
"""
LOOP = frozenset({"a.c", "b.c", "c.c"})


def findings(user: str, text: str) -> str:
    return structure.layers({structure.MODULE / user: File(text.encode())})


class Layers(unittest.TestCase):
    def test_an_include_against_the_layers_is_refused(self) -> None:
        for user, header, refused in (
                ("qp/qp.c", "fault/fault.h", False), ("fault/hooks.c", "qp/qp.h", True),
                ("qp/qp.c", "transport/direct.h", True), ("verbs/qp.c", "manage/device.h", True),
                ("manage/device.c", "fabric/subnet.h", True), ("main.c", "fabric/subnet.h", False),
                ("transport/direct.c", "transport/wire/wire.h", True),
                ("transport/wire/txq.c", "transport/wire/wire.h", False),
                ("transport/choice.c", "transport/wire/wire.h", False)):
            with self.subTest(user=user, header=header):
                self.assertEqual(header in findings(user, f'#include "{header}"\n'), refused)

    def test_what_belongs_to_another_layer_is_refused(self) -> None:
        for user, text, reason in (
                ("transport/wire/receive.c", "spin_lock(&qp->resp.lock);", "no QP lock"),
                ("qp/report.c", "if (qp->port->node)", "port's operations"),
                ("transport/wire/txq.c", "per_cpu(softnet_data, cpu)", "network stack"),
                ("verbs/cq.c", "#ifdef RIVET_HAVE_FLUSH", "only compat/"),
                ("front/main.c", "", "in no layer")):
            with self.subTest(text):
                self.assertIn(reason, findings(user, text))
        self.assertEqual(findings("fabric/adapter.c", "return port->node;"), "")


class Loops(unittest.TestCase):
    def test_calls_that_run_one_way_pass(self) -> None:
        self.assertEqual(structure.loops(ONE_WAY, {}), "")

    def test_a_loop_is_refused_with_its_calls(self) -> None:
        self.assertIn("c.c calls f() in a.c", structure.loops(ONE_WAY + "c.o: f U\n", {}))

    def test_a_listed_loop_passes_only_as_long_as_it_exists(self) -> None:
        self.assertEqual(structure.loops(ONE_WAY + "c.o: f U\n", {LOOP: "a reason"}), "")
        self.assertIn("is gone: a.c b.c c.c", structure.loops(ONE_WAY, {LOOP: "a reason"}))

    def test_a_listed_loop_may_not_grow(self) -> None:
        self.assertIn("does not list", structure.loops(
            ONE_WAY + "c.o: f U\n", {frozenset({"a.c", "b.c"}): "a reason"}))
