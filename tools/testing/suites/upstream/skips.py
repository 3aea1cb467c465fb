# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The vendor-neutral tests of rdma-core that may skip, and why. Any other skip fails."""
from lib.env import KERNEL

# Patterns of file.Class.test.
REASONS = {
    'rivet has no raw packet QPs': (
        'test_flow.*', 'test_rss_traffic.*', 'test_qp.QPTest.test_create_raw_qp_no_attr',
        'test_qp.QPTest.test_create_raw_qp_with_attr', 'test_qp.QPTest.test_query_raw_qp',
        'test_qp.QPTest.test_create_raw_qp_ex_*_attr'),
    'rivet has no tag matching': ('test_tag_matching.*',),
    'they take their dma-buf from a GPU; verbs/test_other_memory takes one from udmabuf': (
        'test_mr.DmaBuf*',),
}
if KERNEL < (6, 2):
    REASONS['Linux has had atomic writes since 6.2'] = ('test_qpex.*_atomic_write',)
