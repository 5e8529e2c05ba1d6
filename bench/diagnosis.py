"""How often the first finding names the planted cause, and whether following the advice saves what the finding said."""

import json
import os
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median
from typing import Any

from diagnosis_jobs import Job, Truth, make
from jobs import SOURCES, Bench, Failure, print_table

PROGRAMS = SOURCES / "diagnosis_programs"
MAIN_FILES = {"C": "solver.c", "C++": "solver.c", "Fortran": "solver.f90", "Python": "solver.py"}
LAUNCH_OPTIONS = {
    "openmpi": ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "pml", "ob1"],
    "mpich": ["-launcher", "fork", "-hosts", "127.0.0.1", "-genv", "UCX_TLS", "self,sm"],
}
# Two cores cannot give these ranks or threads a core each.
IRREMOVABLE = {"too many ranks", "confined threads"}
ATTEMPTS, MAX_FOREIGN_S, PAUSE_S = 5, 0.06, 2

Profile = dict[str, Any]


@dataclass(frozen=True)
class Study:
    """The jobs to run, and where their programs and profiles are kept. A profile that is there is analysed again."""

    bench: Bench
    command: Path
    mpis: list[str]
    seeds: range

    def program(self, job: Job) -> list[str]:
        if job.language == "Python":
            return ["/usr/bin/python3", "-B", str(PROGRAMS / "solver.py")]
        compiler, *options = {
            "C": ["mpicc", "-Wall", "-Wextra", "-Werror", "-fopenmp"],
            "C++": ["mpicxx", "-DOMPI_SKIP_MPICXX", "-fopenmp", "-x", "c++"],
            "Fortran": ["mpif90", "-fno-inline", "-ffree-line-length-none", "-fallow-argument-mismatch", "-w"],
        }[job.language]
        program, main = self.bench.directory / f"solver-{compiler}-{job.mpi}", PROGRAMS / MAIN_FILES[job.language]
        if not program.exists():
            sources = [str(main.with_stem("layers")), str(main)]
            self.bench.call([f"{compiler}.{job.mpi}", "-g", "-O2", *options, *sources, "-o", str(program)])
        return [str(program)]

    def launch(self, job: Job, name: str, sampling: bool) -> None:
        cores = sorted(os.sched_getaffinity(0))[:2]
        if len(cores) < 2:
            raise Failure("the diagnosis benchmark needs two cores")
        settings = [f"LD_PRELOAD={self.bench.library}", f"FPMPI_FILENAME={name}.txt"]
        settings += [] if sampling else ["FPMPI_SAMPLING=no"]
        settings += [f"OMPI_MCA_mpi_yield_when_idle={int(len(job.ranks) > 2)}"]
        ranks: list[str] = []
        for orders, own in zip(job.orders, job.cores):
            bound = ["taskset", "-c", ",".join(str(cores[core]) for core in own)]
            ranks += [":", "-n", "1", *bound, "env", *settings, *self.program(job), *map(str, astuple(orders))]
        # A process that was not planted is a true cause too, so a job that met one is run again.
        for _ in range(ATTEMPTS):
            before_s = foreign_s(cores)
            with computing_on(None if job.intruder is None else cores[job.intruder]):
                self.bench.call([f"mpirun.{job.mpi}", *LAUNCH_OPTIONS[job.mpi], *ranks[1:]])
            if foreign_s(cores) - before_s < MAX_FOREIGN_S:
                break
            time.sleep(PAUSE_S)

    def profile(self, job: Job, variant: str) -> Profile:
        name = f"{job.seed}-{variant}"
        if not (self.bench.directory / f"{name}.json").exists():
            self.launch(job, name, sampling=variant != "unsampled")
        profile: Profile = json.loads(self.bench.call([str(self.command), "report", f"{name}.json", "--format", "json"]))
        return profile


def foreign_s(cores: Sequence[int]) -> float:
    """The time that these cores have been busy or taken away, less that of the benchmark's own processes."""
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    # The columns for user, nice and system time, and for what a hypervisor took.
    ticks = sum(int(row[column]) for row in rows if row[0] in [f"cpu{core}" for core in cores] for column in (1, 2, 3, 8))
    return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


@contextmanager
def computing_on(core: int | None) -> Iterator[None]:
    if core is None:
        yield
        return
    with subprocess.Popen(["taskset", "-c", str(core), "sh", "-c", "while :; do :; done"]) as process:
        try:
            yield
        finally:
            process.kill()


