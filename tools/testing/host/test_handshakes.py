# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""spin checks the models of tools/testing/spin, with the barriers that the source has."""

from __future__ import annotations

import re

from harness import build, files
from harness.cache import CHECKOUT
from harness.process import capture
from harness.trees import TRIXIE, inside
from host import guest

MODULE = "drivers/infiniband/sw/rivet"
PROVIDER = "providers/rivet"

# For each barrier of a model: its file, its function, and how it is written there.
BARRIERS = {
    "ENGINE_IDLE": (f"{MODULE}/qp/requester/requester.c", "rivet_requester_run", "smp_mb()"),
    "STATE_CHANGED": (f"{MODULE}/qp/state.c", "rivet_qp_set_state", "smp_mb()"),
    "HEAD_RELEASE": (f"{MODULE}/objects/queue/cq_ring.h", "rivet_cq_publish",
                     "smp_store_release("),
    "BEFORE_NOTIFY": (f"{MODULE}/objects/queue/cq_events.c", "rivet_cq_notify", "smp_mb()"),
    "POSTER_SETTLE": (f"{PROVIDER}/ring.h", "rivet_ring_settle", "fence(memory_order_seq_cst)"),
    "SEND_SETTLES": (f"{PROVIDER}/send.h", "rivet_sends_posted", "rivet_ring_settle("),
    "RECV_SETTLES": (f"{PROVIDER}/post.c", "rivet_post_recv", "rivet_ring_settle("),
    "COMMIT_RELEASE": (f"{PROVIDER}/ring.h", "rivet_ring_commit",
                       "atomic_compare_exchange_strong("),
    "AFTER_ARMING": (f"{PROVIDER}/poll.c", "rivet_req_notify_cq", "atomic_fetch_or("),
}

SEARCH = """
cd "$1"; model=$2; shift 2
spin -a "$@" "$model.pml" && gcc -w -DSAFETY -DNOFAIR -DCOLLAPSE -o pan pan.c && ./pan -m100000
"""


def in_the_source(barrier: str) -> bool:
    path, function, text = BARRIERS[barrier]
    body = re.search(rf"^\S.*\b{function}\([^;{{]*\{{(?s:.*?)^\}}", (CHECKOUT / path).read_text(),
                     re.MULTILINE)
    return bool(body and text in body[0])


class Handshakes(guest.Case):
    def search(self, model: str, without: str = "") -> str:
        with build.workspace("spin", files.sources("tools/testing/spin")) as work:
            return capture(TRIXIE.command([
                "sh", "-c", SEARCH, "sh", inside(work / "src/tools/testing/spin"), model,
                *(f"-D{name}={int(name != without and in_the_source(name))}"
                  for name in BARRIERS)])).stdout

    def check(self, model: str) -> None:
        """It holds in every state, and fails without any one of its barriers."""
        TRIXIE.require("spin")
        output = self.search(model)
        self.assertIn("errors: 0\n", output)
        self.assertNotRegex(output, "too small|not completed")

        text = (CHECKOUT / f"tools/testing/spin/{model}.pml").read_text()
        barriers = [name for name in BARRIERS if name in text]
        self.assertTrue(barriers)
        for barrier in barriers:
            self.assertIn("assertion violated", self.search(model, barrier), barrier)
        print("figures:", *re.findall(r"\d+ states(?=, stored)", output))

    def test_posting_to_a_shared_ring(self) -> None:
        self.check("ring")

    def test_ringing_the_doorbell(self) -> None:
        self.check("doorbell")

    def test_flushing_a_late_receive(self) -> None:
        self.check("flush")

    def test_arming_a_cq(self) -> None:
        self.check("completion")
