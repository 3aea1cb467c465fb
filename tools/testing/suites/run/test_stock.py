# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Sound programs get no error: the stock suite again, with each program in a run of its own."""
from run.sound import Watched
from stock import test_perftest, test_pingpong, test_rdmacm


class Pingpongs(Watched, test_pingpong.OneDevice):
    pass


class Rdmacm(Watched, test_rdmacm.OneDevice):
    pass


class Perftest(Watched, test_perftest.OneDevice):
    pass
