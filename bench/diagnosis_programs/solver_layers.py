"""The solver's communication, behind layers of wrappers."""

from array import array

from mpi4py import MPI

HALO, PIPELINE, REDUCTION, FARM, TWO_ROLES = range(5)
world = MPI.COMM_WORLD
rank, ranks = world.rank, world.size
role = world.Split(int(rank >= ranks // 2), rank)
mine, left, right = (array("d", [1.0]) for _ in range(3))


def exchange(layers: int, pattern: int) -> None:
    """Exchanges one value in the pattern, from `layers` calls further down."""
    partner = (rank + ranks // 2) % ranks
    if layers > 1:
        exchange(layers - 1, pattern)
    elif pattern == HALO:
        requests = []
        if rank > 0:
            requests += [world.Irecv(left, rank - 1), world.Isend(mine, rank - 1)]
        if rank < ranks - 1:
            requests += [world.Irecv(right, rank + 1), world.Isend(mine, rank + 1)]
        MPI.Request.Waitall(requests)
    elif pattern == PIPELINE:
        if rank < ranks - 1:
            world.Send(mine, rank + 1)
        if rank > 0:
            world.Recv(left, rank - 1)
    elif pattern == FARM and rank > 0:
        world.Send(mine, 0)
        world.Recv(left, 0)
    elif pattern == FARM:
        for _ in range(1, ranks):
            world.Recv(left, MPI.ANY_SOURCE)
        for worker in range(1, ranks):
            world.Send(mine, worker)
    elif pattern == TWO_ROLES and rank < ranks // 2:
        role.Allreduce(mine, left)
        world.Send(mine, partner)
        world.Recv(left, partner)
    elif pattern == TWO_ROLES:
        role.Barrier()
        world.Sendrecv(mine, partner, 0, left, partner)
    else:
        world.Allreduce(mine, left)
