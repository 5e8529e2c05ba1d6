"""The cost to real programs, in paired runs. Debian builds them for Open MPI."""

import re
import time
from collections.abc import Sequence
from math import sqrt
from pathlib import Path
from statistics import median

from jobs import Bench, Failure, print_table

MELT = Path("/usr/share/lammps/examples/melt/in.melt")
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
STEPS = 2000
PAIRS_PER_RUN = 4
THREADS = 33


def lammps(bench: Bench, steps: int) -> list[str]:
    script = bench.directory / f"in.melt.{steps}"
    script.write_text(re.sub(r"(?m)^run\s+\d+", f"run {steps}", MELT.read_text()))
    return ["lmp", "-in", str(script), "-log", "none"]


def hpcc(bench: Bench) -> list[str]:
    (bench.directory / "hpccinf.txt").write_text(re.sub(r"(?m)^2(\s+Ps)", r"1\1", HPCC_INPUT.read_text()))
    return ["hpcc"]


def seconds(bench: Bench, command: Sequence[str], library: Path | None) -> float:
    start = time.perf_counter()
    bench.launch(command, library)
    return time.perf_counter() - start


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """The 95% confidence interval of the median, from the values' order alone."""
    outside = max(0, int(len(values) / 2 - 0.98 * sqrt(len(values))) - 1)
    ordered = sorted(values)
    return ordered[outside], ordered[-1 - outside]


def slowdowns(bench: Bench, name: str, command: Sequence[str]) -> None:
    """Whole jobs, launcher included. The order within a pair alternates, so that drift cancels."""
    rows = []
    pairs = bench.runs * PAIRS_PER_RUN
    for tool, library in bench.tools.items():
        times: dict[Path | None, list[float]] = {None: [], library: []}
        stated = []
        for pair in range(pairs):
            for preload in [None, library] if pair % 2 else [library, None]:
                times[preload].append(seconds(bench, command, preload))
            if library == bench.library:
                stated.append(bench.stated_cost_s() / times[None][-1])
        changes = [profiled / bare - 1 for bare, profiled in zip(times[None], times[library])]
        low, high = median_interval(changes)
        rows.append([tool, f"{median(times[None]):.2f}", f"{median(changes):+.1%}", f"{low:+.1%} to {high:+.1%}"])
        rows[-1].append(f"{median(stated):.1%}" if stated else "")
    print_table(f"{bench.mpi}: {name} on 2 ranks, {pairs} pairs of jobs", ["", "bare s", "slower by", "95% interval", "stated"], rows)


def melt(bench: Bench) -> None:
    if bench.mpi == "openmpi":
        slowdowns(bench, f"{STEPS} steps of LAMMPS melt", lammps(bench, STEPS))


def challenge(bench: Bench) -> None:
    if bench.mpi == "openmpi":
        slowdowns(bench, "hpcc", hpcc(bench))


def peak_mib(bench: Bench, command: Sequence[str], library: Path | None) -> float:
    """The peak resident memory of the larger rank."""
    output = bench.launch(command, library, prefix=[bench.build("peak.c", "-Wl,--as-needed")])
    peaks = re.findall(r"peak_kb (\d+)", output)
    if not peaks:
        raise Failure(f"no peak memory in the output of {command[0]}")
    return max(map(int, peaks)) / 1024


def memory(bench: Bench) -> None:
    if bench.mpi != "openmpi":
        return
    rows = []
    commands = {f"LAMMPS, {steps} steps": lammps(bench, steps) for steps in [250, 2500]}
    for name, command in {**commands, "1,000 busy communicators": [bench.build("communicators.c")]}.items():
        libraries = [None, *bench.tools.values()]
        bare, *profiled = (median(peak_mib(bench, command, library) for _ in range(bench.runs)) for library in libraries)
        rows.append([name, f"{bare:.1f}", *(f"{mib - bare:+.1f}" for mib in profiled)])
    print_table("openmpi: peak resident MiB of a rank", ["", "bare", *bench.tools], rows)

    program = bench.build("threads.c", "-pthread")

    def added_kib(threads: int) -> float:
        runs = ([int(bench.launch([program, str(threads)], of, ranks=1)) for of in [bench.library, None]] for _ in range(bench.runs))
        return median(profiled - bare for profiled, bare in runs)

    one, many = added_kib(1), added_kib(THREADS)
    rows = [["a rank", f"{one:.0f}"], ["each further thread in MPI", f"{(many - one) / (THREADS - 1):.0f}"]]
    print_table("openmpi: private KiB that fpmpi adds", ["", "KiB"], rows)
