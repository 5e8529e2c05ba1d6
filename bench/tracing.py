"""What a trace costs, how fast it is exported, and how the late-sender estimates compare with its exact waits."""

import json
import re
import shutil
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from applications import hpcc, lammps
from jobs import Bench, Failure, print_table

EXPORTED_EVENTS = 10_000_000
RECEIVING = ["MPI_Recv", "MPI_Sendrecv", "MPI_Wait", "MPI_Waitall", "MPI_Waitany", "MPI_Waitsome"]


def fpmpi(bench: Bench) -> str:
    """The command that was built beside the library."""
    command = bench.library.with_name("fpmpi")
    if not command.is_file():
        raise Failure(f"there is no command {command}")
    return str(command)


def remove_traces(bench: Bench) -> None:
    for directory in bench.directory.glob("fpmpi_trace.*"):
        shutil.rmtree(directory)


def cost(bench: Bench) -> None:
    program = bench.build("overhead.c")
    added: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(bench.runs):
        for setting in ["no", "yes"]:
            for line in bench.launch([program], bench.library, f"FPMPI_TRACE={setting}").splitlines()[1:]:
                case, _bare, ns = line.split()
                added[case][setting].append(float(ns))
            remove_traces(bench)
    medians = {case: (median(ns["no"]), median(ns["yes"])) for case, ns in added.items()}
    rows = [[case, f"{off:.1f}", f"{on:.1f}", f"{on - off:+.1f}"] for case, (off, on) in medians.items()]
    print_table(f"{bench.mpi}: ns added to a call", ["", "untraced", "traced", "the trace"], rows)


def export(bench: Bench) -> None:
    """Every event is one end of a message, so the output is as large as it gets."""
    bench.launch([bench.build("pingpong.c"), str(EXPORTED_EVENTS // 4)], bench.library, "FPMPI_TRACE=yes", "FPMPI_TRACE_SIZE=500M")
    peak, output = bench.build("peak.c", "-Wl,--as-needed"), bench.directory / "trace.json"
    start = time.perf_counter()
    printed = bench.call([peak, fpmpi(bench), "trace", "profile.txt", "-o", str(output)])
    seconds, peak_kb = time.perf_counter() - start, int(re.findall(r"peak_kb (\d+)", printed)[0])
    with output.open("rb") as lines:
        events = sum(line.startswith(b'{"ph":"X"') for line in lines)
    row = [f"{events:,}", f"{seconds:.1f}", f"{peak_kb / 1024:.0f}", f"{output.stat().st_size / 2**20:,.0f}"]
    print_table(f"{bench.mpi}: fpmpi trace", ["events", "s", "peak MiB", "file MiB"], [row])
    output.unlink()
    remove_traces(bench)


def exact_waits(trace: Path) -> dict[str, float]:
    """By routine, the seconds from the start of each call to that of the last send whose message it received."""
    calls: dict[int, list[tuple[float, float, str]]] = defaultdict(list)
    arrows: list[tuple[float, int, float]] = []
    sent_us = 0.0
    with trace.open() as lines:
        for line in lines:
            if "the ring was full" in line:
                raise Failure("the trace is not whole")
            event = json.loads(line.rstrip(",\n")) if line.startswith('{"ph"') else {"ph": ""}
            if event["ph"] == "X" and event["name"] in RECEIVING:
                calls[event["pid"]].append((event["ts"], event["dur"], event["name"]))
            elif event["ph"] == "s":
                sent_us = event["ts"]
            elif event["ph"] == "f":
                arrows.append((sent_us, event["pid"], event["ts"]))
    for rank_calls in calls.values():
        rank_calls.sort()
    waits_us: dict[tuple[int, float, str], float] = defaultdict(float)
    for sent_us, rank, arrived_us in arrows:
        index = bisect_right(calls[rank], arrived_us, key=lambda call: call[0]) - 1
        start_us, duration_us, name = calls[rank][index]
        # A message that a poll completed was waited for in no call.
        if index >= 0 and arrived_us <= start_us + duration_us:
            waits_us[rank, start_us, name] = max(waits_us[rank, start_us, name], sent_us - start_us)
    waits_s: dict[str, float] = defaultdict(float)
    for (_, _, name), wait_us in waits_us.items():
        waits_s[name] += wait_us / 1e6
    return waits_s


def compare(bench: Bench, name: str, command: Sequence[str]) -> list[list[str]]:
    bench.launch(command, bench.library, "FPMPI_TRACE=yes", "FPMPI_TRACE_SIZE=256M")
    bench.call([fpmpi(bench), "trace", "profile.txt"])
    remove_traces(bench)
    exact = exact_waits(bench.directory / "trace.json")
    profile = json.loads((bench.directory / "profile.json").read_text())
    wall_s = sum(rank["wall_s"] for rank in profile["ranks"])
    rows = []
    for routine in filter(profile["routines"].__contains__, RECEIVING):
        time_s, estimate_s = (profile["routines"][routine][key]["sum"] for key in ["time_s", "wait_s"])
        milliseconds = [f"{1e3 * seconds:.1f}" for seconds in [time_s, exact[routine], estimate_s]]
        rows.append([f"{name}: {routine}", *milliseconds, f"{(estimate_s - exact[routine]) / wall_s:+.2%}"])
    return rows


def late_senders(bench: Bench) -> None:
    if bench.mpi != "openmpi":
        return
    balanced = lammps(bench, 1000)
    # LAMMPS cuts the box along z. Rank 0 gets a third of it, and so waits for rank 1.
    uneven = bench.directory / "in.uneven"
    uneven.write_text(re.sub(r"(?m)^run", "balance 1.0 z 0.33\nrun", Path(balanced[2]).read_text()))
    programs = {"LAMMPS": balanced, "LAMMPS, uneven": [*balanced[:2], str(uneven), *balanced[3:]], "hpcc": hpcc(bench)}
    rows = [row for name, command in programs.items() for row in compare(bench, name, command)]
    heading = ["", "in calls", "late senders", "estimate", "error, of the run"]
    print_table("openmpi: ms of waiting on 2 ranks, from a trace and as estimated", heading, rows)
