# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""An MPI job that checks all that it receives. Rank 0 prints the number of ranks."""
import random

from mpi4py import MPI

SIZES = (1, 3000, 70000, 1 << 20)

world = MPI.COMM_WORLD


def message(source, destination, size):
    return random.Random(f'{source} {destination} {size}').randbytes(size)


for size in SIZES:
    received = bytearray(size * world.size)
    world.Alltoall(b''.join(message(world.rank, to, size) for to in range(world.size)), received)
    if received != b''.join(message(source, world.rank, size) for source in range(world.size)):
        world.Abort(1)

ranks = world.allreduce(1)
if world.rank == 0:
    print(ranks, 'ranks agree')
