"""The cost of single calls, and of starting and ending."""

from collections import defaultdict
from pathlib import Path
from statistics import median

from jobs import Bench, print_table

CASES = ["iprobe", "testany", "send_recv", "allreduce", "pingpong"]
STARTS_PER_RUN = 5

Samples = defaultdict[str, list[float]]


def collect(output: str, bare: Samples, added: Samples) -> None:
    """Adds the lines `name bare added` of a program's output; a peer may print others."""
    for fields in map(str.split, output.splitlines()):
        if len(fields) == 3 and (fields[0] in [*CASES, "clock_pair"] or fields[0].isdigit()):
            bare[fields[0]].append(float(fields[1]))
            added[fields[0]].append(float(fields[2]))


def calls(bench: Bench) -> None:
    c, fortran = bench.build("overhead.c"), bench.build("overhead.f90")
    minimal = Path(bench.build("minimal.c", "-shared", "-fPIC"))
    ours = bench.library
    tools: list[tuple[str, list[str], Path, list[str]]] = [
        ("a wrapper that only counts and times", [c], minimal, []),
        ("fpmpi", [c], ours, []),
        ("fpmpi, from Fortran", [fortran], ours, []),
        ("fpmpi, MPI_THREAD_MULTIPLE", [c, "multiple"], ours, []),
        ("fpmpi, no sync time", [c], ours, ["FPMPI_PROF_COLLSYNC=no"]),
        ("fpmpi, recording off", [c], ours, ["FPMPI_PROF=no"]),
        ("fpmpi, routines excluded", [c], ours, ["FPMPI_EXCLUDE=Iprobe,Testany,Irecv,Send,Wait,Allreduce,Recv"]),
        *((name, [c], library, []) for name, library in bench.peers.items()),
    ]
    bare: defaultdict[str, Samples] = defaultdict(lambda: defaultdict(list))
    added: defaultdict[str, Samples] = defaultdict(lambda: defaultdict(list))
    for _ in range(bench.runs):
        for name, command, library, settings in tools:
            collect(bench.launch(command, library, *settings), bare[name], added[name])
    pair = median(sample for samples in added.values() for sample in samples["clock_pair"])
    costs = {name: [median(samples[case]) for case in CASES] for name, samples in added.items()}
    # Neighbours on a shared host only ever add time, so this is near the cost on a machine of one's own.
    costs["fpmpi, lower quartile of the runs"] = [sorted(added["fpmpi"][case])[bench.runs // 4] for case in CASES]
    rows = [["the bare call", *(f"{median(bare['fpmpi'][case]):.0f}" for case in CASES)]]
    rows += [[name, *(f"{max(ns, 0):.0f} ({max(ns, 0) / pair:.2f})" for ns in row)] for name, row in costs.items()]
    print_table(f"{bench.mpi}: ns added to a call, and that over clock_pair ({pair:.1f} ns)", ["", *CASES], rows)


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
