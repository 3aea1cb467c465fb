# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Captures and timelines."""
import collections
import json
import signal

from lib.endpoint import Endpoint, connect
from lib.env import LINK
from lib.memory import MIB
from lib.work import Write
from manage.observe import rivet
from run.case import PACKET_BLOCK, UNPRIVILEGED, RunCase, blocks, lost_packets, packets, script

SEND_FIRST, SEND_MIDDLE, SEND_LAST, WRITE_ONLY, READ, RESPONSE_ONLY = 0, 1, 2, 10, 12, 16
ACK, ATOMIC_ACK, FETCH_ADD, UD_SEND = 17, 18, 20, 100
NAK_ACCESS, RNR_NAKS = 0x62, range(0x20, 0x40)
CM_REQ, CM_REJ, CM_REP, CM_RTU = 0x10, 0x12, 0x13, 0x14

EVERY_KIND = '''
recv = b.expect(10000)
done(a.post(Send(a.filled(10000))))
done(recv)
done(a.post(Read(a.blank(8), b.filled(8))))
done(a.post(FetchAdd(a.blank(8), b.filled(8), 1)))
print(a.qpn, b.qpn, a.attrs['sq_psn'])
'''


def cm_messages(path):
    """A MAD follows the DETH, and has its attribute at byte 17."""
    found = packets(path)
    # On the wire, the kernel's own rejection shows only when it arrives.
    found += [it for it in packets(path, arrivals=True) if it not in found]
    return [it.rest[8 + 17] for it in found if it.opcode == UD_SEND and it.qpn == 1]


