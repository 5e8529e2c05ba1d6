"""Two ranks wait for each other behind a wrapper."""

from mpi4py import MPI


def fetch(source: int) -> object:
    return MPI.COMM_WORLD.recv(source=source, tag=0)  # @site


if MPI.COMM_WORLD.rank == 0:
    fetch(1)  # @rank-0
else:
    fetch(0)  # @rank-1
