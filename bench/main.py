"""Measures what fpmpi costs, and how exact its waiting times are. Run it as tools/bench, on an idle machine."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import accuracy
import applications
import calls
import diagnosis
import diagnosis_shared
import paths
import polls
import tracing
from jobs import LAUNCH_OPTIONS, Bench, Failure

PARTS: dict[str, Callable[[Bench], None]] = {
    "calls": calls.calls,
    "changes": calls.changes,
    "variants": calls.variants,
    "stated": calls.stated,
    "polls": polls.polls,
    "paths": paths.shares,
    "requests": calls.requests,
    "startup": calls.startup,
    "waits": accuracy.waits,
    "trace": tracing.cost,
    "export": tracing.export,
    "late-senders": tracing.late_senders,
    "memory": applications.memory,
    "lammps": applications.melt,
    "hpcc": applications.challenge,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}, diagnosis, its part shared, or all; calls by default")
    parser.add_argument("--mpi", choices=list(LAUNCH_OPTIONS), action="append", help="only this MPI")
    parser.add_argument("--runs", type=int, default=3, help="the runs that each median is over (3)")
    parser.add_argument("--library", type=Path, required=True, help="the build of fpmpi to measure")
    parser.add_argument("--jobs", type=int, default=200, help="diagnosis: how many jobs to make (200)")
    parser.add_argument("--seed", type=int, default=0, help="diagnosis: the seed of the first job (0)")
    parser.add_argument("--keep", type=Path, help="diagnosis: keep the profiles in this directory, and reuse them")
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        metavar="NAME=LIBRARY",
        help="another profiler to preload; {mpi} in its path stands for openmpi or mpich",
    )
    arguments = parser.parse_args()
    for part in set(arguments.parts) - {*PARTS, "diagnosis", "shared", "all"}:
        parser.error(f"there is no part called {part!r}")
    if min(arguments.runs, arguments.jobs) < 1:
        parser.error("--runs and --jobs must be at least 1")
    for peer in arguments.peer:
        if "=" not in peer:
            parser.error(f"--peer {peer!r} is not NAME=LIBRARY")
    return arguments


def study_diagnosis(arguments: argparse.Namespace, parts: list[str]) -> None:
    """Its jobs are spread over the MPIs, and it needs the command that was built beside the library."""
    mpis, library = arguments.mpi or list(LAUNCH_OPTIONS), arguments.library.resolve()
    with tempfile.TemporaryDirectory(prefix="fpmpi-bench-") as temporary:
        directory = (arguments.keep or Path(temporary)).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        seeds = range(arguments.seed, arguments.seed + arguments.jobs)
        bench = Bench(mpis[0], directory, library, {}, arguments.runs)
        study = diagnosis.Study(bench, library.with_name("fpmpi"), mpis, seeds)
        if "diagnosis" in parts:
            diagnosis.diagnosis(study)
        diagnosis_shared.verdicts_and_savings(study)


def main() -> None:
    arguments = parse_arguments()
    parts = [*PARTS, "diagnosis"] if "all" in arguments.parts else arguments.parts or ["calls"]
    for mpi in arguments.mpi or LAUNCH_OPTIONS:
        named = (peer.split("=", 1) for peer in arguments.peer)
        peers = {name: Path(os.path.expanduser(path.replace("{mpi}", mpi))).resolve() for name, path in named}
        for library in [arguments.library, *peers.values()]:
            if not library.is_file():
                raise Failure(f"there is no library {library}")
        with tempfile.TemporaryDirectory(prefix="fpmpi-bench-") as directory:
            for part in filter(PARTS.__contains__, parts):
                PARTS[part](Bench(mpi, Path(directory), arguments.library.resolve(), peers, arguments.runs))
    if "diagnosis" in parts or "shared" in parts:
        study_diagnosis(arguments, parts)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"bench: {failure}")
