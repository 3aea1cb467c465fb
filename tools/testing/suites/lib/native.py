# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The few things that libibverbs has and pyverbs does not expose."""
import ctypes
from ctypes import c_int, c_size_t, c_uint, c_uint32, c_uint64, c_void_p

from pyverbs.base import PyverbsCM, PyverbsObject
from pyverbs.pyverbs_error import PyverbsRDMAError


class IbvContext(ctypes.Structure):
    _fields_ = [('device', c_void_p), ('ops', c_void_p * 32),
                ('cmd_fd', c_int), ('async_fd', c_int)]


class IbvCompChannel(ctypes.Structure):
    _fields_ = [('context', c_void_p), ('fd', c_int)]


class IbvMr(ctypes.Structure):
    _fields_ = [('context', c_void_p), ('pd', c_void_p), ('addr', c_void_p),
                ('length', c_size_t), ('handle', c_uint32),
                ('lkey', c_uint32), ('rkey', c_uint32)]


_verbs = ctypes.CDLL('libibverbs.so.1', use_errno=True)
_verbs.ibv_reg_mr_iova2.restype = ctypes.POINTER(IbvMr)
_verbs.ibv_reg_mr_iova2.argtypes = [c_void_p, c_void_p, c_size_t, c_uint64,
                                    c_uint]
_verbs.ibv_reg_dmabuf_mr.restype = ctypes.POINTER(IbvMr)
_verbs.ibv_reg_dmabuf_mr.argtypes = [c_void_p, c_uint64, c_size_t, c_uint64, c_int, c_int]


def _first_field(instance, base):
    """The first word that a Cython class adds to its base class."""
    return c_void_p.from_address(id(instance) + base.__basicsize__).value


def pointer(verbs_object):
    """The address of the structure behind a pyverbs Context, PD, QP..."""
    return _first_field(verbs_object, PyverbsCM)


def event_element(event):
    """The address of the QP, CQ or SRQ of an AsyncEvent."""
    return _first_field(event, PyverbsObject)


def async_fd(context):
    return IbvContext.from_address(pointer(context)).async_fd


def channel_fd(channel):
    return IbvCompChannel.from_address(pointer(channel)).fd


def address_of(memory):
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def reg_mr(pd, address, length, iova, access):
    mr = _verbs.ibv_reg_mr_iova2(pointer(pd), address, length, iova, access)
    if not mr:
        raise PyverbsRDMAError('Failed to register', ctypes.get_errno())
    return mr.contents


def reg_dmabuf_mr(pd, offset, length, iova, fd, access):
    mr = _verbs.ibv_reg_dmabuf_mr(pointer(pd), offset, length, iova, fd, access)
    if not mr:
        raise PyverbsRDMAError('Failed to register', ctypes.get_errno())
    return mr.contents


def rereg_mr(mr, flags, pd=None, address=None, length=0, access=0):
    if _verbs.ibv_rereg_mr(ctypes.byref(mr), int(flags), c_void_p(pd and pointer(pd)),
                           c_void_p(address), c_size_t(length), access):
        raise PyverbsRDMAError('Failed to register again', ctypes.get_errno())


def dereg_mr(mr):
    error = _verbs.ibv_dereg_mr(ctypes.byref(mr))
    if error:
        raise PyverbsRDMAError('Failed to deregister', error)


def attach_mcast(qp, gid, lid=0xc001, attach=True):
    call = _verbs.ibv_attach_mcast if attach else _verbs.ibv_detach_mcast
    error = call(c_void_p(pointer(qp)), gid.packed, lid)
    if error:
        raise PyverbsRDMAError('Failed to attach or detach', error)
