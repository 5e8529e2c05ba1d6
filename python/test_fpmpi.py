"""The installed module, in a directory where c_tests/python/regions.py has been profiled on two ranks."""

import gzip
import importlib.util
import json
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path

import fpmpi


class Tables(unittest.TestCase):
    def test_routines_and_regions_are_flat_rows(self) -> None:
        profile = fpmpi.load()
        self.assertEqual((profile.complete, profile.job["ranks"]), (True, 2))
        routines = [(row["routine"], row["calls"], row["max_calls"], row["bytes_sent"]) for row in profile.routines]
        self.assertEqual(routines, [("MPI_Barrier", 6, 3, 0), ("MPI_Bcast", 4, 2, 200)])
        regions = [(row["region"], row["inside"], row["visits"]) for row in profile.regions]
        self.assertEqual(regions, [("solve", "", 4), ("halo ∂", "solve", 4)])
        inside = [(row["region"], row["routine"], row["calls"]) for row in profile.region_routines]
        self.assertEqual(inside, [("solve", "MPI_Barrier", 4), ("solve", "MPI_Bcast", 4), ("halo ∂", "MPI_Bcast", 4)])
        self.assertEqual([row["rank"] for row in profile.ranks], [0, 1])
        self.assertEqual(sum(row["calls"] for row in profile.sites), 10)

    @unittest.skipUnless(importlib.util.find_spec("pandas"), "only the test that installs from PyPI has pandas")
    def test_tables_go_into_pandas(self) -> None:
        pandas, profile = importlib.import_module("pandas"), fpmpi.load()
        routines = pandas.DataFrame(profile.routines).set_index("routine")
        self.assertEqual((routines.calls.dtype.kind, routines.calls["MPI_Barrier"]), ("i", 6))
        self.assertAlmostEqual(routines.time_s.sum(), pandas.DataFrame(profile.ranks).mpi_s.sum())


class Files(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory, self.text = Path(directory.name), Path("fpmpi_profile.json").read_text(encoding="utf-8")

    def load(self, name: str, contents: bytes) -> fpmpi.Profile:
        (self.directory / name).write_bytes(contents)
        return fpmpi.load(self.directory / name)

    def test_a_profile_is_found_under_each_name_and_in_each_encoding(self) -> None:
        others = [fpmpi.load("."), fpmpi.load("fpmpi_profile.txt"), self.load("a.gz", gzip.compress(self.text.encode()))]
        others += [self.load("a.json", self.text.encode(encoding)) for encoding in ("utf-8-sig", "utf-16")]
        for other in others:
            self.assertEqual(other.data, json.loads(self.text))

    def test_what_is_no_profile_is_refused_with_the_cause(self) -> None:
        cases = [
            ("cut.json", self.text.encode()[:100], "cut.json is damaged"),
            ("cut.json.gz", gzip.compress(self.text.encode())[:-9], "cut.json.gz is damaged"),
            ("list.json", b"[]", "no `format` field"),
            ("new.json", b'{"format": 2}', "has format 2"),
            ("bare.json", b'{"format": 1}', "`complete` field is missing"),
        ]
        for name, contents, cause in cases:
            with self.assertRaisesRegex(ValueError, cause):
                self.load(name, contents)


class Regions(unittest.TestCase):
    def test_a_region_that_could_hold_nothing_is_refused(self) -> None:
        def steps() -> Iterator[int]:
            yield 1

        with self.assertRaisesRegex(TypeError, "generator"):
            fpmpi.region("steps")(steps)
        with self.assertRaisesRegex(TypeError, "needs a name"):
            fpmpi.region(steps)  # type: ignore[arg-type]


if __name__ == "__main__":
    unittest.main()
