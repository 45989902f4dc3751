"""Tells pip what conda's packages, or a packed environment, already hold. It runs none of that.

The arguments are a folder, and then extracted packages or an archive from conda-pack. For each of
Python's packages in those, the folder gets a wheel that has only its metadata. pip can then resolve
against it, even if no index has it. The Python and the packages are printed as JSON.
"""

from __future__ import annotations

import json
import os
import platform
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from email.parser import BytesHeaderParser
from pathlib import Path

MAX_METADATA_BYTES = 1 << 20
PYTHON = re.compile(r"(?:^|/)python-(\d+\.\d+\.\d+)[^-/]*-([^-/]+?)(?:\.json)?$")
METADATA = re.compile(r"site-packages/[^/]+\.(?:dist-info/METADATA|egg-info/PKG-INFO|egg-info)$")
NAME = re.compile(r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?", re.ASCII)
VERSION = re.compile(r"\d+(?:\.\d+)*(?:(?:a|b|rc)\d+)?(?:\.post\d+)?(?:\.dev\d+)?(?:\+\w+(?:\.\w+)*)?")


def read_folder(folder: Path) -> Iterator[tuple[str, bytes | None]]:
    """Yields the folder's name, and the path and the text of each file of metadata."""
    yield folder.name, None
    for pattern in ["site-packages/*-info", "lib/python*/site-packages/*-info"]:
        for record in folder.glob(pattern):
            for path in [record, record / "METADATA", record / "PKG-INFO"]:
                if path.is_file() and folder.resolve() in path.resolve().parents:
                    yield str(path), path.read_bytes()


def read_archive(path: Path) -> Iterator[tuple[str, bytes | None]]:
    """Yields the same of an archive, with the names of its records of conda's packages."""
    with tarfile.open(path, "r|*") as archive:
        for member in archive:
            is_metadata = member.isfile() and METADATA.search(member.name)
            if is_metadata and (content := archive.extractfile(member)):
                yield member.name, content.read(MAX_METADATA_BYTES)
            elif "conda-meta/" in member.name:
                yield member.name, None


def best_tags(python: str, abi: str | None) -> str:
    """With these, pip prefers a stand-in to the index's wheel of the same version."""
    interpreter = "cp" + "".join(python.split(".")[:2])
    glibc = platform.libc_ver()[1].split(".")
    system = f"manylinux_{glibc[0]}_{glibc[1]}_{os.uname().machine}"
    return f"{interpreter}.py{python[0]}-{abi or interpreter}.none-any.{system}"


def write_stand_in(folder: Path, name: str, version: str, metadata: bytes, tags: str) -> None:
    stem = f"{re.sub(r'[-_.]+', '_', name)}-{version}"
    with zipfile.ZipFile(folder / f"{stem}-{tags}.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\n")


def describe(stand_ins: Path, sources: Iterable[Path]) -> dict[str, object]:
    python = None
    abi = None
    packages = {}
    for source in sources:
        for path, metadata in read_folder(source) if source.is_dir() else read_archive(source):
            if metadata is not None:
                headers = BytesHeaderParser().parsebytes(metadata)
                name = str(headers["Name"])
                version = str(headers["Version"])
                if NAME.fullmatch(name) and VERSION.fullmatch(version):
                    packages[name] = (version, metadata)
            elif found := PYTHON.search(path):
                python = found[1]
                # A Python without the global lock has wheels of its own, such as cp313t.
                free_threaded = re.search(r"cp\d+t$", found[2])
                abi = free_threaded[0] if free_threaded else None

    if python is None:
        return {"python": None, "abi": None, "packages": []}
    for name, (version, metadata) in packages.items():
        write_stand_in(stand_ins, name, version, metadata, best_tags(python, abi))
    versions = [(name, version) for name, (version, _) in packages.items()]
    return {"python": python, "abi": abi, "packages": versions}


try:
    json.dump(describe(Path(sys.argv[1]), map(Path, sys.argv[2:])), sys.stdout)
except (tarfile.TarError, EOFError, zlib.error) as error:
    sys.exit(f"The packed environment cannot be read ({error}). Make it with: conda pack -o NAME.tar.gz")
