# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# What suites/apps needs of a library that comes with no program.

O ?= .

$(O)/gloo_allreduce: gloo_allreduce.cc Makefile
	$(CXX) -std=c++17 -O1 -Wall -Wextra -Werror -o $@ $< -lgloo -pthread
