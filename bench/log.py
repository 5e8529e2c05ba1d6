"""Times `fpmpi jobs` on a simulated log, and checks its totals against the manual's DuckDB query.

It needs `pip install duckdb`, and about 1 GiB in the temporary directory.
"""

import argparse
import csv
import importlib
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COLUMNS = ["jobs", "core_hours", "mpi_core_hours", "wait_core_hours"]

Totals = dict[str, list[float]]


def simulate(log: Path, jobs: int) -> float:
    example = ["cargo", "run", "--quiet", "--release", "--package", "fpmpi-profile", "--example", "simulated_log"]
    return float(subprocess.check_output([*example, log, str(jobs)], cwd=ROOT))


def by_command(command: Path, log: Path) -> Totals:
    start = time.monotonic()
    month = ["--since", "2026-03", "--until", "2026-03"]
    with subprocess.Popen([command, "jobs", log, "--format", "csv", *month], stdout=subprocess.PIPE, text=True) as child:
        rows = list(csv.DictReader(child.stdout or []))
        _, _, usage = os.wait4(child.pid, 0)
    wall_s, cpu_s = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    print(f"fpmpi jobs: {wall_s:.1f} s, {cpu_s:.1f} s of processor time, {usage.ru_maxrss / 1024:.0f} MiB")
    return {row["program"]: [float(row[column]) for column in COLUMNS] for row in rows}


def by_duckdb(log: Path) -> Totals:
    query = (ROOT / "docs/administrators.md").read_text().split("```sql")[1].split("```")[0]
    start = time.monotonic()
    rows = importlib.import_module("duckdb").sql(query.replace("/var/log/fpmpi", str(log))).fetchall()
    print(f"DuckDB: {time.monotonic() - start:.1f} s")
    return {program: figures for program, *figures in rows}


def agree(ours: Totals, theirs: Totals) -> bool:
    pairs = (pair for program in ours for pair in zip(ours[program], theirs[program]))
    return ours.keys() == theirs.keys() and all(math.isclose(*pair) for pair in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=ROOT / "target/release/fpmpi", help="the fpmpi to measure")
    parser.add_argument("--jobs", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="fpmpi-log-") as directory:
        core_hours = simulate(Path(directory), arguments.jobs)
        ours = by_command(arguments.command, Path(directory))
        jobs, summed = (sum(figures[column] for figures in ours.values()) for column in (0, 1))
        if jobs != arguments.jobs or not math.isclose(summed, core_hours):
            sys.exit(f"{jobs} jobs of {summed} core-hours, where {arguments.jobs} of {core_hours} were simulated")
        if not agree(ours, by_duckdb(Path(directory))):
            sys.exit("DuckDB's totals differ")
    print(f"Both give the {arguments.jobs:,} jobs and {core_hours:,.2f} core-hours that were simulated.")


if __name__ == "__main__":
    main()
