# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What is deferred for a program is charged to its cgroup, and keeps to its limits."""
import os
import pathlib
import pickle
import signal
import time

import pyverbs.enums as e
from pyverbs.wr import SGE

from lib.adapter import Adapter
from lib.case import Case
from lib.cgroup import new_cgroup
from lib.endpoint import Endpoint, connect
from lib.env import not_on_rxe, wait_for
from lib.memory import MIB
from lib.net import Device
from lib.paging import OnDemand
from lib.process import Child
from lib.work import Read, Write

DEPTH = 8192
SECONDS = 3
PREFETCH_WRITE, FLUSH = 1, 1


def threads_named(name):
    found = []
    for path in pathlib.Path('/proc').glob('[0-9]*/task/*/comm'):
        try:
            if path.read_text() == f'{name}\n':
                found.append(int(path.parent.name))
        except (FileNotFoundError, ProcessLookupError):
            pass
    return found


def post_long_list(adapter):
    """It takes far longer than any test."""
    a, b = connect(*(Endpoint(adapter, max_send_wr=DEPTH) for _ in range(2)))
    source, target = a.blank(16 * MIB), b.blank(16 * MIB)
    a.post_all(Write(source, target, signaled=False) for _ in range(DEPTH))


@not_on_rxe('charges its work to nobody')
class Jobs(Case):
    time_limit = 300

    def setUp(self):
        self.device = self.enter(Device())
        self.cgroup = self.enter(new_cgroup('cpu', 'cpuset'))

    def start(self, work=post_long_list, **options):
        def body(ready):
            (self.cgroup / 'cgroup.procs').write_text('0')
            adapter = Adapter(self.device, **options)
            work(adapter)
            ready()
            signal.pause()

        job = self.enter(Child(body))
        job.wait_until_ready(deadline=120)
        return job

    def limit(self):
        (self.cgroup / 'cpu.max').write_text('10000 100000')

    def freeze(self):
        (self.cgroup / 'cgroup.freeze').write_text('1')
        wait_for(lambda: 'frozen 1' in (self.cgroup / 'cgroup.events').read_text(), 'the freeze')

    def charged(self):
        return int((self.cgroup / 'cpu.stat').read_text().split()[1]) / 1e6

    def moved(self):
        return self.device.counter('rx_write_bytes')

    def rate(self):
        """Bytes a second, and the share of a CPU that the job has been charged meanwhile."""
        start, moved, charged = time.monotonic(), self.moved(), self.charged()
        time.sleep(SECONDS)
        seconds = time.monotonic() - start
        return (self.moved() - moved) / seconds, (self.charged() - charged) / seconds

    def check_limit(self, **options):
        """The bytes show work that is charged to nobody, however busy the host is."""
        (self.cgroup / 'cpuset.cpus').write_text('0')
        self.start(**options)
        free, free_share = self.rate()
        self.limit()
        time.sleep(0.5)
        limited, share = self.rate()
        print(f'figures: {free_share:.0%} of a CPU, and under the limit {share:.0%}, '
              f'with {limited / free:.0%} of the bytes')
        self.assertGreater(free_share, 0.5)
        self.assertLess(share, 0.2)
        self.assertTrue(0 < limited < free / 2, (limited, free))
        for thread in threads_named('rivet-work') + threads_named('rivet-poll'):
            self.assertEqual(os.sched_getaffinity(thread), {0})

    def test_a_long_list_keeps_to_the_jobs_limit_and_cpus(self):
        self.check_limit()

    def test_so_it_does_on_the_wire(self):
        self.device.set_direct('off')
        self.check_limit()

    def test_so_it_does_in_polling_mode(self):
        self.check_limit(polling=True)

    def test_page_faults_are_taken_by_the_programs_worker(self):
        def run_time(thread):
            return int(pathlib.Path(f'/proc/{thread}/schedstat').read_text().split()[0])

        adapter = self.open(self.device)
        target = adapter.blank(64 * MIB, kind=OnDemand)
        target.discard()
        worker, = wait_for(lambda: threads_named('rivet-work'), 'a worker')
        start = time.thread_time_ns()
        adapter.pd.advise_mr(PREFETCH_WRITE, FLUSH, [SGE(target.addr, target.length, target.lkey)])
        takes, before = time.thread_time_ns() - start, run_time(worker)
        target.discard()
        adapter.pd.advise_mr(PREFETCH_WRITE, 0, [SGE(target.addr, target.length, target.lkey)])
        wait_for(lambda: run_time(worker) - before > takes / 20, 'the worker to be charged')

    def assert_harmless(self):
        other = self.open(self.device)
        a, b = connect(Endpoint(other), Endpoint(other))
        self.assert_done(a.post(Write(a.blank(8 * MIB), b.blank(8 * MIB))))
        self.device.delete()
        self.assertFalse(self.device.exists())

    def test_a_throttled_job_holds_up_no_other_and_no_removal(self):
        self.start()
        (self.cgroup / 'cpu.max').write_text('1000 1000000')
        self.addCleanup((self.cgroup / 'cpu.max').write_text, 'max')
        self.assert_harmless()

    def test_a_frozen_job_holds_up_no_other_and_no_removal(self):
        self.start(polling=True)
        self.freeze()
        self.assert_harmless()

    def test_a_frozen_jobs_work_goes_on_slowly_and_is_its_own_again_after_the_thaw(self):
        self.start()
        free, _ = self.rate()
        self.freeze()
        time.sleep(1)
        frozen, _ = self.rate()
        self.assertTrue(0 < frozen < free / 2, (frozen, free))
        (self.cgroup / 'cgroup.freeze').write_text('0')
        time.sleep(1)
        self.assertGreater(self.rate()[1], 0.5)

    def test_a_frozen_job_answers_reads_on_the_wire(self):
        def serve(adapter):
            b = Endpoint(adapter, sq_psn=0, rq_psn=0, dest_qp_num=a.qpn,
                         ah_attr=adapter.path_to(adapter.gid))
            b.bring_up()
            region = b.filled(2 * MIB)
            note.write_bytes(pickle.dumps((b.qpn, region.addr, region.rkey, region.data)))

        self.device.set_direct('off')
        note, near = pathlib.Path('/tmp/region'), self.open(self.device)
        self.addCleanup(note.unlink)
        a = Endpoint(near, sq_psn=0, rq_psn=0, ah_attr=near.path_to(near.gid))
        self.start(serve)
        a.attrs['dest_qp_num'], addr, rkey, data = pickle.loads(note.read_bytes())
        a.bring_up()
        self.freeze()
        sink = a.blank(len(data))
        self.assert_status(a.post(Read(sink, sink.but(addr=addr, rkey=rkey))), e.IBV_WC_SUCCESS)
        self.assert_data(sink.data, data)

    def test_a_program_at_its_limit_of_threads_does_without(self):
        def write(adapter):
            a, b = connect(Endpoint(adapter), Endpoint(adapter))
            self.assert_done(a.post(Write(a.blank(4 * MIB), b.blank(4 * MIB))))

        self.cgroup = self.enter(new_cgroup('pids'))
        (self.cgroup / 'pids.max').write_text('1')
        self.start(write)

    def test_threads_end_with_their_context(self):
        with Adapter(self.device, polling=True) as adapter:
            Endpoint(adapter)
            wait_for(lambda: threads_named('rivet-work') and threads_named('rivet-poll'), 'threads')
        wait_for(lambda: not threads_named('rivet-work') + threads_named('rivet-poll'), 'their end')