class Captures(RunCase):
    def setUp(self):
        super().setUp()
        self.path = self.folder / 'capture.pcapng'

    def capture(self, *options):
        child = self.start('rivet', 'capture', self.device.name, self.path, *options)
        self.assertIn('capturing', child.stderr.readline())
        return child

    def write(self, size):
        adapter = self.open(self.device)
        a, b = connect(Endpoint(adapter), Endpoint(adapter))
        self.assert_done(a.post(Write(a.filled(size), b.blank(size))))
        return a, b

    def test_requests_and_answers_each_show_once(self):
        outcome = self.watch(script(EVERY_KIND), '--pcap', self.path, **UNPRIVILEGED)
        a, b, psn = map(int, outcome.stdout.split())
        self.assertEqual([(it.opcode, it.qpn, it.psn - psn) for it in packets(self.path)], [
            (SEND_FIRST, b, 0), (SEND_MIDDLE, b, 1), (SEND_LAST, b, 2), (ACK, a, 2),
            (READ, b, 3), (RESPONSE_ONLY, a, 3), (FETCH_ADD, b, 4), (ATOMIC_ACK, a, 4)])
        self.assertEqual(packets(self.path, arrivals=True), packets(self.path))
        self.assertEqual(lost_packets(self.path), 0)

    def test_a_capture_does_not_change_the_path(self):
        outcome = self.watch(script('import os\na.post(Send(a.filled(8)))\ntime.sleep(1)\n'
                                    'os.system("rivet why --json")'), '--pcap', self.path)
        self.assertEqual([qp['transport'] for qp in json.loads(outcome.stdout)], [LINK])

    def test_a_datagram_that_a_rule_stops_is_left_out(self):
        self.mistake('lost-message', '--pcap', self.path, '--fault', 'rnr', fixed=True)
        self.assertEqual(packets(self.path), [])

    def test_the_payload_and_its_cut(self):
        self.mistake('source-changed', '--pcap', self.path, fixed=True)
        write, _ = packets(self.path)
        self.assertEqual((write.opcode, write.rest[16:-4]), (WRITE_ONLY, bytes(64)))
        self.mistake('source-changed', '--pcap', self.path, '--snaplen', '8', fixed=True)
        cut, _ = packets(self.path)
        self.assertEqual((len(cut.rest), cut.length), (16 + 8, write.length))

    def test_naks(self):
        self.mistake('wrong-key', '--pcap', self.path)
        self.assertEqual([it.rest[0] for it in packets(self.path) if it.opcode == ACK],
                         [NAK_ACCESS])
        self.mistake('stalled', '--pcap', self.path)
        self.assertIn(next(it.rest[0] for it in packets(self.path) if it.opcode == ACK), RNR_NAKS)

    def test_connection_management(self):
        self.mistake('connect-rejected', '--pcap', self.path, **UNPRIVILEGED)
        self.assertEqual(cm_messages(self.path), [CM_REQ, CM_REJ])
        self.mistake('connect-rejected', '--pcap', self.path, fixed=True, **UNPRIVILEGED)
        self.assertEqual(cm_messages(self.path)[:3], [CM_REQ, CM_REP, CM_RTU])

    def test_a_run_captures_no_traffic_of_others(self):
        child = self.start('rivet', 'run', '--pcap', self.path, '--',
                           *script('print(flush=True)\ninput()'), **UNPRIVILEGED)
        child.stdout.readline()
        self.write(8)
        self.mistake('connect-rejected', fixed=True)
        child.communicate('\n')
        self.assertEqual((child.returncode, packets(self.path)), (0, []))

    def test_only_an_administrator_captures_a_device(self):
        done = rivet('capture', self.device.name, self.path, **UNPRIVILEGED)
        self.assertEqual(done.returncode, 1)
        self.assertIn('root', done.stderr)

    def test_a_device_until_a_signal(self):
        child = self.capture()
        a, b = self.write(8)
        child.send_signal(signal.SIGINT)
        self.assertEqual(child.wait(), 0)
        self.assertEqual([(it.opcode, it.qpn) for it in packets(self.path)],
                         [(WRITE_ONLY, b.qpn), (ACK, a.qpn)])

    def test_a_device_until_a_count_or_its_removal(self):
        child = self.capture('--count', '3')
        self.write(MIB)
        self.assertEqual((child.wait(), sum(kind == PACKET_BLOCK for kind, _ in blocks(self.path))),
                         (0, 3))
        child = self.capture()
        self.device.delete()
        self.assertIn('the device is gone', child.communicate()[1])

    def test_losses_are_counted_and_said(self):
        child = self.capture()
        child.send_signal(signal.SIGSTOP)
        self.write(32 * MIB)
        child.send_signal(signal.SIGINT)
        child.send_signal(signal.SIGCONT)
        said, lost = child.communicate()[1], lost_packets(self.path)
        self.assertIn(f'{lost} more were lost', said)
        self.assertGreater(len(packets(self.path)) + lost, 32 * MIB // 4096)


class Timelines(RunCase):
    def trace(self, command, *options):
        path = self.folder / 'trace.json'
        outcome = self.watch(command, '--trace', path, *options)
        return outcome, json.loads(path.read_text())

    def test_a_span_for_each_request_on_its_qps_track(self):
        outcome, events = self.trace(script(EVERY_KIND))
        a, b, _ = outcome.stdout.split()
        qps = {it['pid']: it['args']['name'].split()[2] for it in events if it['ph'] == 'M'}
        spans = collections.defaultdict(list)
        for event in (it for it in events if it['ph'] in 'be'):
            spans[qps[event['pid']], event['name'], event['id2']['local']].append(event)

        self.assertEqual([key[:2] for key in spans],
                         [(b, 'receive'), (a, 'send'), (a, 'read'), (a, 'fetch-and-add')])
        for begin, end in spans.values():
            self.assertEqual((begin['ph'], end['args']['status']), ('b', 'IBV_WC_SUCCESS'))
            self.assertLess(begin['ts'], end['ts'])
        self.assertEqual([it['name'] for it in events
                          if it.get('cat') == 'state' and qps[it['pid']] == a][:3],
                         ['INIT', 'RTR', 'RTS'])

    def test_a_mark_for_each_retry(self):
        _, events = self.trace(script(EVERY_KIND), '--fault', 'rnr --times 2')
        self.assertEqual(len([it for it in events if it.get('cat') == 'retry']), 2)
