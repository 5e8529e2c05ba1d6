"""`shared.py SCENARIO [healthy]`: a Python program's causes of lost time, each with a twin that lacks it."""

import sys

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
IS_HEALTHY = len(sys.argv) > 2


def pickle() -> None:
    field, total = np.ones(2_000_000), np.ones(2_000_000)
    for _ in range(12):
        for _ in range(3):
            np.sqrt(field, out=field)
        if IS_HEALTHY:
            WORLD.Allreduce(field, total)
        else:
            total = WORLD.allreduce(field)  # line: pickle


def multiply() -> None:
    """The test says how many threads OpenBLAS starts."""
    matrix = np.ones((700, 700))
    for _ in range(30):
        WORLD.allreduce(float((matrix @ matrix)[0, 0]))


{"pickle": pickle, "multiply": multiply}[sys.argv[1]]()
