# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Child processes, and what /proc says about a process or the machine."""
import os
import pathlib
import resource
import signal
import sys
import time
import traceback

from lib.adapter import readable
from lib.env import wait_for

NOBODY = 65534


class Child:
    """Runs body(ready) in a forked process, as a context manager.

    The body calls ready() to end the parent's wait_until_ready().
    """

    def __init__(self, body):
        self._ready, writer = os.pipe()
        self._exit_code = None
        sys.stdout.flush()
        sys.stderr.flush()
        self.pid = os.fork()
        if not self.pid:
            self._run(body, lambda: os.write(writer, b'.'))
        os.close(writer)

    @staticmethod
    def _run(body, ready):
        try:
            body(ready)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            os._exit(1)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if not self._has_ended():
            self.signal(signal.SIGKILL)
            self.exit_code()
        os.close(self._ready)

    def _has_ended(self):
        if self._exit_code is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self._exit_code = os.waitstatus_to_exitcode(status)
        return self._exit_code is not None

    def wait_until_ready(self, **patience):
        wait_for(lambda: readable(self._ready) or self._has_ended(),
                 'the child to be ready', **patience)
        if not os.read(self._ready, 1):
            raise AssertionError('the child ended before it was ready')

    def signal(self, number):
        os.kill(self.pid, number)

    def stop(self):
        self.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)

    def exit_code(self, **patience):
        """Wait for the end. Death by a signal gives minus its number."""
        wait_for(self._has_ended, 'the child to end', **patience)
        return self._exit_code


def become_nobody(memlock):
    """Give up root for good, and keep this memory-lock limit in bytes."""
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (memlock, memlock))
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)


def proc_bytes(path, field):
    """A `field: N kB` line of a file such as /proc/meminfo, in bytes."""
    for line in pathlib.Path(path).read_text().splitlines():
        if line.startswith(f'{field}:'):
            return int(line.split()[1]) * 1024
    raise KeyError(field)


def busy_cpus(seconds=0.5):
    """How many CPUs the whole machine keeps busy while the caller sleeps."""
    def idle_seconds():
        return float(pathlib.Path('/proc/uptime').read_text().split()[1])

    start, idle = time.monotonic(), idle_seconds()
    time.sleep(seconds)
    idle = idle_seconds() - idle
    return os.cpu_count() - idle / (time.monotonic() - start)


def wait_for_idle_machine():
    """Fails if something spins: unrelated work ends, and a spin does not."""
    wait_for(lambda: busy_cpus() < 0.25, 'the CPUs to be idle')
