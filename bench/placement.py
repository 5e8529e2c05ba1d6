"""Holds `fpmpi place` against METIS, on made-up jobs. It needs gpmetis, from Debian's package metis.

python3 bench/placement.py target/release/fpmpi [PART OF A JOB'S NAME]
"""

import itertools
import json
import math
import random
import re
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from jobs import Failure, print_table

# The bytes between each two ranks, the lower first.
Traffic = dict[tuple[int, int], int]

MOST_OVER_METIS = 1.1
MOST_SECONDS = 10


def stencil(*extents: int) -> Traffic:
    strides = [math.prod(extents[axis + 1 :]) for axis in range(len(extents))]
    return {
        (rank, rank + stride): 100
        for rank in range(math.prod(extents))
        for stride, extent in zip(strides, extents)
        if rank // stride % extent < extent - 1
    }


def shuffled(traffic: Traffic) -> Traffic:
    ranks = list(range(max(high for _, high in traffic) + 1))
    random.Random(1).shuffle(ranks)
    return {(min(ranks[a], ranks[b]), max(ranks[a], ranks[b])): count for (a, b), count in traffic.items()}


def mesh(ranks: int, axes: int, partners: int) -> Traffic:
    """Ranks at random points, each tied to its nearest, and the more strongly the nearer they are."""
    choices = random.Random(2)
    side = (ranks / partners) ** (1 / axes)
    points = [[side * choices.random() for _ in range(axes)] for _ in range(ranks)]
    cells: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
    for rank, point in enumerate(points):
        cells[tuple(map(int, point))].append(rank)
    traffic = {}
    for cell, members in cells.items():
        around = itertools.product(*([at - 1, at, at + 1] for at in cell))
        near = [other for touching in around for other in cells.get(touching, [])]
        for rank in members:
            by_distance = sorted((math.dist(points[rank], points[other]), other) for other in near if other != rank)
            for distance, other in by_distance[:partners]:
                traffic[min(rank, other), max(rank, other)] = round(50 / (0.2 + distance))
    return traffic


# Each job's name, ranks, ranks a node and traffic.
JOBS: list[tuple[str, int, int, Callable[[], Traffic]]] = [
    ("16 x 16 x 16 stencil", 4096, 64, lambda: stencil(16, 16, 16)),
    ("16 x 16 x 16, shuffled", 4096, 64, lambda: shuffled(stencil(16, 16, 16))),
    ("64 x 64, shuffled", 4096, 48, lambda: shuffled(stencil(64, 64))),
    ("2-d mesh", 4096, 64, lambda: mesh(4096, 2, 6)),
    ("3-d mesh", 1000, 128, lambda: mesh(1000, 3, 12)),
    ("3-d mesh", 8192, 32, lambda: mesh(8192, 3, 12)),
    ("large 64 x 32 x 32 stencil", 65536, 128, lambda: stencil(64, 32, 32)),
    ("large 64 x 32 x 32, shuffled", 65536, 64, lambda: shuffled(stencil(64, 32, 32))),
    ("large 3-d mesh", 65536, 128, lambda: mesh(65536, 3, 6)),
    ("large 3-d mesh", 65536, 4, lambda: mesh(65536, 3, 6)),
]


def call(*command: str | Path) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=600).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise Failure(f"{error}\n{getattr(error, 'stderr', '')}") from error


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cut(traffic: Traffic, nodes: Sequence[int]) -> int:
    return sum(count for (a, b), count in traffic.items() if nodes[a] != nodes[b])


def by_fpmpi(fpmpi: Path, directory: Path, ranks: int, size: int, traffic: Traffic) -> tuple[list[int], float]:
    """The node of each rank, and the processor time that the whole command took."""
    times = {"wall_s": 1, "mpi_s": 0, "distance": 0, "caused_wait_s": 0, "in_call": None}
    profile = {
        "format": 1,
        "complete": True,
        "job": {"command": ["app"], "ranks": ranks, "mpi": "none"},
        "routines": {},
        "ranks": [{"rank": rank, "host": str(rank // size), **times} for rank in range(ranks)],
        "edges": [{"from": a, "to": b, "messages": 1, "bytes": count} for (a, b), count in traffic.items()],
        "sites": [],
    }
    (directory / "fpmpi_profile.json").write_text(json.dumps(profile))
    began = children_seconds()
    hosts = call(fpmpi, "place", directory, "--format", "slurm")
    return [int(host) for host in hosts.split()], children_seconds() - began


def by_metis(directory: Path, ranks: int, size: int, traffic: Traffic) -> int:
    """The lighter cut of its two methods, with their usual allowance of nodes that are up to 3% too full."""
    rows: list[list[str]] = [[] for _ in range(ranks)]
    for (a, b), count in traffic.items():
        rows[a].append(f"{b + 1} {count}")
        rows[b].append(f"{a + 1} {count}")
    graph, shares = directory / "graph", directory / "shares"
    graph.write_text(f"{ranks} {len(traffic)} 001\n" + "".join(" ".join(row) + "\n" for row in rows))
    parts = math.ceil(ranks / size)
    shares.write_text(f"0-{parts - 2} = {size / ranks}\n")
    outputs = (call("gpmetis", f"-ptype={way}", f"-tpwgts={shares}", graph, str(parts)) for way in ["kway", "rb"])
    return min(int(found) for output in outputs for found in re.findall(r"Edgecut: (\d+)", output))


def main(fpmpi: str, only: str = "") -> None:
    rows, missed = [], []
    for name, ranks, size, make in (job for job in JOBS if only in job[0]):
        traffic, in_order = make(), [rank // size for rank in range(ranks)]
        with tempfile.TemporaryDirectory(prefix="fpmpi-bench-") as directory:
            nodes, seconds = by_fpmpi(Path(fpmpi).resolve(), Path(directory), ranks, size, traffic)
            metis = by_metis(Path(directory), ranks, size, traffic)
        if sorted(nodes) != in_order:
            raise Failure(f"{name}: the nodes are not filled exactly")
        ours = cut(traffic, nodes)
        counts = (f"{count:,}" for count in [ranks, size, cut(traffic, in_order), ours, metis])
        rows.append([name, *counts, f"{ours / metis:.2f}", f"{seconds:.1f}"])
        if ours > MOST_OVER_METIS * metis or seconds > MOST_SECONDS:
            missed.append(name)
    heading = ["Job", "Ranks", "A node", "In order", "fpmpi", "METIS", "Ratio", "Seconds"]
    print_table("Bytes between nodes", heading, rows)
    if missed:
        raise Failure(f"over {MOST_OVER_METIS} times METIS's cut, or over {MOST_SECONDS} s: {', '.join(missed)}")


if __name__ == "__main__":
    try:
        if len(sys.argv) not in (2, 3):
            sys.exit(__doc__)
        main(*sys.argv[1:])
    except Failure as failure:
        sys.exit(f"bench: {failure}")
