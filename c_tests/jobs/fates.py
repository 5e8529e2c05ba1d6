"""fates.py raise|kill: two ranks keep a communicator in each step, until rank 1 raises an exception or is killed."""

import os
import signal
import sys
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
kept = []
for _ in range(60):
    world.Dup().Free()
    kept.append(world.Dup())  # @communicator
    time.sleep(0.002)
# This makes mpi4py call MPI from inside MPI_Finalize too.
world.allreduce(1)  # @last
if world.rank == 1:
    if sys.argv[1] == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    raise KeyError("no such cell")
world.Barrier()
