"""Packs an installed tree and the Python module as a wheel. tools/package runs it."""

import argparse
import base64
import hashlib
import platform
import stat
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

METADATA = """\
Metadata-Version: 2.4
Name: fpmpi
Version: {version}
Summary: A fast MPI profiler: one library for every MPI
License-Expression: MIT OR Apache-2.0
License-File: LICENSE-APACHE
License-File: LICENSE-MIT
Classifier: Typing :: Typed
Requires-Python: >=3.9
Description-Content-Type: text/markdown

"""


def contents(tree: Path, version: str, tag: str) -> dict[str, bytes]:
    """The installer puts `scripts` in the environment's bin/ and `data` beside it, where the command looks."""
    data, info = f"fpmpi-{version}.data", f"fpmpi-{version}.dist-info"
    module = ROOT / "python" / "fpmpi"
    sources = {f"fpmpi/{path.name}": path for path in [*sorted(module.glob("*.py")), module / "py.typed"]}
    sources[f"{data}/scripts/fpmpi"] = tree / "bin/fpmpi"
    for name in ["lib/libfpmpi.so.1", "include/fpmpi.h"]:
        sources[f"{data}/data/{name}"] = tree / name
    for name in ["LICENSE-APACHE", "LICENSE-MIT"]:
        sources[f"{info}/licenses/{name}"] = ROOT / name

    files = {name: path.read_bytes() for name, path in sources.items()}
    files[f"{info}/METADATA"] = METADATA.format(version=version).encode() + (ROOT / "docs/python.md").read_bytes()
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: fpmpi\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    record = [f"{name},sha256={digest(body)},{len(body)}\n" for name, body in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    return files


def digest(body: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(body).digest()).rstrip(b"=").decode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="what `fpmpi install` made")
    parser.add_argument("version")
    parser.add_argument("glibc", help="the oldest that the tree runs on, such as 2.34")
    parser.add_argument("directory", type=Path, help="where the wheel goes")
    arguments = parser.parse_args()

    # Below 2.17, pip knows no tag for any processor but x86.
    major, minor = max(tuple(map(int, arguments.glibc.split(".")[:2])), (2, 17))
    tag = f"py3-none-manylinux_{major}_{minor}_{platform.machine()}"
    path = arguments.directory / f"fpmpi-{arguments.version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, body in contents(arguments.tree, arguments.version, tag).items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (stat.S_IFREG | (0o755 if body.startswith(b"\x7fELF") else 0o644)) << 16
            wheel.writestr(member, body, zipfile.ZIP_DEFLATED)
    print(path)


if __name__ == "__main__":
    main()
