# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Random and hostile runs. They are short, unless `make soak` gives them time."""
