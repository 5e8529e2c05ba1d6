"""The cost to real programs, in paired runs. Debian builds them for Open MPI."""

import re
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median, quantiles

from jobs import Bench, Failure, print_table

MELT = Path("/usr/share/lammps/examples/melt/in.melt")
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
STEPS = 2000
PAIRS_PER_RUN = 4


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


def slowdown(bench: Bench, name: str, command: Sequence[str]) -> list[str]:
    """Whole jobs, launcher included. The order within a pair alternates, so that drift cancels."""
    pairs = []
    for pair in range(bench.runs * PAIRS_PER_RUN):
        order = [None, bench.library] if pair % 2 else [bench.library, None]
        times = {library: seconds(bench, command, library) for library in order}
        pairs.append((times[None], times[bench.library] / times[None] - 1))
    low, middle, high = quantiles([change for _, change in pairs], n=4)
    return [name, f"{median(bare for bare, _ in pairs):.2f}", f"{middle:+.2%}", f"{low:+.2%} to {high:+.2%}", str(len(pairs))]


def applications(bench: Bench) -> None:
    if bench.mpi == "openmpi":
        rows = [slowdown(bench, f"LAMMPS melt, {STEPS} steps", lammps(bench, STEPS)), slowdown(bench, "hpcc", hpcc(bench))]
        print_table("openmpi: whole jobs on 2 ranks", ["", "bare s", "with fpmpi", "quartiles", "pairs"], rows)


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
    for steps in [250, 2500]:
        command = lammps(bench, steps)
        bare, ours = (median(peak_mib(bench, command, tool) for _ in range(bench.runs)) for tool in [None, bench.library])
        rows.append([f"{steps} steps", f"{bare:.1f}", f"{ours - bare:+.1f}"])
    print_table("openmpi: peak resident MiB of a LAMMPS rank", ["", "bare", "with fpmpi"], rows)