def names_code(finding: Profile, truth: Truth, job: Job, sampled: bool) -> bool:
    code = finding["code"] or {}
    if truth.function and sampled and job.language != "Python":
        return truth.function in (code.get("function") or "") and truth.function in finding["summary"]
    if truth.line is None:
        return True
    file = MAIN_FILES[job.language]
    source = enumerate((PROGRAMS / file).read_text().splitlines(), 1)
    lines = [number for number, text in source if f"line: {truth.line}" in text]
    is_there = (code.get("file") or "").endswith(file) and code["line"] in lines
    return is_there and f"{file}:{code['line']}" in finding["summary"]


def names_cause(finding: Profile, truth: Truth) -> bool:
    """Whether the kind and the ranks are right."""
    ranks = tuple(rank for part in finding["ranks"] for rank in range(part["first"], part["last"] + 1))
    is_whose = truth.ranks in (None, ranks) and finding["rank"] in (ranks if len(ranks) == 1 else (None, *ranks))
    return bool(finding["kind"] == truth.kind and is_whose and truth.words in finding["summary"])


def outcome(job: Job, findings: Sequence[Profile], sampled: bool) -> str:
    """`wrong` is any finding, first or not, that states a cause which was not planted, or names other code."""
    stated = [finding for finding in findings if finding["kind"] != "unexplained"]
    for finding in stated:
        truths = [truth for truth in job.truths if names_cause(finding, truth)]
        is_other_code = finding["code"] and not any(
            names_code(finding, truth, job, True) or names_code(finding, truth, job, False) for truth in truths
        )
        if not truths or is_other_code:
            return "wrong"
    if not job.truths:
        return "short" if findings else "right"
    # Two causes may save about as much, and then either comes first.
    chief = [finding for finding in findings if finding["seconds"] >= 0.8 * findings[0]["seconds"]]
    is_right = any(names_cause(one, job.truths[0]) and names_code(one, job.truths[0], job, sampled) for one in chief)
    return "right" if is_right else "short"


def describe(job: Job) -> str:
    causes = " and ".join(f"{truth.cause} {truth.ranks or ''}".strip() for truth in job.truths) or "healthy"
    return f"seed {job.seed}, {len(job.ranks)} ranks of {job.mpi}, {job.language}, {job.pattern}, {causes}"


def verdicts(study: Study, variant: str) -> None:
    counts: dict[str, Counter[str]] = {}
    for seed in study.seeds:
        job = make(seed, study.mpis)
        findings = study.profile(job, variant)["analysis"]["findings"]
        result = outcome(job, findings, variant == "sampled")
        cause = "two causes" if len(job.truths) > 1 else job.truths[0].cause if job.truths else "healthy"
        counts.setdefault(cause, Counter())[result] += 1
        if result != "right":
            print(f"{result}: {describe(job)}", *(finding["summary"] for finding in findings), sep="\n    ", flush=True)
    rows = [*sorted(counts.items()), ("all", sum(counts.values(), Counter[str]()))]
    print_table(
        f"The first finding, {variant}",
        ["", "jobs", "right", "fell short", "wrong cause"],
        ([cause, *map(str, [row.total(), row["right"], row["short"], row["wrong"]])] for cause, row in rows),
    )


def wall_s(profile: Profile) -> float:
    return float(max(rank["wall_s"] for rank in profile["ranks"]))


def savings(study: Study) -> None:
    errors: dict[str, list[float]] = {}
    for seed in study.seeds:
        job = make(seed, study.mpis)
        if not job.truths or job.truths[0].cause in IRREMOVABLE:
            continue
        before = study.profile(job, "sampled")
        said = [finding["seconds"] for finding in before["analysis"]["findings"] if names_cause(finding, job.truths[0])]
        if said:
            saved_s = wall_s(before) - wall_s(study.profile(make(seed, study.mpis, mended=True), "mended"))
            errors.setdefault(job.truths[0].cause, []).append(saved_s / said[0] - 1)
    rows = [*sorted(errors.items()), ("all", [error for row in errors.values() for error in row])]
    print_table(
        "The time saved by following the advice, against the finding's seconds",
        ["", "jobs", "within 20%", "median error", "worst"],
        (
            [cause, str(len(row)), str(sum(abs(error) <= 0.2 for error in row)), f"{median(row):+.0%}", f"{max(row, key=abs):+.0%}"]
            for cause, row in rows
            if row
        ),
    )


def diagnosis(study: Study) -> None:
    verdicts(study, "sampled")
    verdicts(study, "unsampled")
    savings(study)
