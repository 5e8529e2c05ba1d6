"""How close the shares of sampled call paths are to the truth, and what finding them costs."""

import json
from collections.abc import Iterator
from typing import Any

from jobs import Bench, print_table

SECONDS = 10
# Of the program's loop. A window of sampling is 100 us or more, and 400 us at first.
PERIODS_US = [6, 100, 200, 400, 800, 1600, 10_000]


def callers(code: dict[str, Any], node: int | None) -> Iterator[str]:
    while node is not None:
        yield code["frames"][code["nodes"][node]["frame"]]["function"]
        node = code["nodes"][node]["caller"]


def worst_error(code: dict[str, Any], figure: str, truth_s: dict[str, float]) -> float:
    """The greatest difference between a caller's share of a figure and its true share."""
    found_s = {
        name: sum(path[figure]["sum"] for path in code["paths"] if name in callers(code, path["node"]))
        for name in truth_s
    }
    whole_s = sum(path[figure]["sum"] for path in code["paths"])
    return max(abs(float(found_s[name] / whole_s) - truth_s[name] / sum(truth_s.values())) for name in truth_s)


def shares(bench: Bench) -> None:
    program = bench.build("shares.c", "-rdynamic")
    rows = []
    for period_us in PERIODS_US:
        time_errors, work_errors, costs = [], [], []
        for _ in range(bench.runs):
            output = bench.launch([program, str(period_us), str(SECONDS)], bench.library, ranks=1)
            truth = [line.split() for line in output.splitlines()]
            profile = json.loads((bench.directory / "profile.json").read_text())
            time_errors.append(worst_error(profile["code"], "time_s", {row[0]: float(row[1]) for row in truth}))
            work_errors.append(worst_error(profile["code"], "work_s", {row[0]: float(row[2]) for row in truth}))
            costs.append(profile["analysis"]["profiler_share"])
        errors = [f"{100 * max(errors):.1f}" for errors in (time_errors, work_errors)]
        rows.append([f"{period_us:,} us", *errors, f"{max(costs):.2%}"])
    title = f"{bench.mpi}: the worst error of a path's share, in points, over runs of {SECONDS} s"
    print_table(title, ["loop", "in MPI", "work before", "fpmpi's whole cost, by its own account"], rows)
