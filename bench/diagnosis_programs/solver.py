"""solver.c in Python, without threads and without tiny messages, whose cost would be the interpreter's."""

import sys
import time
from array import array

import mpi4py

(pattern, layers, steps, work_us, sleeps, _, _, phase, extra_us, blocked_us) = map(int, sys.argv[1:11])
(stall_step, stall_us, turn_us, root, root_us, large_doubles, _) = map(int, sys.argv[11:])
sent, received = (array("d", [1.0]) * (large_doubles + 1) for _ in range(2))


def compute(us: int) -> float:
    """Computes for so many microseconds of processor time, since the interpreter's speed differs between processes."""
    x, end = 1.0, time.thread_time() + us / 1e6
    while time.thread_time() < end:
        for _ in range(1000):
            x = x * 0.5 + 1.25
    return x


def work(this_phase: int, step: int, is_my_turn: bool) -> None:
    if sleeps and work_us:
        time.sleep(work_us / 1e6)
    else:
        compute(work_us)
    if this_phase == phase:
        compute(extra_us + (stall_us if step == stall_step else 0) + (turn_us if is_my_turn else 0))
        if blocked_us:
            time.sleep(blocked_us / 1e6)


def main() -> None:
    # Importing MPI starts it, and so comes after the buffers are filled.
    mpi4py.rc.thread_level = "funneled"
    from solver_layers import exchange, left, mine, rank, ranks, world

    for step in range(steps):
        if root >= 0:
            compute(root_us if rank == root else 0)
            world.Bcast(mine, root)  # line: root
        work(0, step, step % ranks == rank)
        if layers == 0:
            world.Allreduce(mine, left)  # line: phase 0
        else:
            exchange(layers, pattern)  # line: phase 0
        work(1, step, step % ranks == rank)
        if layers == 0:
            world.Allreduce(mine, left)  # line: phase 1
        else:
            exchange(layers, pattern)  # line: phase 1
        if large_doubles:
            world.Sendrecv(sent, (rank + 1) % ranks, 7, received, (rank - 1) % ranks)  # line: large


main()
