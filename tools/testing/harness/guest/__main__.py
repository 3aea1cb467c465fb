# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Carries out the job that the host put in the guest."""

import json
import os
import time
import traceback
from pathlib import Path

from .. import layout
from ..channel import Channel, Message, Messenger
from ..process import HarnessError
from . import ports


def _prepare(job: Message) -> None:
    # The console was quiet for a fast boot. From here on it is the post-mortem.
    Path("/proc/sys/kernel/printk").write_text("7")
    os.environ.update(RIVET_TEST_DRIVER=job["driver"], RIVET_TEST_KO=str(layout.MODULE),
                      RIVET_TEST_KMOD=str(layout.TEST_MODULES),
                      RIVET_TEST_BIN=str(layout.PROGRAMS),
                      RIVET_TEST_LINK=job.get("link", "direct"))
    if job["debug"]:
        os.environ["RIVET_TEST_DEBUG"] = "1"
    if job.get("other_kernel"):
        os.environ["RIVET_TEST_OTHER_KERNEL"] = "1"


def _carry_out(channel: Messenger, job: Message) -> None:
    """Imports are slow under emulation, so each job pays only for its own."""
    if job["shares"]:
        from . import mounts
        mounts.mount_shares(job["shares"])
    if job.get("has_peer"):
        from . import peer
        peer.plug_in(peer.HERE)
    if job["kind"] == "command":
        from . import command
        command.run(channel, job)
        return
    assert isinstance(channel, Channel)
    if job["kind"] == "tests":
        from . import tests
        tests.run(channel, job)
    else:
        from . import peer
        peer.serve(channel)


def _connect(job: Message) -> Messenger:
    if not job.get("packed"):
        return ports.open_port(ports.AGENT)
    from .mailbox import Mailbox
    mailbox = Mailbox()
    job.update(mailbox.job())
    return mailbox


def main() -> None:
    job = json.loads(layout.JOB.read_text())
    channel = _connect(job)
    channel.send("booted")
    _prepare(job)
    try:
        _carry_out(channel, job)
    except HarnessError as error:
        channel.send("error", text=str(error))
    except Exception:
        channel.send("error", text=traceback.format_exc())
    # The host ends the guest. Exiting would panic it and bury the log.
    while True:
        time.sleep(60)


main()
