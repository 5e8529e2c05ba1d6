"""Builds and launches the benchmark programs, and prints tables."""

import json
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SOURCES = Path(__file__).resolve().parent
TIMEOUT_S = 600
LAUNCH_OPTIONS = {
    "openmpi": ["--allow-run-as-root", "--bind-to", "core"],
    "mpich": ["-launcher", "fork", "-hosts", "127.0.0.1", "-bind-to", "core", "-genv", "UCX_TLS", "self,sm"],
}


class Failure(Exception):
    """A program could not be built or run."""


@dataclass(frozen=True)
class Bench:
    """What every part of the benchmark needs for one MPI."""

    mpi: str
    directory: Path
    library: Path
    peers: Mapping[str, Path]
    runs: int

    @property
    def tools(self) -> dict[str, Path]:
        """Every profiler to measure, by name."""
        return {"fpmpi": self.library, **self.peers}

    def call(self, command: Sequence[str]) -> str:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("FPMPI_")}
        try:
            done = subprocess.run(
                command, cwd=self.directory, env=environment, capture_output=True, text=True, timeout=TIMEOUT_S
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Failure(str(error)) from error
        if done.returncode != 0 or "cannot be preloaded" in done.stderr:
            raise Failure(f"{' '.join(command)} failed:\n{done.stderr}")
        return done.stdout

    def build(self, source: str, *flags: str) -> str:
        program = str(self.directory / source.replace(".", "_"))
        is_c = source.endswith(".c")
        compiler = [f"mpicc.{self.mpi}", "-Wall", "-Wextra", "-Werror"] if is_c else [f"mpif90.{self.mpi}"]
        self.call([*compiler, "-O2", *flags, str(SOURCES / source), "-o", program])
        return program

    def launch(
        self, command: Sequence[str], preload: Path | None, *settings: str, ranks: int = 2, prefix: Sequence[str] = ()
    ) -> str:
        variables = [f"LD_PRELOAD={preload or ''}", "FPMPI_FILENAME=profile.txt", *settings]
        launcher = [f"mpirun.{self.mpi}", *LAUNCH_OPTIONS[self.mpi], "-n", str(ranks)]
        return self.call([*launcher, *prefix, "env", *variables, *command])

    def profile(self) -> Any:
        """That of the latest job under fpmpi."""
        return json.loads((self.directory / "profile.json").read_text())

    def stated_cost_s(self) -> float:
        """What that profile says that it cost rank 0."""
        return float(self.profile()["ranks"][0]["profiler_s"])


def print_table(title: str, heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints a Markdown table whose columns line up."""
    lines = [heading, *rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(heading))]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        cells = [line[0].ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(line[1:], widths[1:]))]
        print("| " + " | ".join(cells) + " |", flush=True)
