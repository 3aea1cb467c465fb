# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""RDMA writes, RDMA reads, atomics, and the order between them."""
import pyverbs.enums as e

from lib.case import LinkCase
from lib.endpoint import MTU, RC, UC, Endpoint, connect
from lib.env import not_on_rxe, wait_for
from lib.memory import BLANK, KIB, MIB, data_of, noise
from lib.work import IMM, CompareSwap, FetchAdd, Read, Recv, Send, Write

SIZES = (1, 7, 8, 65, MTU - 1, MTU, MTU + 1, 2 * MTU, 64 * KIB - 1, 64 * KIB,
         64 * KIB + 1, 128 * KIB + 1, 3 * MIB + 5)


class Writes:
    def assert_lands(self, write, data):
        """A UC write completes when it has left, so wait for its data."""
        self.assert_done(write)
        if self.qp_type == UC:
            wait_for(lambda: write.remote.data == data, 'the written data')
        self.assert_data(write.remote.data, data)

    def test_write_of_any_size_lands_whole(self):
        a, b = self.pair()
        for size in SIZES:
            with self.subTest(size=size):
                source = a.filled(size)
                self.assert_lands(a.post(Write(source, b.blank(size))),
                                  source.data)

    def test_write_changes_only_its_part_of_a_region(self):
        a, b = self.pair()
        source, target = a.filled(5000), b.blank(9000)
        self.assert_lands(a.post(Write(source, target[1001:6001])),
                          source.data)
        self.assert_blank(target[:1001], target[6001:])

    def test_plain_write_consumes_no_receive(self):
        a, b = self.pair()
        recv = b.expect(8)
        self.assert_done(a.post(Write(a.filled(8), b.blank(8))))
        self.assert_received(recv, a.post(Send(a.filled(8))))

    def test_immediate_consumes_a_receive_but_not_its_memory(self):
        a, b = self.pair()
        for size in (1, MTU, MTU + 1, 64 * KIB + 1):
            with self.subTest(size=size):
                source, target = a.filled(size), b.blank(size)
                recv = b.expect(16)
                write = a.post(Write(source, target, imm=IMM))
                self.assert_received(recv, write)
                self.assert_data(target.data, source.data)
                self.assert_done(write)

    def test_empty_write_needs_no_valid_rkey(self):
        a, b = self.pair()
        nowhere = b.blank(8).but(rkey=0xbad, addr=0)
        recv = b.post(Recv([]))
        writes = a.post_all([Write([], nowhere), Write([], nowhere, imm=IMM)])
        self.assert_done(*writes)
        self.assert_received(recv, writes[1])

    def test_write_gathers_32_sges(self):
        a, b = self.pair(max_send_sge=32)
        sources = [a.filled(1 + 301 * i) for i in range(32)]
        data = data_of(sources)
        self.assert_lands(a.post(Write(sources, b.blank(len(data)))), data)

    def test_inline_write_is_copied_by_the_post(self):
        a, b = self.pair(max_inline_data=200)
        source = a.filled(200)
        data = source.data
        write = a.post(Write(source.but(lkey=0xbad), b.blank(200),
                             inline=True))
        source.data = noise(200)
        self.assert_lands(write, data)

    def test_later_write_wins(self):
        a, b = self.pair()
        target, recv = b.blank(100 * KIB), b.post(Recv([]))
        first, second = a.filled(100 * KIB), a.filled(8)
        writes = a.post_all([Write(first, target),
                             Write(second, target[-8:], imm=IMM)])
        self.assert_received(recv, writes[1])
        self.assert_data(target.data, first.data[:-8] + second.data)

    def test_written_data_is_there_before_a_later_send_arrives(self):
        a, b = self.pair()
        source, target, recv = a.filled(MIB), b.blank(MIB), b.expect(8)
        _, send = a.post_all([Write(source, target, signaled=False),
                              Send(a.filled(8))])
        self.assert_received(recv, send)
        self.assert_data(target.data, source.data)

    def test_last_byte_lands_last(self):
        a, b = self.pair()
        for size in (MTU + 1, 64 * KIB + 1, MIB):
            source, target = a.filled(size), b.blank(size)
            source.view[-1] = 1
            expected = source.data
            for _ in range(5):
                target.data = BLANK * size
                write = a.post(Write(source, target))
                wait_for(lambda: target.view[-1] == 1, 'the last byte')
                self.assert_data(target.data, expected)
                self.assert_done(write)


class RcWrites(Writes, LinkCase):
    qp_type = RC


class UcWrites(Writes, LinkCase):
    qp_type = UC


