"""The cost of single calls, and of starting and ending."""

from collections import defaultdict
from pathlib import Path
from statistics import median

from jobs import Bench, print_table

CASES = ["iprobe", "testany", "send_recv", "allreduce", "pingpong"]
CHANGING_CASES = ["pcontrol", "new_type", "many_types", "other_peer"]
STARTS_PER_RUN = 5

Samples = defaultdict[str, list[float]]
# A name, a command, the library to preload, and settings.
Tool = tuple[str, list[str], Path, list[str]]


def collect(output: str, bare: Samples, added: Samples) -> None:
    """Adds the lines `name bare added` of a program's output; a peer may print others."""
    for fields in map(str.split, output.splitlines()):
        if len(fields) == 3 and (fields[0] in [*CASES, *CHANGING_CASES, "clock_pair"] or fields[0].isdigit()):
            bare[fields[0]].append(float(fields[1]))
            added[fields[0]].append(float(fields[2]))


def compare(bench: Bench, tools: list[Tool], cases: list[str]) -> None:
    """Runs the tools in turn. The ratio to the first peer is taken within each turn, so that drift cancels."""
    tools = [*tools, *((name, [bench.build("overhead.c")], library, []) for name, library in bench.peers.items())]
    bare: defaultdict[str, Samples] = defaultdict(lambda: defaultdict(list))
    added: defaultdict[str, Samples] = defaultdict(lambda: defaultdict(list))
    for turn in range(bench.runs):
        for name, command, library, settings in tools[:: -1 if turn % 2 else 1]:
            collect(bench.launch([*command, *cases], library, *settings), bare[name], added[name])
    reference = next(iter(bench.peers), None)

    def cost(name: str, case: str) -> str:
        base = added[reference][case] if reference else added[name]["clock_pair"]
        ratio = median(own / max(other, 0.1) for own, other in zip(added[name][case], base))
        return f"{max(median(added[name][case]), 0):.1f} ({max(ratio, 0):.2f})"

    rows = [["the bare call", *(f"{median(bare[tools[0][0]][case]):.0f}" for case in cases)]]
    rows += [[name, *(cost(name, case) for case in cases)] for name, *_ in tools]
    pair = median(sample for samples in added.values() for sample in samples["clock_pair"])
    title = f"{bench.mpi}: ns added to a call, and that over {reference or 'clock_pair'}; clock_pair is {pair:.1f} ns"
    print_table(title, ["", *cases], rows)


def calls(bench: Bench) -> None:
    command, minimal = [bench.build("overhead.c")], Path(bench.build("minimal.c", "-shared", "-fPIC"))
    compare(bench, [("fpmpi", command, bench.library, []), ("a wrapper that only counts and times", command, minimal, [])], CASES)


def changes(bench: Bench) -> None:
    """Calls whose level, datatype or peer differs from that of the call before."""
    compare(bench, [("fpmpi", [bench.build("overhead.c")], bench.library, [])], CHANGING_CASES)


def variants(bench: Bench) -> None:
    c, fortran, ours = bench.build("overhead.c"), bench.build("overhead.f90"), bench.library
    tools: list[Tool] = [
        ("fpmpi, from Fortran", [fortran], ours, []),
        ("fpmpi, MPI_THREAD_MULTIPLE", [c, "multiple"], ours, []),
        ("fpmpi, exact polls, no sync time", [c], ours, ["FPMPI_EXACT_POLLS=yes", "FPMPI_PROF_COLLSYNC=no"]),
        ("fpmpi, recording off", [c], ours, ["FPMPI_PROF=no"]),
    ]
    compare(bench, tools, CASES)


def stated(bench: Bench) -> None:
    """The report's figure for its own cost, less that of a job without the loop, over the loop's measured cost."""
    program = bench.build("overhead.c")
    ratios: Samples = defaultdict(list)
    for _ in range(bench.runs):
        bench.launch([program, "long"], bench.library)
        without_loop_s = bench.stated_cost_s()
        for case in CASES:
            added_ns = float(bench.launch([program, "long", case], bench.library).split()[-1])
            calls_per_rank = sum(row["calls"]["max"] for row in bench.profile()["routines"].values())
            ratios[case].append((bench.stated_cost_s() - without_loop_s) * 1e9 / (added_ns * calls_per_rank))
    print_table(f"{bench.mpi}: the stated cost over the measured one", CASES, [[f"{median(of):.2f}" for of in ratios.values()]])


def requests(bench: Bench) -> None:
    program = bench.build("waitall.c")
    bare: Samples = defaultdict(list)
    added: defaultdict[str, Samples] = defaultdict(lambda: defaultdict(list))
    for _ in range(bench.runs):
        for name, library in bench.tools.items():
            collect(bench.launch([program], library, ranks=1), bare, added[name])
    rows = [[name, *(f"{median(ns):.1f}" for ns in of.values())] for name, of in {"the bare call": bare, **added}.items()]
    print_table(f"{bench.mpi}: ns added for each request in MPI_Waitall", ["requests", *bare], rows)


def once(bench: Bench, source: str, title: str) -> None:
    """A cost that a job pays once, from a program that prints it last."""
    program = bench.build(source)
    tools = {"bare": None, **bench.tools}
    times: Samples = defaultdict(list)
    for _ in range(bench.runs * STARTS_PER_RUN):
        for name, library in tools.items():
            times[name].append(float(bench.launch([program], library).split()[-1]))
    rows = [[name, f"{median(of):.1f}", f"{median(of) - median(times['bare']):+.1f}"] for name, of in times.items()]
    print_table(f"{bench.mpi}: {title}", ["", "total", "added"], rows)


def startup(bench: Bench) -> None:
    once(bench, "startup.c", "ms in MPI_Init and MPI_Finalize on 2 ranks")
    once(bench, "sites.c", "µs for the first call from a site")
