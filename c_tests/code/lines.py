"""Two reductions on different lines, behind a method, a generator and a call from C. Rank 1 is late for the second."""

from __future__ import annotations

import time
from collections.abc import Iterator

from mpi4py import MPI


class Solver:
    def __init__(self) -> None:
        MPI.COMM_WORLD.allreduce(1)  # @first


def énergie(step: int) -> int:
    if MPI.COMM_WORLD.rank == 1:
        time.sleep(0.02)
    total: int = MPI.COMM_WORLD.allreduce(step)  # @second
    return total


def steps() -> Iterator[int]:
    for _ in range(200):
        Solver()  # @constructs
    yield sum(map(énergie, range(5)))  # @maps


for result in steps():  # @loops
    assert result == 20
