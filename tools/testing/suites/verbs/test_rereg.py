# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Registering a region again."""
import errno

import pyverbs.enums as e

from lib import native
from lib.case import LinkCase
from lib.env import not_on_rxe
from lib.memory import ALL_ACCESS, LOCAL_WRITE, ON_DEMAND, PAGE, REMOTE_READ
from lib.paging import OnDemand
from lib.work import Write

TRANSLATION, PD, ACCESS = (e.IBV_REREG_MR_CHANGE_TRANSLATION, e.IBV_REREG_MR_CHANGE_PD,
                           e.IBV_REREG_MR_CHANGE_ACCESS)


@not_on_rxe('cannot change a translation')
class Rereg(LinkCase):
    def assert_write(self, remote, status, **options):
        a, _ = self.pair(far=options)
        before, write = remote.data, a.post(Write(a.filled(remote.length), remote))
        self.assert_status(write, status)
        self.assert_data(remote.data, before if status else write.spans[0].data)

    def anew(self, region, access):
        """Registers the same memory again, and returns it under the new key."""
        native.rereg_mr(region.mr, TRANSLATION | ACCESS, address=region.addr,
                        length=region.length, access=access)
        return region.but(rkey=region.mr.rkey)

    def test_rights_can_be_taken_and_given(self):
        region = self.far.blank(100)
        native.rereg_mr(region.mr, ACCESS, access=LOCAL_WRITE)
        self.assert_write(region, e.IBV_WC_REM_ACCESS_ERR)
        native.rereg_mr(region.mr, ACCESS, access=ALL_ACCESS)
        self.assert_write(region, e.IBV_WC_SUCCESS)

    def test_region_that_was_read_only_must_name_its_memory_again(self):
        untouched = self.far.blank(2 * PAGE, kind=OnDemand)
        untouched.discard()
        region = self.far.blank(2 * PAGE, access=REMOTE_READ, mapping=untouched.mapping,
                                offset=PAGE)
        with self.assert_errno(errno.EACCES):
            native.rereg_mr(region.mr, ACCESS, access=ALL_ACCESS)
        self.assert_write(self.anew(region, ALL_ACCESS), e.IBV_WC_SUCCESS)

    def test_key_outlasts_only_a_change_of_plain_rights(self):
        region = self.far.blank(100)
        native.rereg_mr(region.mr, ACCESS, access=ALL_ACCESS | e.IBV_ACCESS_MW_BIND)
        self.assert_write(region, e.IBV_WC_REM_ACCESS_ERR)
        self.assert_write(region.but(rkey=region.mr.rkey), e.IBV_WC_SUCCESS)

        region = self.far.blank(100)
        renewed = self.anew(region, ALL_ACCESS)
        self.assert_write(region, e.IBV_WC_REM_ACCESS_ERR)
        self.assert_write(renewed, e.IBV_WC_SUCCESS)

    def test_new_domain(self):
        region, pd = self.far.blank(100), self.far.new_pd()
        native.rereg_mr(region.mr, PD, pd)
        self.assert_write(region, e.IBV_WC_REM_ACCESS_ERR)
        self.assert_write(region, e.IBV_WC_SUCCESS, pd=pd)

    def test_new_memory(self):
        region, other = self.far.blank(100), self.far.blank(3 * PAGE)
        native.rereg_mr(region.mr, TRANSLATION, address=other.addr, length=other.length)
        self.assert_write(other.but(rkey=region.mr.rkey), e.IBV_WC_SUCCESS)
        self.assert_write(region.but(rkey=region.mr.rkey), e.IBV_WC_REM_ACCESS_ERR)

    def test_between_pinned_and_on_demand(self):
        region = self.far.blank(2 * PAGE, kind=OnDemand)
        for access in (ALL_ACCESS, ALL_ACCESS | ON_DEMAND):
            region.discard()
            with self.assert_errno(errno.EOPNOTSUPP):
                native.rereg_mr(region.mr, ACCESS, access=access)
            renewed = self.anew(region, access)
            self.assert_write(renewed, e.IBV_WC_SUCCESS)
        region.discard()
        self.assert_write(renewed, e.IBV_WC_SUCCESS)

    def test_failure_changes_nothing(self):
        region = self.far.blank(100)
        with self.assert_errno(errno.EFAULT):
            native.rereg_mr(region.mr, TRANSLATION | ACCESS, address=PAGE, length=PAGE,
                            access=LOCAL_WRITE)
        self.assert_write(region, e.IBV_WC_SUCCESS)
