"""fpmpi for Spack 1.0 and later. docs/installing.md tells how to use it."""

from spack.package import Executable, depends_on, license, version, working_dir  # type: ignore[import-not-found]
from spack_repo.builtin.build_systems.cargo import CargoPackage  # type: ignore[import-not-found]


class Fpmpi(CargoPackage):  # type: ignore[misc]
    """A fast MPI profiler: one library for every MPI."""

    license("MIT OR Apache-2.0")

    version("main", branch="main")

    # No MPI is among these: the library finds the program's own when it runs.
    depends_on("c", type="build")
    depends_on("rust@1.88:", type="build")
    depends_on("binutils", type="build")
    depends_on("gzip", type="build")

    sanity_check_is_file = ["bin/fpmpi", "lib/libfpmpi.so.1", "include/fpmpi.h"]

    @property
    def build_directory(self) -> str:
        return f"{self.stage.source_path}/tools/cli"

    @property
    def build_args(self) -> list[str]:
        return ["--locked"]

    def install(self, spec: object, prefix: str) -> None:
        """Cargo has built the command, which lays out the rest."""
        with working_dir(self.build_directory):
            Executable("./out/bin/fpmpi")("install", "--prefix", prefix)
