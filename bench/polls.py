"""What polls cost, and how true their times are."""

from dataclasses import dataclass
from statistics import median

from jobs import Bench, print_table

# A name, the requests of a poll, and the steps of work between two.
LOOPS: list[tuple[str, int, int]] = [
    ("nothing but polls", 1, 0),
    ("work between polls", 1, 150),
    ("500 requests", 500, 0),
]


@dataclass(frozen=True)
class Run:
    times_bare: float
    share_waiting: float
    # In rounds of the bare loop, so that a change in the host's speed cancels.
    poll_time: float


def run(bench: Bench, command: list[str], *settings: str) -> Run:
    bare_ns, profiled_ns, loop_s = map(float, bench.launch(command, bench.library, *settings, ranks=1).split())
    polls = bench.profile()["routines"]["MPI_Testany"]
    poll_ns = polls["time_s"]["sum"] / polls["calls"]["sum"] * 1e9
    return Run(profiled_ns / bare_ns, polls["wait_s"]["sum"] / loop_s, poll_ns / bare_ns)


def polls(bench: Bench) -> None:
    program = bench.build("polls.c")
    rows = []
    for name, requests, steps in LOOPS:
        command = [program, str(requests), str(steps)]
        pairs = [[run(bench, command, f"FPMPI_EXACT_POLLS={exact}") for exact in ["no", "yes"]] for _ in range(bench.runs)]
        rows.append(
            [
                name,
                f"{median(usual.times_bare for usual, _ in pairs):.2f}",
                "{:.0%}, {:.0%}".format(*(median(of.share_waiting for of in runs) for runs in zip(*pairs))),
                f"{median(usual.poll_time / exact.poll_time for usual, exact in pairs) - 1:+.1%}",
            ]
        )
    heading = ["", "over the bare loop", "waiting; if exact", "a poll's time, against exact"]
    print_table(f"{bench.mpi}: MPI_Testany in a loop", heading, rows)
