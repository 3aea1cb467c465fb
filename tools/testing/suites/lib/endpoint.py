# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A queue pair with its CQs, and the way through its states."""
import itertools

import pyverbs.enums as e
from pyverbs.qp import QP, QPAttr, QPCap, QPEx, QPInitAttr, QPInitAttrEx

from lib.adapter import PORT
from lib.memory import REMOTE_ALL
from lib.work import Recv, post_list

RC, UC, UD = e.IBV_QPT_RC, e.IBV_QPT_UC, e.IBV_QPT_UD
XRC_SEND, XRC_RECV = e.IBV_QPT_XRC_SEND, e.IBV_QPT_XRC_RECV
TYPES = {'RC': RC, 'UC': UC, 'UD': UD}

RESET, INIT, RTR, RTS = (e.IBV_QPS_RESET, e.IBV_QPS_INIT, e.IBV_QPS_RTR,
                         e.IBV_QPS_RTS)
SQD, SQE, ERR = e.IBV_QPS_SQD, e.IBV_QPS_SQE, e.IBV_QPS_ERR

MTU = 4096
GRH_SIZE = 40
QKEY = 0x1234567
PSN_COUNT = 1 << 24
RNR_FOREVER = 7

MASKS = {
    'qp_state': e.IBV_QP_STATE,
    'cur_qp_state': e.IBV_QP_CUR_STATE,
    'en_sqd_async_notify': e.IBV_QP_EN_SQD_ASYNC_NOTIFY,
    'qp_access_flags': e.IBV_QP_ACCESS_FLAGS,
    'pkey_index': e.IBV_QP_PKEY_INDEX,
    'port_num': e.IBV_QP_PORT,
    'qkey': e.IBV_QP_QKEY,
    'ah_attr': e.IBV_QP_AV,
    'path_mtu': e.IBV_QP_PATH_MTU,
    'timeout': e.IBV_QP_TIMEOUT,
    'retry_cnt': e.IBV_QP_RETRY_CNT,
    'rnr_retry': e.IBV_QP_RNR_RETRY,
    'rq_psn': e.IBV_QP_RQ_PSN,
    'max_rd_atomic': e.IBV_QP_MAX_QP_RD_ATOMIC,
    'min_rnr_timer': e.IBV_QP_MIN_RNR_TIMER,
    'sq_psn': e.IBV_QP_SQ_PSN,
    'max_dest_rd_atomic': e.IBV_QP_MAX_DEST_RD_ATOMIC,
    'dest_qp_num': e.IBV_QP_DEST_QPN,
}

_PORT = ('pkey_index', 'port_num')
_PATH = ('ah_attr', 'path_mtu', 'dest_qp_num', 'rq_psn')

# The attributes that each step from RESET to RTS needs.
REQUIRED = {
    RC: {INIT: (*_PORT, 'qp_access_flags'),
         RTR: (*_PATH, 'max_dest_rd_atomic', 'min_rnr_timer'),
         RTS: ('sq_psn', 'timeout', 'retry_cnt', 'rnr_retry',
               'max_rd_atomic')},
    UC: {INIT: (*_PORT, 'qp_access_flags'), RTR: _PATH, RTS: ('sq_psn',)},
    UD: {INIT: (*_PORT, 'qkey'), RTR: (), RTS: ('sq_psn',)},
}
REQUIRED[XRC_SEND] = {**REQUIRED[RC], RTR: _PATH}
REQUIRED[XRC_RECV] = {**REQUIRED[RC], RTS: ('sq_psn', 'timeout')}

DEFAULT_CAPS = dict(max_send_wr=64, max_recv_wr=64, max_send_sge=2,
                    max_recv_sge=2, max_inline_data=64)

# The timers are patient: only a test that wants them to run out sets them.
DEFAULT_ATTRS = dict(pkey_index=0, port_num=PORT, qkey=QKEY,
                     qp_access_flags=REMOTE_ALL, path_mtu=e.IBV_MTU_4096,
                     timeout=19, retry_cnt=7, rnr_retry=RNR_FOREVER,
                     min_rnr_timer=14, max_rd_atomic=16, max_dest_rd_atomic=16)

_psns = itertools.count(1, 0x35791)