class Reads(LinkCase):
    def test_read_of_any_size_arrives_whole(self):
        a, b = self.pair()
        for size in SIZES:
            with self.subTest(size=size):
                sink, source = a.blank(size), b.filled(size)
                self.assert_done(a.post(Read(sink, source)))
                self.assert_data(sink.data, source.data)

    def test_read_scatters_to_32_sges(self):
        a, b = self.pair(max_send_sge=32)
        sinks = [a.blank(1 + 301 * i) for i in range(32)]
        source = b.filled(len(data_of(sinks)) + 3)[3:]
        self.assert_done(a.post(Read(sinks, source)))
        self.assert_data(data_of(sinks), source.data)

    def test_empty_read_needs_no_valid_rkey(self):
        a, b = self.pair()
        self.assert_done(a.post(Read([], b.blank(8).but(rkey=0xbad, addr=0))))

    def test_reads_beyond_max_rd_atomic_wait_their_turn(self):
        a, b = self.pair(max_rd_atomic=1, max_dest_rd_atomic=1)
        reads = a.post_all(Read(a.blank(5000), b.filled(5000))
                           for _ in range(20))
        self.assert_done(*reads)
        for read in reads:
            self.assert_data(data_of(read.spans), read.remote.data)

    def test_read_sees_an_earlier_write(self):
        a, b = self.pair()
        source, sink = a.filled(200 * KIB), a.blank(200 * KIB)
        remote = b.blank(200 * KIB)
        self.assert_done(*a.post_all([Write(source, remote),
                                      Read(sink, remote)]))
        self.assert_data(sink.data, source.data)

    def test_fenced_send_carries_what_an_earlier_read_fetched(self):
        a, b = self.pair()
        source, relay, recv = b.filled(MIB), a.blank(MIB), b.expect(100)
        read, send = a.post_all([Read(relay, source),
                                 Send(relay[-100:], fence=True)])
        self.assert_done(read, send)
        self.assert_received(recv, send, source.data[-100:])

    def test_fenced_write_does_not_disturb_an_earlier_read(self):
        a, b = self.pair()
        remote, sink = b.filled(MIB), a.blank(MIB)
        before = remote.data
        self.assert_done(*a.post_all([
            Read(sink, remote), Write(a.filled(8), remote[-8:], fence=True)]))
        self.assert_data(sink.data, before)

    def test_two_qps_read_each_other_at_once(self):
        a, b = self.pair()
        reads = [Read(x.blank(MIB), y.filled(MIB))
                 for x, y in ((a, b), (b, a))]
        self.assert_done(a.post(reads[0]), b.post(reads[1]))
        for read in reads:
            self.assert_data(data_of(read.spans), read.remote.data)

    def test_qp_writes_and_reads_its_own_memory(self):
        a = Endpoint(self.near)
        connect(a, a)
        source, middle, sink = a.filled(70000), a.blank(70000), a.blank(70000)
        self.assert_done(*a.post_all([Write(source, middle),
                                      Read(sink, middle)]))
        self.assert_data(sink.data, source.data)


class Atomics(LinkCase):
    @staticmethod
    def word(endpoint, value):
        region = endpoint.blank(8)
        region.view.cast('Q')[0] = value
        return region

    def test_fetch_add_returns_the_old_value(self):
        a, b = self.pair()
        for old, add in ((0, 1), (5, 0), (0xffffffff, 1), (2**64 - 1, 3),
                         (0x0102030405060708, 0x8070605040302010)):
            with self.subTest(old=old, add=add):
                result, word = a.blank(8), self.word(b, old)
                self.assert_done(a.post(FetchAdd(result, word, add)))
                self.assertEqual((result.value, word.value),
                                 (old, (old + add) % 2**64))

    def test_compare_swap_swaps_only_when_all_64_bits_match(self):
        a, b = self.pair()
        old, new = 0x0102030405060708, 0xf1f2f3f4f5f6f7f8
        for compare, after in ((old, new), (old ^ 1, old), (old ^ 2**63, old)):
            with self.subTest(compare=compare):
                result, word = a.blank(8), self.word(b, old)
                self.assert_done(a.post(CompareSwap(result, word, compare,
                                                    new)))
                self.assertEqual((result.value, word.value), (old, after))

    def test_result_may_be_unaligned_and_cross_a_page(self):
        a, b = self.pair()
        result = a.blank(8, offset=4093)
        self.assert_done(a.post(FetchAdd(result, self.word(b, 2**63 + 9))))
        self.assertEqual(result.value, 2**63 + 9)

    def test_adds_from_several_qps_each_see_another_value(self):
        word = self.word(self.far, 0)
        results = self.near.blank(8 * 120)
        slots = (results[i:i + 8] for i in range(0, results.length, 8))
        batches = [(self.pair()[0],
                    [FetchAdd(next(slots), word) for _ in range(40)])
                   for _ in range(3)]
        for endpoint, adds in batches:
            endpoint.post_all(adds)
        for _, adds in batches:
            self.assert_done(*adds)
        self.assertEqual(sorted(results.view.cast('Q')), list(range(120)))
        self.assertEqual(word.value, 120)

    def test_mixed_requests_run_and_complete_in_order(self):
        a, b = self.pair()
        word, recv = b.blank(8), b.expect(8)
        added, swapped, read = a.blank(8), a.blank(8), a.blank(8)
        requests = a.post_all([
            Write(self.word(a, 10), word), FetchAdd(added, word, 5),
            CompareSwap(swapped, word, 15, 99), Read(read, word),
            Send(read, fence=True)])
        self.assert_done(*requests)
        self.assertEqual((added.value, swapped.value, read.value),
                         (10, 15, 99))
        self.assert_received(recv, requests[-1])

    def test_unsignalled_atomic_still_returns_its_result(self):
        a, b = self.pair()
        result, word = a.blank(8), self.word(b, 41)
        _, last = a.post_all([FetchAdd(result, word, signaled=False),
                              Read(a.blank(8), word)])
        self.assert_done(last)
        self.assertEqual((result.value, word.value), (41, 42))

    @not_on_rxe('promises atomicity only among its own operations')
    def test_atomics_are_reported_as_global(self):
        self.assertEqual(self.near.limits().atomic_caps, e.IBV_ATOMIC_GLOB)


class PolledWrites(RcWrites):
    polling = True


class PolledReads(Reads):
    polling = True
