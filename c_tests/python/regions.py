"""Two visits to a region that holds another, of which the second is left by an exception."""

import contextlib

import fpmpi
from mpi4py import MPI


@fpmpi.region("solve")
def solve(fails: bool) -> int:
    with fpmpi.region("halo ∂"):
        MPI.COMM_WORLD.Bcast(bytearray(100))
    MPI.COMM_WORLD.Barrier()
    if fails:
        raise ArithmeticError
    return 42


answer = solve(fails=False)
with contextlib.suppress(ArithmeticError):
    solve(fails=True)
MPI.COMM_WORLD.Barrier()
if MPI.COMM_WORLD.rank == 0:
    print(solve.__name__, answer)
