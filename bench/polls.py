"""What polls cost, how true their times are, and how true the report's figure for its own cost is."""

import json
from dataclasses import dataclass
from statistics import median

from jobs import Bench, print_table

# A name, the requests of a poll, the steps of work between two, and settings.
LOOPS: list[tuple[str, int, int, list[str]]] = [
    ("nothing but polls", 1, 0, []),
    ("work between polls", 1, 150, []),
    ("500 requests", 500, 0, []),
]


@dataclass(frozen=True)
class Run:
    times_bare: float
    share_waiting: float
    poll_ns: float
    own_cost_over_measured: float


def run(bench: Bench, command: list[str], *settings: str) -> Run:
    bare_ns, profiled_ns, added_s, loop_s = map(float, bench.launch(command, bench.library, *settings, ranks=1).split())
    profile = json.loads((bench.directory / "profile.json").read_text())
    polls = profile["routines"]["MPI_Testany"]
    poll_ns = polls["time_s"]["sum"] / polls["calls"]["sum"] * 1e9
    return Run(profiled_ns / bare_ns, polls["wait_s"]["sum"] / loop_s, poll_ns, profile["ranks"][0]["profiler_s"] / added_s)


def polls(bench: Bench) -> None:
    program = bench.build("polls.c")
    rows = []
    for name, requests, steps, settings in LOOPS:
        command = [program, str(requests), str(steps)]
        pairs = [[run(bench, command, *settings, f"FPMPI_EXACT_POLLS={exact}") for exact in ["no", "yes"]] for _ in range(bench.runs)]
        rows.append(
            [
                name,
                f"{median(usual.times_bare for usual, _ in pairs):.2f}",
                "{:.0%}, {:.0%}".format(*(median(of.share_waiting for of in runs) for runs in zip(*pairs))),
                f"{median(usual.poll_ns / exact.poll_ns for usual, exact in pairs) - 1:+.1%}",
                f"{median(usual.own_cost_over_measured for usual, _ in pairs):.2f}",
            ]
        )
    heading = ["", "over the bare loop", "waiting; if exact", "a poll's time, against exact", "stated cost / measured"]
    print_table(f"{bench.mpi}: MPI_Testany in a loop", heading, rows)
