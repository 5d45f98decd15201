"""What all HDF5 files share: a stamp, a checksum, atomic writing and repeatable bytes."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import h5py

from heschl.core.digests import CHECKSUM_PREFIX
from heschl.core.errors import InputError
from heschl.core.files import atomic

_USER_BLOCK = 512  # bytes at a file's start that HDF5 leaves to its user


class _Draft(io.FileIO):
    """Keeps a failed write from HDF5, which may carry on without those values, or crash.

    The failure is raised once HDF5 has closed the file.
    """

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = whole = memoryview(content).cast("B")
        while rest and not self.failure:
            try:
                rest = rest[super().write(rest) :]
            except OSError as error:
                self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0

    def __exit__(self, *details: Any) -> None:
        super().__exit__(*details)
        if self.failure:
            raise self.failure


@dataclass(frozen=True)
class Format:
    name: str
    version: int

    @contextmanager
    def create(self, path: Path) -> Iterator[h5py.File]:
        with atomic(path) as draft:
            with (
                _Draft(draft, "w+") as raw,
                h5py.File(raw, "w", userblock_size=_USER_BLOCK) as file,
            ):
                file.attrs.update(format=f"heschl.{self.name}", version=self.version)
                yield file
            seal(draft)

    @contextmanager
    def open(self, path: Path) -> Iterator[h5py.File]:
        if not path.exists():
            raise InputError(f"{path} does not exist yet. Run `dvc repro` to make it.")
        status = path.stat()
        if not _is_whole(path.absolute(), status.st_ino, status.st_size, status.st_mtime_ns):
            raise InputError(
                f"{path} is damaged, or was changed after Heschl wrote it. "
                "Delete it and run `dvc repro`."
            )
        with h5py.File(path, "r") as file:
            if file.attrs.get("format") != f"heschl.{self.name}":
                raise InputError(f"{path} is not a {self.name} file. Run `dvc repro` to make it.")
            if file.attrs["version"] > self.version:
                version = file.attrs["version"]
                raise InputError(f"{path} has format version {version}. Upgrade Heschl to read it.")
            yield file


def seal(path: Path) -> None:
    """Write the checksum of a finished file. HDF5 itself reads damaged values without a word."""
    with path.open("r+b") as file:
        checksum = _checksum(file)
        file.seek(0)
        file.write(checksum)


@cache
def _is_whole(path: Path, *_status: int) -> bool:
    """A process reads each version of a file once for this, however often it opens it."""
    with path.open("rb") as file:
        return file.read(_USER_BLOCK) == _checksum(file)


def _checksum(file: BinaryIO) -> bytes:
    file.seek(_USER_BLOCK)
    crc = 0
    for block in iter(partial(file.read, 2**20), b""):
        crc = zlib.crc32(block, crc)
    return (CHECKSUM_PREFIX + b"%08x\n" % crc).ljust(_USER_BLOCK, b"\0")


def write_text(group: h5py.Group, name: str, values: list[str]) -> None:
    group.create_dataset(name, data=values, shape=len(values), dtype=h5py.string_dtype())


def read_text(group: h5py.Group, name: str) -> list[str]:
    return list(group[name].asstr()[()])


def require_same(path: Path, found: object, expected: object, what: str) -> None:
    """Refuse to combine files from different runs of the pipeline."""
    if found != expected:
        raise InputError(f"{path} was made with other {what}. Run `dvc repro` to update it.")