class Endpoint:
    """A QP in RESET.

    `options` are fields of ibv_qp_cap, and fields of ibv_qp_attr for the
    way up to RTS; the latter wait in `attrs` until they are needed.
    """

    def __init__(self, adapter, qp_type=RC, send_cq=None, recv_cq=None,
                 srq=None, pd=None, sq_sig_all=False, send_ops=0, xrcd=None, **options):
        caps = {name: options.pop(name, default)
                for name, default in DEFAULT_CAPS.items()}
        self.adapter = adapter
        self.type = qp_type
        self.send_cq = send_cq or adapter.cq()
        self.recv_cq = recv_cq or adapter.cq()
        fields = dict(qp_type=qp_type, scq=self.send_cq, rcq=self.recv_cq, srq=srq,
                      cap=QPCap(**caps), sq_sig_all=sq_sig_all)
        if xrcd:
            init = QPInitAttrEx(qp_type=qp_type, xrcd=xrcd, comp_mask=e.IBV_QP_INIT_ATTR_XRCD)
            qp = QP(adapter.context, init)
        elif send_ops:
            init = QPInitAttrEx(**fields, pd=pd or adapter.pd, send_ops_flags=send_ops,
                                comp_mask=e.IBV_QP_INIT_ATTR_PD | e.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
            qp = QPEx(adapter.context, init)
        else:
            init = QPInitAttr(**fields)
            qp = QP(pd or adapter.pd, init)
        self.qp = adapter.keep(qp)
        self.qpn = self.qp.qp_num
        self.srqn = None    # that an XRC sender's requests name
        self.cap = init.cap
        self.attrs = {**DEFAULT_ATTRS, 'sq_psn': next(_psns) % PSN_COUNT,
                      **options}
        self.route = None
        self.header_size = GRH_SIZE if qp_type == UD else 0
        self.blank = adapter.blank
        self.filled = adapter.filled

    def aim_at(self, peer):
        if self.type == UD:
            self.route = (self.adapter.ah(peer.adapter.gid), peer.qpn,
                          peer.attrs['qkey'])
        self.attrs.update(ah_attr=self.adapter.path_to(peer.adapter.gid),
                          dest_qp_num=peer.qpn, rq_psn=peer.attrs['sq_psn'])

    def modify(self, **fields):
        """Call ibv_modify_qp with the mask of exactly these fields."""
        attr = QPAttr()
        for name, value in fields.items():
            setattr(attr, name, value)
        self.qp.modify(attr, sum(int(MASKS[name]) for name in fields))

    def required(self, state):
        return {name: self.attrs[name] for name in REQUIRED[self.type][state]}

    def move_to(self, state, **fields):
        self.modify(qp_state=state, **fields)

    def bring_up(self, to=RTS):
        """Take the steps that remain on the way from RESET to a state."""
        for state in (INIT, RTR, RTS):
            if self.qp.qp_state < state <= to:
                self.move_to(state, **self.required(state))

    def query(self):
        return self.qp.query(sum(map(int, MASKS.values())) |
                             e.IBV_QP_CAP)[0]

    @property
    def state(self):
        return self.qp.query(e.IBV_QP_STATE)[0].qp_state

    def post_all(self, requests):
        """Post sends, or receives, as one list."""
        requests = list(requests)
        for request in requests:
            request.endpoint = self
        receives = isinstance(requests[0], Recv)
        post_list(self.qp.post_recv if receives else self.qp.post_send,
                  requests)
        return requests

    def post(self, request):
        return self.post_all([request])[0]

    def post_batch(self, *requests):
        """Through the ibv_wr_* calls, for requests that only those can make."""
        self.qp.wr_start()
        for request in requests:
            request.endpoint = self
            self.qp.wr_id, self.qp.wr_flags = request.wr_id, request.flags
            request.add_to(self.qp)
            if self.srqn is not None:
                self.qp.wr_set_xrc_srqn(self.srqn)
        self.qp.wr_complete()
        return requests

    def expect(self, size):
        """Post a receive with room for a message of this size."""
        return self.post(Recv(self.blank(self.header_size + size)))

    def destroy(self):
        self.qp.close()


def introduce(a, b):
    a.aim_at(b)
    b.aim_at(a)
    return a, b


def connect(a, b):
    for endpoint in introduce(a, b):
        endpoint.bring_up()
    return a, b
