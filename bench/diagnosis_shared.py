"""Verdicts and savings on causes that slow every rank alike. Each job is followed by its mended twin."""

import json
import random
from collections import Counter
from dataclasses import dataclass
from statistics import median

from diagnosis import LAUNCH_OPTIONS, Profile, Study, wall_s
from jobs import SOURCES, print_table

PROGRAMS = SOURCES.parent / "c_tests" / "findings"
# One seed in this many makes a job of this kind.
SEEDS_PER_JOB = 5


@dataclass(frozen=True)
class Cause:
    scenario: str
    ranks: int
    kind: str
    # What the finding's sentence must hold.
    words: str
    # The settings that plant the cause; without any, the program's argument `healthy` removes it.
    settings: tuple[str, ...] = ()
    only_mpi: str | None = None
    # The twin does the same work, so that the difference in time is the saving.
    is_comparable: bool = True


CAUSES = [
    Cause("dump", 2, "file_io", "write_dump"),
    Cause("print", 1, "file_io", "standard output"),
    Cause("uneven", 1, "idle_threads", "region of uneven"),
    Cause("serial", 1, "idle_threads", "prepare"),
    Cause("small_problem", 2, "too_little_work", "fewer ranks", is_comparable=False),
    # Debian's MPICH can hang in its own MPI_Finalize over TCP, and its mpi4py is built for Open MPI.
    Cause("halo", 2, "slow_transport", "TCP", ("OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=lo"), "openmpi"),
    Cause("pickle", 2, "pickling", "Allreduce", only_mpi="openmpi"),
    Cause("multiply", 2, "shared_cores", "OPENBLAS_NUM_THREADS", ("OPENBLAS_NUM_THREADS=2",), "openmpi"),
]


def program(study: Study, cause: Cause, mpi: str) -> list[str]:
    if cause.scenario in ("pickle", "multiply"):
        return ["/usr/bin/python3", "-B", str(PROGRAMS / "shared.py")]
    built = study.bench.directory / f"shared-{mpi}"
    if not built.exists():
        options = ["-g", "-O2", "-fopenmp", f"-I{PROGRAMS.parent}"]
        study.bench.call([f"mpicc.{mpi}", *options, str(PROGRAMS / "shared.c"), "-o", str(built), "-lm"])
    return [str(built)]


def profile(study: Study, cause: Cause, seed: int, is_mended: bool) -> Profile:
    chance, name = random.Random(seed), f"{seed}-shared{'-mended' * is_mended}"
    mpi = cause.only_mpi or chance.choice(study.mpis)
    settings = [f"LD_PRELOAD={study.bench.library}", f"FPMPI_FILENAME={name}.txt", "OPENBLAS_NUM_THREADS=1"]
    settings += [f"WORK_PERCENT={chance.randint(60, 140)}", f"OMP_WAIT_POLICY={chance.choice(['active', 'passive'])}"]
    settings += [] if is_mended else cause.settings
    if not (study.bench.directory / f"{name}.json").exists():
        command = [*program(study, cause, mpi), cause.scenario, *["healthy"] * is_mended]
        study.bench.call([f"mpirun.{mpi}", *LAUNCH_OPTIONS[mpi], "-n", str(cause.ranks), "env", *settings, *command])
    found: Profile = json.loads(study.bench.call([str(study.command), "report", f"{name}.json", "--format", "json"]))
    return found


def verdicts_and_savings(study: Study) -> None:
    causes = [cause for cause in CAUSES if cause.only_mpi in (None, *study.mpis)]
    counts = {cause: Counter[str]() for cause in causes}
    errors: dict[Cause, list[float]] = {cause: [] for cause in causes}
    for turn, seed in enumerate(study.seeds[::SEEDS_PER_JOB]):
        cause = causes[turn % len(causes)]
        before, after = (profile(study, cause, seed, is_mended) for is_mended in (False, True))
        findings = before["analysis"]["findings"]
        is_right = bool(findings) and findings[0]["kind"] == cause.kind and cause.words in findings[0]["summary"]
        # Without pickling, the messages are still large.
        blame = [it for it in after["analysis"]["findings"] if (cause.kind, it["kind"]) != ("pickling", "large_transfers")]
        counts[cause].update(jobs=1, right=is_right, blamed=bool(blame))
        if is_right and cause.is_comparable:
            errors[cause].append(findings[0]["seconds"] / (wall_s(before) - wall_s(after)) - 1)
        if blame or not is_right:
            print(f"seed {seed}, {cause.scenario}", *(it["summary"] for it in findings + blame), sep="\n    ", flush=True)
    print_table(
        "Causes that slow every rank alike",
        ["", "jobs", "right", "mended twin blamed", "saving within 25%", "median error"],
        (
            [
                f"{cause.kind} ({cause.scenario})",
                *(str(counts[cause][column]) for column in ("jobs", "right", "blamed")),
                str(sum(abs(error) <= 0.25 for error in errors[cause])) if errors[cause] else "",
                f"{median(errors[cause]):+.0%}" if errors[cause] else "",
            ]
            for cause in causes
        ),
    )
