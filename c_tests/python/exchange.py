"""Two ranks exchange buffers and pickled objects. Rank 0 prints mpi4py's major version and the pickle's length."""

from array import array

import mpi4py
from mpi4py import MPI

world = MPI.COMM_WORLD
rank = world.Get_rank()
other = 1 - rank
PARCEL = {"name": "parcel", "values": list(range(300))}


def buffers() -> None:
    """Send 10 times 100 doubles one way and 7 ints both ways, and take part in three collectives."""
    for message in range(10):
        values = array("d", [message * other] * 100)
        if rank == 0:
            world.Send(values, dest=1)
        else:
            world.Recv(values, source=MPI.ANY_SOURCE)
            assert values[99] == message

    outgoing, incoming = array("i", [rank] * 7), array("i", [-1] * 20)
    MPI.Request.Waitall([world.Irecv(incoming, source=other), world.Isend(outgoing, dest=other)])
    assert incoming[6:8].tolist() == [other, -1]

    world.Allreduce(MPI.IN_PLACE, outgoing)
    assert outgoing[6] == 1
    world.Bcast(incoming, root=1)
    assert incoming[0] == 0
    world.Allgatherv([outgoing, 2 + rank], [incoming, [2, 3]])
    assert incoming[:6].tolist() == [1, 1, 1, 1, 1, 0]


def objects() -> None:
    """Send 5 objects, which mpi4py receives with matched probes."""
    for _ in range(5):
        if rank == 1:
            world.ssend(PARCEL, dest=0)
        else:
            assert world.recv() == PARCEL


buffers()
objects()
if rank == 0:
    print(mpi4py.__version__.split(".")[0], len(MPI.pickle.dumps(PARCEL)))
