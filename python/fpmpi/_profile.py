"""A profile as flat tables."""

from __future__ import annotations

import gzip
import json
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Row = dict[str, Any]

_FORMAT = 1
_MAX_BYTES = 1 << 30
_SPREAD = {"sum", "min", "max", "min_rank", "max_rank"}


def _columns(row: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        name = prefix + key
        if isinstance(value, dict) and _SPREAD <= value.keys():
            yield name, value["sum"]
            for extreme in ("min", "max"):
                yield f"{extreme}_{name}", value[extreme]
                yield f"{extreme}_{name}_rank", value[f"{extreme}_rank"]
        elif isinstance(value, dict) and key != "collectives":
            yield from _columns(value, f"{name}_")
        else:
            yield name, value


@dataclass(frozen=True)
class Profile:
    """One job. Each table is a list of flat rows, as `pandas.DataFrame` takes them.

    A figure over the ranks, such as `time_s`, is their sum, beside `min_time_s`, `max_time_s`, `min_time_s_rank` and
    `max_time_s_rank`.
    """

    data: Row = field(repr=False)
    """All that the JSON holds."""

    def table(self, name: str) -> list[Row]:
        """Any list of objects at the top of the JSON; empty if this profile has none of that name."""
        return [dict(_columns(row)) for row in self.data.get(name) or []]

    @property
    def job(self) -> Row:
        """What was run, by whom and where."""
        return dict(_columns(self.data["job"]))

    @property
    def complete(self) -> bool:
        """Whether every rank reached MPI_Finalize and is in the profile."""
        return bool(self.data["complete"])

    @property
    def routines(self) -> list[Row]:
        """A row for each routine. `MPI_Irecv(posted)` repeats other calls, and is left out so that columns add up."""
        routines = self.data["routines"].items()
        return [{"routine": name, **dict(_columns(row))} for name, row in routines if not name.endswith(")")]

    @property
    def ranks(self) -> list[Row]:
        """A row for each rank."""
        return self.table("ranks")

    @property
    def sites(self) -> list[Row]:
        """A row for each call site, longest first."""
        return self.table("sites")

    @property
    def edges(self) -> list[Row]:
        """A row for each pair of a sender and a receiver."""
        return self.table("edges")

    @property
    def communicators(self) -> list[Row]:
        """A row for each communicator."""
        return self.table("communicators")

    @property
    def regions(self) -> list[Row]:
        """A row for each region or phase. Its figures include those of the regions inside it."""
        return [_region_row(region, {**region, "routines": None}) for region in self.data.get("regions", [])]

    @property
    def region_routines(self) -> list[Row]:
        """A row for each routine of each region."""
        return [
            _region_row(region, {"routine": name, **row})
            for region in self.data.get("regions", [])
            for name, row in region["routines"].items()
            if not name.endswith(")")
        ]

    @property
    def findings(self) -> list[Row]:
        """A row for each finding, most seconds at stake first."""
        return [dict(_columns(row)) for row in self.data.get("analysis", {}).get("findings", [])]


def _region_row(region: Row, figures: Row) -> Row:
    columns = {name: value for name, value in _columns(figures) if name not in ("name", "parents", "routines")}
    return {"region": region["name"], "inside": " > ".join(region["parents"]), **columns}


def _json_path(path: Path) -> Path:
    if path.is_dir():
        return path / "fpmpi_profile.json"
    return path.with_suffix(".json") if path.suffix.lower() == ".txt" else path


def load(path: str | os.PathLike[str] = "fpmpi_profile.json") -> Profile:
    """Reads a profile: its `.json` file, the `.txt` beside it, its directory, or a `.json.gz` from a centre's log.

    Raises `OSError` for a file that cannot be opened, and `ValueError` for one that is no profile or is over 1 GiB.
    """
    source = _json_path(Path(path).expanduser())
    too_large = f"{source} is larger than the limit of 1 GiB"
    if source.stat().st_size > _MAX_BYTES:
        raise ValueError(too_large)
    try:
        with gzip.open(source) if source.suffix == ".gz" else source.open("rb") as file:
            text = file.read(_MAX_BYTES + 1)
        data = json.loads(text) if len(text) <= _MAX_BYTES else None
    except (ValueError, EOFError, RecursionError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{source} is damaged, or is not an fpmpi profile: {error}") from error
    if len(text) > _MAX_BYTES:
        raise ValueError(too_large)
    if not isinstance(data, dict) or "format" not in data:
        raise ValueError(f"{source} is not an fpmpi profile: it has no `format` field")
    if data["format"] != _FORMAT:
        raise ValueError(f"{source} has format {data['format']!r}, and this fpmpi reads format {_FORMAT}")
    for name, kind in (("complete", bool), ("job", dict), ("routines", dict), ("ranks", list)):
        if not isinstance(data.get(name), kind):
            raise ValueError(f"{source} is not an fpmpi profile: its `{name}` field is missing or of the wrong type")
    return Profile(data)
